"""The outside world of one conversation: airline, model and customer, all played from the recording."""

from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

from ..loopback import Refused, Service
from .transcripts import Transcript

Moment = Literal["before", "after"]


class Write(NamedTuple):
    position: int
    reference: str
    result: str


class Airline(Service):
    """It removes no duplicates: a write that arrives twice takes effect twice.

    `crash` is called as each write arrives, and again once it is handled. If it returns true, the caller is
    dead and the request goes no further.
    """

    def __init__(
        self, transcript: Transcript, writes: Collection[str], crash: Callable[[int, Moment], bool]
    ) -> None:
        self._transcript = transcript
        self._writes = writes
        self._crash = crash
        self.ledger: list[Write] = []

    def answer(self, method: str, path: list[str], body: Any) -> Any:
        match method, path:
            case "GET", ["messages", position]:
                return next(iter(self._transcript.messages[int(position) :]), None)
            case "POST", ["tools"]:
                return self._use_tool(**body)
            case "GET", ["writes", reference]:
                return [write.result for write in self.ledger if write.reference == reference]
        raise LookupError("/".join(path))

    def _use_tool(self, position: int, tool: str, arguments: Any, reference: str = "") -> str | None:
        call = self._transcript.calls[position]
        if (tool, arguments) != (call.tool, call.arguments):
            raise ValueError(f"The recording has another call at position {position}.")
        if tool not in self._writes:
            return call.result
        if self._crash(position, "before"):
            return None
        if not call.refused:
            self.ledger.append(Write(position, reference, call.result))
        self._crash(position, "after")
        if call.refused:
            raise Refused(call.result)
        return call.result
