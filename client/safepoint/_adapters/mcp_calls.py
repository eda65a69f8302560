"""A call of an MCP server's tool from inside a conversation, made as an effect if the tool may write."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from safepoint._adapters.mcp_overrides import Neighbours, settings_for
from safepoint._declare import mcp_options, mcp_tools
from safepoint._declare.declarations import EffectDeclaration
from safepoint._declare.mcp_options import Settings
from safepoint._declare.mcp_tools import Treatment
from safepoint._declare.signatures import Arguments, Function
from safepoint._drivers import AWAITING
from safepoint._errors import Halt, NotApplied, UsageError, error_text, shorten
from safepoint._http.api import Json, present
from safepoint._runtime import context, effects
from safepoint._runtime.session import Session

_SUMMARY_CHARACTERS = 900
# Around a stored result, to tell it from whatever a person gives in its place.
_ANSWER = "answer of the tool"
_REFUSAL_STEP = "refusal of "
_WANTS_INPUT = "The server asked a question first."


class Numbers:
    """Tells apart the calls that come from one spot, as they do from a hook that tries again."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def place(self, *spot: object) -> str:
        self._counts[named := ascii(spot)] += 1
        return f"{named} {self._counts[named]}"


class NoAnswer(Exception):
    """The tool may have acted. A framework's own exception would be taken for its control flow."""


class McpCall(ABC):
    """One framework's way of making a call. `place` is the same in every claim, and no other call has it."""

    def __init__(
        self,
        session: Session,
        place: str,
        server: str,
        tool: str,
        send: Callable[[Arguments], Awaitable[Any]],
    ) -> None:
        self._session, self._place, self.server, self.tool, self.send = session, place, server, tool, send
        self.key = ""
        # What this claim's own send gave, which the framework gets untouched.
        self._outcome: Any = None
        self._was_sent = False
        self._digest = ""
        self._how, self._settings = Treatment.WRITE, Settings()

    @property
    def is_write(self) -> bool:
        return self._how is Treatment.WRITE

    @abstractmethod
    def error_in(self, outcome: Any) -> str | None:
        """The text of an `isError` result, given what `send` returned or raised."""

    @abstractmethod
    def stored(self, result: Any) -> Any: ...

    @abstractmethod
    def restored(self, stored: Any) -> Any: ...

    @abstractmethod
    def said(self, text: str) -> Any:
        """A result that is only this text."""

    @abstractmethod
    def refused(self, refusal: NotApplied) -> Any:
        """Tell the model of a person's refusal, or of one that is replayed."""

    def wants_input(self, error: Exception) -> bool:
        """Whether the call stopped at the server's question, and will be made again with the answer."""
        return False

    async def make(self, listed: Json, arguments: Arguments, neighbours: Neighbours) -> Any:
        """`listed` is the tool as on the wire, of which its annotations and its input schema are read."""
        here = context.here()
        # A call that the user's own effect or check makes is theirs to answer for.
        if here.effect or here.reading or here.session is not self._session:
            return await self.send(arguments)
        tool: Json = {"inputSchema": {}} | listed | {"name": self.tool}
        try:
            self._settings = await settings_for(tool, neighbours)
        except UsageError as error:
            # A framework would tell the model, and go on.
            self._session.halt(error)
        self._how = self._settings.treatment(tool)
        if self._how is Treatment.READ:
            return await self.send(arguments)
        self._digest = _digest(json.dumps([self.server, self.tool, arguments], sort_keys=True, default=repr))
        while True:
            self.key = mcp_tools.ORIGIN + _digest(self._place)
            try:
                stored = await self._perform(arguments)
            except NotApplied as error:
                refusal = error
            else:
                return self._outcome if self._was_sent else self._given_again(stored)
            if self._was_sent or str(refusal) != _WANTS_INPUT:
                break
            # That round ended at a question, and the next is a call of its own.
            self._place += "+"
        if not self._was_sent:
            return self.refused(refusal)
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def _given_again(self, stored: Any) -> Any:
        if isinstance(stored, dict) and stored.keys() == {_ANSWER}:
            return self.restored(stored[_ANSWER])
        said = "This call took effect. Its answer was lost, and a person has confirmed it."
        note = stored if isinstance(stored, str) else json.dumps(stored, ensure_ascii=False, default=str)
        return self.said(said if stored is None else f"{said} They add: {note}")

    async def _perform(self, arguments: Arguments) -> Any:
        repeats, settings = await self._repeats_a_refusal(), self._settings
        summary = shorten(mcp_options.fill_text(settings.summary or "", arguments), _SUMMARY_CHARACTERS)
        summary = summary or mcp_tools.summary(self.server, self.tool)
        constants = mcp_tools.intent(self.server, self.tool, self._how) | present(
            # Whoever is asked must know that the first call may have acted in spite of its error.
            summary=f"{summary} (again, after an error)" if repeats else summary,
            needs_approval=repeats or settings.needs_approval or None,
            settle_seconds=settings.settle_seconds,
        )
        declaration = _Declaration(
            function=Function(_send, constants["name"], inject=["safepoint_call"]),
            key=["safepoint_call.key"],
            # The frameworks run the calls of one reply side by side.
            parallel=True,
            constants=constants,
        )
        try:
            return await effects.perform(declaration, AWAITING, arguments | {"safepoint_call": self})
        except NotApplied:
            if repeats:
                # Or asking once more would get past the person who said no.
                await self._note_refusal()
            raise

    async def attempt(self, arguments: Arguments) -> Any:
        self._was_sent = False
        try:
            outcome = await self.send(arguments)
        except Exception as error:
            outcome = error
        failure = outcome if isinstance(outcome, Exception) else None
        if failure and self.wants_input(failure):
            self._outcome, self._was_sent = outcome, True
            raise NotApplied(_WANTS_INPUT)
        text = self.error_in(outcome)
        if failure and text is None and (text := _refusal_in(failure)) is None:
            raise NoAnswer(error_text(failure)) from failure
        if text is not None and mcp_tools.leaves_doubt(
            text, arguments, unknown_on=self._settings.unknown_on, refused_on=self._settings.refused_on
        ):
            raise NoAnswer(text)
        self._outcome, self._was_sent = outcome, True
        if text is None:
            return {_ANSWER: self.stored(outcome)}
        if not mcp_tools.never_ran(text):
            # Before the outcome, so that no crash comes between them. A halt must not turn it into a doubt.
            with suppress(Halt):
                await self._note_refusal()
        raise NotApplied(text or "The tool failed, and did not say why.")

    async def _note_refusal(self) -> None:
        """An error proves nothing, so the same call must not follow it unasked, even after a crash."""
        if self.is_write:
            await self._store(_REFUSAL_STEP + self.key, self._digest)

    async def _repeats_a_refusal(self) -> bool:
        steps = self._session.steps
        repeats = _REFUSAL_STEP + self.key in steps
        # Code that runs again comes first to its earlier calls, and none of those follows a later refusal.
        is_replay = repeats or self._session.replay.expects(mcp_tools.effect_name(self.tool))
        for step in [step for step in list(steps) if step.startswith(_REFUSAL_STEP + mcp_tools.ORIGIN)]:
            after = f"write after {step}"
            if not is_replay:
                await self._store(after, self.key)
            repeats |= steps.get(after, self.key) == self.key and steps[step] == self._digest
        return repeats and self.is_write

    async def _store(self, step: str, value: str) -> None:
        session = self._session
        if step not in session.steps:
            # First, so that a call beside this one does not store another value.
            session.steps[step] = value
            await session.ask(AWAITING, session.request("steps", {"key": step, "result": value}))


class _Declaration(EffectDeclaration):
    @property
    def origin(self) -> str:
        return str(self.constants["function"])


async def _send(safepoint_call: McpCall, /, **arguments: Any) -> Any:
    return await safepoint_call.attempt(arguments)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _refusal_in(failure: BaseException) -> str | None:
    """The message of a protocol error that comes before the tool runs. Each framework wraps it once."""
    for each in (failure, failure.__cause__):
        error: Any = getattr(each, "error", None)
        if getattr(error, "code", None) in mcp_tools.REFUSING_CODES:
            return str(error.message)
    return None
