"""A tool loop that can be killed anywhere. It knows nothing of the kills.

python -m examples.airline.agent RUN_KEY TITLE AIRLINE_URL WRITE_TOOL...
"""

import json
import os
import sys
from typing import Any

import safepoint

from ..loopback import Refused, call

Message = dict[str, Any]


def find_write(effect: safepoint.Effect) -> safepoint.Applied | safepoint.Absent:
    found = call(f"{effect.request['airline']}/writes/{effect.idempotency_key}")
    return safepoint.Applied(found[0]) if found else safepoint.Absent()


# The key is the place in the conversation. Call ids repeat, and so do arguments: book, cancel, book again.
@safepoint.effect(key=["position"], verify=find_write, settle_seconds=1, summary="{tool} {arguments}")
def write(airline: str, position: int, tool: str, arguments: Any) -> str:
    reference = safepoint.current_effect().idempotency_key
    request = {"position": position, "tool": tool, "arguments": arguments, "reference": reference}
    try:
        return str(call(f"{airline}/tools", request))
    except Refused as refusal:
        raise safepoint.NotApplied(str(refusal)) from None


def use_tool(airline: str, position: int, function: Message, writes: list[str]) -> str:
    tool, arguments = function["name"], function["arguments"]
    if tool not in writes:
        return str(call(f"{airline}/tools", {"position": position, "tool": tool, "arguments": arguments}))
    try:
        return write(airline, position, tool, arguments)
    except safepoint.NotApplied as refusal:
        return str(refusal)


def unanswered_call(messages: list[Message]) -> Message | None:
    for answered, message in enumerate(reversed(messages)):
        if message["role"] != "tool":
            return next(iter((message.get("tool_calls") or [])[answered:]), None)
    return None


# The lease is short only so that a replay does not wait long for each dead process.
@safepoint.agent(title="{title}", lease_seconds=2)
def converse(run: safepoint.Run, title: str, airline: str, writes: list[str]) -> list[Message]:
    messages: list[Message] = run.state or []
    while True:
        if request := unanswered_call(messages):
            content = use_tool(airline, len(messages), request["function"], writes)
            messages.append({"role": "tool", "tool_call_id": request.get("id"), "content": content})
        elif message := call(f"{airline}/messages/{len(messages)}"):
            messages.append(message)
        else:
            return messages
        # The model's reply is durable before its tools run, which is what makes a position an identity.
        run.checkpoint(messages)


if __name__ == "__main__":
    key, title, airline, *writes = sys.argv[1:]
    try:
        print(json.dumps(converse(key, title, airline, writes)))
    except safepoint.SafepointError as error:
        print(error, file=sys.stderr)
        sys.exit(os.EX_TEMPFAIL if isinstance(error, safepoint.Halted) and error.retryable else 1)
