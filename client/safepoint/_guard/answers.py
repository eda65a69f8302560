"""What the model hears from the guard itself. Pure."""

from collections.abc import Sequence
from datetime import UTC, datetime

from mcp.types import JSONRPCResponse

from safepoint._declare import mcp_tools
from safepoint._declare.mcp_options import as_text
from safepoint._errors import ApiError, Held, SafepointError, Suspended, Unavailable, shorten
from safepoint._guard.calls import Call
from safepoint._guard.link import is_modern
from safepoint._guard.recent import Write
from safepoint._http.api import Json

_QUOTED_CHARACTERS = 300
_TOLD = 10
_FOR_APPROVAL = {"approval_needed", "limit_reached", "effect_forbidden"}


def error(call: Call, text: str) -> JSONRPCResponse:
    return _response(call, {"content": [_block(text)], "isError": True})


def with_note(answer: JSONRPCResponse, text: str) -> JSONRPCResponse:
    content = [*(answer.result.get("content") or ()), _block(text)]
    return answer.model_copy(update={"result": answer.result | {"content": content}})


def stored(call: Call, write: Write) -> JSONRPCResponse:
    """The answer that the host missed, or the nearest thing to it."""
    if write.is_own_result and write.result is not None:
        answer = _response(call, write.result)
        return with_note(answer, _from_before(write)) if write.may_be_heard else answer
    given = "Its answer was lost." if write.result is None else f"Its result: {as_text(write.result)}"
    text = f"This call has already happened, so it was not sent again. {given}"
    if not isinstance(schema := call.listed.get("outputSchema"), dict):
        return _response(call, {"content": [_block(text)]})
    # These wrap plain text. No other shape can be filled truthfully, and only an error may go without.
    for name in ("content", "result"):
        if (
            schema.get("required") == [name]
            and schema.get("properties", {}).get(name, {}).get("type") == "string"
        ):
            return _response(
                call, {"content": [_block(text)], "structuredContent": {name: _block(text)["text"]}}
            )
    return error(call, f"{text} Treat it as done.")


def already(writes: Sequence[Write]) -> str:
    advice = (
        "If this call means the same, leave it. If it is still needed, make it again and it will be sent."
    )
    more = f" So have {len(writes) - _TOLD} earlier calls of that tool." if len(writes) > _TOLD else ""
    return f"Not sent. {' '.join(map(_happened, writes[-_TOLD:]))}{more}\n{advice}"


def key_used(call: Call) -> str:
    key = ", ".join(f"{path} {_quoted(part)}" for path, part in zip(call.settings.key, call.key, strict=True))
    return f"Not sent: {call.name} has already happened for {key}, and is allowed only once."


def in_doubt(call: Call, cause: str, url: str, *, needs_person: bool) -> str:
    cause = f" {_quoted(cause).rstrip('.')}." if cause else ""
    advice = (
        _ask(url) if needs_person else f"Make exactly that call again in a minute, to find out. See {url}"
    )
    return f"It is not known whether {call.name} took effect.{cause} Do not try it another way. {advice}"


def did_not_happen(writes: Sequence[Write]) -> str:
    calls = " and ".join(map(_described, writes))
    return f"The earlier {calls} did not happen. Make it again, unless this call has replaced it."


def still_running(name: str) -> str:
    return (
        f"Not sent: an earlier call of {name} is still running. Writes go one at a time, so try again later."
    )


def refusal(call: Call, reason: SafepointError, writes: Sequence[Write], url: str) -> str:
    """Why a write was not sent. `writes` are the run's."""
    if isinstance(reason, Suspended):
        why = f"{pause['by']} has paused it: {_quoted(pause['note'])}" if (pause := reason.pause) else reason
        return f"Not sent: {why}\nReading still works. Try again once the pause is lifted. See {url}"
    if isinstance(reason, Unavailable | ApiError):
        return f"Not sent, because it cannot be recorded. {reason}\nReading still works. Tell your user."
    if doubts := [write for write in writes if write.is_in_doubt]:
        calls = " and ".join(map(_described, doubts))
        advice = _ask(url) if isinstance(reason, Held) else f"Try again in a minute, or give your user {url}"
        return f"Not sent: it is not known whether the earlier {calls} took effect. {advice}"
    if not isinstance(reason, Held):
        return f"Not sent: {reason}"
    found = " ".join(_quoted(finding["message"]) for finding in reason.findings)
    waiting = {finding["effect_id"] for finding in reason.findings if finding["code"] in _FOR_APPROVAL}
    if others := [write for write in writes if write.id in waiting and not write.is_like(call)]:
        return (
            f"Not sent: it waits behind the earlier {' and '.join(map(_described, others))}, which a person "
            f"must approve or refuse. Give your user {url} and, once that is decided, make this call again."
        )
    if waiting:
        return (
            f"Not sent. {found} Give your user {url} and, once it is approved, make exactly that call again."
        )
    return f"Not sent. {found} {_ask(url)}"


def _ask(url: str) -> str:
    return f"Writes wait until a person has decided, and reading still works. Give your user {url}"


def _happened(write: Write) -> str:
    if write.state != "applied":
        return f"The earlier {_described(write)} may have happened: its run was abandoned with that in doubt."
    is_own = write.is_own_result and write.result is not None
    answer = f" It answered: {_quoted(mcp_tools.text_of(write.result))}" if is_own else ""
    return f"The call {_described(write)} has already happened ({_when(write)}).{answer}"


def _from_before(write: Write) -> str:
    return (
        f"This call was not sent again. That is the answer to the same call from before a restart "
        f"({_when(write)}). Only if you mean to do it a second time, make it again and it will be sent."
    )


def _when(write: Write) -> str:
    return f"recorded {datetime.fromtimestamp(write.at, UTC):%Y-%m-%d %H:%M} UTC"


def _described(write: Write) -> str:
    return f"{write.name} {_quoted(as_text(write.arguments))}"


def _quoted(text: str) -> str:
    return shorten(" ".join(text.split()), _QUOTED_CHARACTERS)


def _block(text: str) -> Json:
    return {"type": "text", "text": f"Safepoint: {text}".encode(errors="replace").decode()}


def _response(call: Call, result: Json) -> JSONRPCResponse:
    kind = {"resultType": "complete"} if is_modern(call.request) else {}
    return JSONRPCResponse(jsonrpc="2.0", id=call.request.id, result=kind | result)
