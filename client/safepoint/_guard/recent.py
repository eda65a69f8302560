"""What a guard knows of earlier writes, by which it tells a repeat from a new action. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from safepoint._guard.calls import NOT_RUN, OWN_KEY, Call
from safepoint._http.api import Json
from safepoint._privacy.digests import canonical


@dataclass(kw_only=True)
class Write:
    """An effect, with its payloads opened."""

    id: str
    name: str
    key: list[str]
    arguments: Json
    # The secret arguments, if this guard has kept them.
    hidden: Json | None = None
    state: str
    # When it was last heard of, in seconds since the epoch.
    at: float
    result: Any = None
    # A person or a look-up may have given it in the tool's place.
    is_own_result: bool = True
    error: str = ""
    is_owed: bool = False
    was_sent: bool = True
    # The batch of calls in which the model was told of it.
    told_in: str | None = None
    # No write has been sent since.
    is_latest: bool = True
    # It was answered before an unclean end, so an equal call may be meant as a second action.
    may_be_heard: bool = False

    @property
    def batch(self) -> str:
        return found[1] if (found := OWN_KEY.fullmatch(" ".join(self.key))) else self.id

    @property
    def is_in_doubt(self) -> bool:
        return self.state in ("started", "unknown")

    def is_like(self, call: Call) -> bool:
        if self.name != call.name or self.hidden not in (None, call.hidden):
            return False
        return canonical(self.arguments) == canonical(call.public)


class Recent:
    def __init__(self) -> None:
        # The ids of effects that are in doubt, as far as this guard knows.
        self.doubts: set[str] = set()
        # Those that happened, or were abandoned in doubt, and whose answers the host may never have had.
        self.unheard: dict[str, Write] = {}
        # Those that are owed, or were stopped before they were sent. The call takes up their key again.
        self.unsent: list[Write] = []
        # The last write, if it ended in an error that proves nothing.
        self.failed: Write | None = None

    @property
    def is_at_rest(self) -> bool:
        """Whether the run may end. Otherwise the host's next start may need its record."""
        return not self.doubts and not any(w.is_latest and not w.told_in for w in self.unheard.values())

    def learn(self, writes: Sequence[Write], *, is_inherited: bool) -> None:
        """From all of a run's effects. It is inherited if another guard has left it unfinished."""
        if is_inherited and writes:
            last = max(writes, key=lambda write: write.at)
            for write in (write for write in writes if write.batch == last.batch):
                self.doubts.add(write.id)
                write.may_be_heard = write.is_own_result and write.result is not None
            if last.state == "not_applied" and last.was_sent and not last.is_owed:
                self.failed = None if last.error.startswith(NOT_RUN) else last
        for write in writes:
            if write.is_in_doubt:
                self.doubts.add(write.id)
            elif write.id in self.doubts:
                self.doubts.remove(write.id)
                if write.state == "applied":
                    self.unheard[write.id] = write
        self.unsent = [w for w in writes if w.state == "not_applied" and (w.is_owed or not w.was_sent)]

    def leave(self, writes: Sequence[Write]) -> None:
        """The run is over, so its doubts stop nothing any more. The model is still to hear of them."""
        self.unheard |= {write.id: write for write in writes if write.id in self.doubts}
        self.doubts, self.unsent = set(), []

    def same_as(self, call: Call) -> Write | None:
        """The unheard write whose result answers this call.

        A later write may have undone it. A secret is not stored, so it may differ.
        """
        found = (w for w in self.unheard.values() if w.state == "applied" and w.is_latest and w.is_like(call))
        return None if call.settings.secret else next(found, None)

    def to_tell(self, call: Call) -> list[Write]:
        """The model made all of a batch's calls before it could read the answer to any."""
        return [
            write
            for write in self.unheard.values()
            if write.name == call.name
            and write.told_in in (None, call.batch)
            # Safepoint itself answers a key that comes again.
            and (write.key != call.key or write.state != "applied")
        ]

    def taken_up_by(self, call: Call) -> Write | None:
        """The same call, or else one of that tool that did not happen, which this is taken to reword."""
        unsent = [write for write in self.unsent if write.name == call.name]
        if call.settings.key:
            return next((write for write in unsent if write.key == call.key), None)
        reworded = [write for write in unsent if write.is_owed and write.was_sent]
        return next(iter([write for write in unsent if write.is_like(call)] or reworded), None)

    def note_send(self, call: Call, effect_id: str) -> None:
        self.failed = None
        self.unsent = [write for write in self.unsent if write.id != effect_id]
        self.unheard = {id: w for id, w in self.unheard.items() if not (w.told_in and w.name == call.name)}
        for write in self.unheard.values():
            write.is_latest = False
