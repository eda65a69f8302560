"""What only pydantic-ai has: typed output, streamed events and history processors."""

import asyncio
import json
import threading

import pytest
from pydantic import BaseModel

import safepoint
from tests.client.stops import Crash
from tests.frameworks.minds import Script, refund_of, refunding, talk
from tests.frameworks.world import Call

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("kit", ["pydantic-ai"], indirect=True)]


class Verdict(BaseModel):
    cents: int


def test_a_resumed_run_keeps_its_output_type_and_counts_from_the_stored_reply(kit, client, ticket, provider):
    mind = Script([refund_of("A1")], [refund_of("B2")], Crash, [Call("final_result", {"cents": 4000}, "1")])
    agent, options = kit.agent(mind, refunding(provider)), {"output_type": Verdict, "run_id": "mine"}
    with pytest.raises(Crash):
        talk(kit, client, ticket, agent, **options)

    with client.run(ticket) as run:
        result = asyncio.run(kit.run_agent(run, agent, "Help me.", **options))

    assert (result.output, result.usage.requests) == (Verdict(cents=4000), 2)
    assert result.all_messages()[0].parts[0].content == "Help me."
    assert result.new_messages() == result.all_messages()[4:]


def test_a_streamed_reply_is_stored_before_its_tools_run(kit, client, ticket, provider):
    from pydantic_ai.models.function import DeltaToolCall, FunctionModel

    mind, kinds = Script([refund_of("A1")], Crash, "Done."), set()

    async def stream(messages, info):
        reply = mind(messages)
        if not isinstance(reply, str):
            [(name, arguments, id)] = reply
            reply = {0: DeltaToolCall(name, json.dumps(arguments), tool_call_id=id)}
        yield reply

    async def watch(context, events):
        kinds.update([event.event_kind async for event in events])

    agent = kit.agent(Script(), refunding(provider))
    options = {"model": FunctionModel(stream_function=stream), "event_stream_handler": watch}
    with pytest.raises(Crash):
        talk(kit, client, ticket, agent, **options)

    assert talk(kit, client, ticket, agent, **options) == "Done."
    assert mind.heard[-1][-1].parts[0].content == "refund-A1-1"
    assert {"part_start", "function_tool_result"} <= kinds


def test_a_blocking_effect_that_outlives_its_timeout_is_not_reported_as_failed(kit, client, ticket, provider):
    answered = threading.Event()

    @safepoint.effect(key=["order_id"], **provider.safeguard("look-up"))
    def refund(order_id: str) -> str:
        receipt = provider.send("refund", order_id)
        answered.wait(30)
        return receipt

    mind = Script([refund_of("A1")], "Done.")
    with pytest.raises(safepoint.Unavailable, match="refund was cut short"):
        talk(kit, client, ticket, kit.agent(mind, refund, timeout=2))
    answered.set()

    assert talk(kit, client, ticket, kit.agent(mind, refund)) == "Done."
    assert (provider.count("refund"), mind.heard[1].results) == (1, ["refund-A1-1"])


def test_a_history_that_was_shortened_is_restored_as_shortened(kit, client, ticket, provider):
    from pydantic_ai.capabilities import ProcessHistory

    def first_and_last_turn(messages):
        return [messages[0], *messages[1:][-2:]]

    mind = Script([refund_of("A1")], [refund_of("B2")], [refund_of("C3")], Crash, "Done.")
    agent = kit.agent(mind, refunding(provider))
    with pytest.raises(Crash):
        talk(kit, client, ticket, agent, capabilities=[ProcessHistory(first_and_last_turn)])

    talk(kit, client, ticket, agent)

    assert mind.heard[-1].results == ["refund-B2-1", "refund-C3-1"]
