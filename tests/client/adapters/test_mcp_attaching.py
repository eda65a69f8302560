"""Ways of attaching and calling an MCP server's tools that only one framework has."""

import asyncio
import uuid

import pytest

import safepoint
from tests.client.adapters import mcp_hosts as hosts
from tests.client.adapters.mcp_scripts import calling, framework
from tests.client.adapters.minds import talk
from tests.client.adapters.world import Call, blocks

pytestmark = pytest.mark.slow
thorough = pytest.mark.thorough
__all__ = ["framework"]


@pytest.mark.parametrize("kit", ["pydantic-ai"], indirect=True)
def test_a_toolset_is_guarded_under_wrappers_and_the_users_own_hook(kit, client, ticket, shop, desk):
    async def twice(ctx, call_tool, name, args):
        return [await call_tool(name, {"to": to}) for to in ("A2", "A2")]

    inner = hosts.toolset(shop.folder, process_tool_call=twice, id="mail")
    wrapped = inner.filtered(lambda *_: True).renamed({"post": "send"}).prefixed("my")
    agent = kit.Agent(kit.model(calling("my_post")), toolsets=[lambda ctx: wrapped])

    talk(kit, client, ticket, agent)

    assert [(each["summary"], each["request"]) for each in desk.effects] == [
        ("Send on mail", {"to": "A2"})
    ] * 2
    assert shop.read("calls") == ["send", "send"]
    asyncio.run(agent.run("With no run."))
    assert (len(shop.read("calls")), len(desk.effects)) == (4, 2)


@thorough
@pytest.mark.parametrize("kit", ["pydantic-ai"], indirect=True)
def test_a_call_that_the_users_own_effect_makes_is_left_to_it(kit, client, ticket, shop, desk):
    @safepoint.effect(key=["args.to"], inject=["call_tool"])
    async def letter(call_tool, name, args):
        return await call_tool(name, args)

    toolset = hosts.toolset(shop.folder, process_tool_call=lambda ctx, *call: letter(*call))

    talk(kit, client, ticket, kit.Agent(kit.model(calling("send", "send")), toolsets=[toolset]))

    assert (shop.read("calls"), desk.states) == (["send"], {"letter": "applied"})


@thorough
@pytest.mark.parametrize("kit", ["openai-agents"], indirect=True)
def test_the_sdks_own_retries_do_not_send_a_write_again(kit, client, ticket, shop, desk):
    shop.arrange("hang")
    server = hosts.mcp_server(shop.folder)

    async def stay():
        async with server, client.run(ticket) as run:
            call_tool = server.session.call_tool
            server.session.call_tool = lambda *given, **more: call_tool(
                *given, **more, read_timeout_seconds=1
            )
            await kit.run_agent(run, kit.agent(calling("send"), mcp_servers=[server]), "Post it.")

    with pytest.raises(safepoint.Held):
        asyncio.run(stay())

    assert (shop.read("calls"), desk.states, server.max_retry_attempts) == (["send"], {"send": "unknown"}, 2)


@pytest.mark.parametrize("framework", ["langgraph"], indirect=True)
def test_a_node_that_calls_a_tool_itself_and_is_tried_again_repeats_nothing(framework, client, ticket, shop):
    from langgraph.types import RetryPolicy

    graphs, failures = hosts.kit_of(framework).kit, [ConnectionError()]

    async def stay():
        async with hosts.langchain_tools(shop.folder) as (send, *_), client.run(ticket) as run:

            async def node(state):
                # As from a model that the node asks each time.
                call = {"type": "tool_call", "name": "send", "args": {"to": "A1"}, "id": uuid.uuid4().hex}
                answers = [await send.ainvoke({"to": "A1"}), (await send.ainvoke(call)).content]
                if failures:
                    raise failures.pop()
                return {"log": [answer[0]["text"] for answer in answers]}

            builder = graphs.StateGraph(graphs.Log).add_edge(graphs.START, "node")
            builder.add_node(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
            return await graphs.ainvoke(run, builder.compile(graphs.SafepointSaver()), {"log": []})

    assert (asyncio.run(stay()), shop.read("calls")) == ({"log": ["send done"] * 2}, ["send"] * 2)


@thorough
@pytest.mark.parametrize("kit", ["pydantic-ai"], indirect=True)
def test_the_mcp_capability_is_guarded_too(kit, client, ticket, shop, desk):
    from pydantic_ai.capabilities import MCP

    with hosts.over_http(shop.folder) as url:
        agent = kit.Agent(kit.model(calling("my_send")), capabilities=[MCP(url, tool_prefix="my")])
        talk(kit, client, ticket, agent)

    assert (shop.read("calls"), desk.states) == (["send"], {"send": "applied"})


@thorough
@pytest.mark.parametrize("kit", ["openai-agents"], indirect=True)
def test_a_filtered_and_prefixed_server_is_guarded_after_a_handoff(kit, client, ticket, shop, desk):
    server = hosts.mcp_server(shop.folder, name="mail", tool_filter={"allowed_tool_names": ["send"]})

    def mind(heard):
        return "Done." if heard.results[1:] else [Call("mcp_mail__send", {"to": "A1"}, "2")]

    clerk = kit.agent(mind, mcp_servers=[server], mcp_config={"include_server_in_tool_names": True})
    first = kit.agent(lambda _: [Call("transfer_to_clerk", {}, "1")], name="desk", handoffs=[clerk])

    async def stay():
        async with server, client.run(ticket) as run:
            await kit.run_agent(run, first, "Post it.")

    asyncio.run(stay())

    assert (shop.read("calls"), desk.effect("send")["summary"]) == (["send"], "Send on mail")


@thorough
@pytest.mark.parametrize("kit", ["openai-agents"], indirect=True)
def test_an_agent_as_a_tool_is_asked_only_for_the_sdks_own_approvals(kit, client, ticket, shop, desk):
    async def stay():
        async with (
            hosts.mcp_server(shop.folder, require_approval="always") as server,
            client.run(ticket) as run,
        ):
            clerk = kit.agent(calling("send", "send", "send:B2"), mcp_servers=[server])
            await kit.run_agent(run, kit.with_sub_agent(hosts.manager, clerk), "Post it.")

    for sent in range(3):
        with pytest.raises(safepoint.Held):
            asyncio.run(stay())
        assert (desk.codes, shop.read("calls")) == (["approval_needed"], ["send"] * sent)
        desk.decide("approve")
    asyncio.run(stay())

    assert (desk.status, shop.read("calls")) == ("completed", ["send"] * 3)


@thorough
@pytest.mark.parametrize("kit", ["openai-agents"], indirect=True)
def test_tools_that_the_user_made_of_a_server_are_guarded(kit, client, ticket, shop, desk):
    from agents.mcp import MCPUtil

    async def stay():
        async with hosts.mcp_server(shop.folder) as server, client.run(ticket) as run:
            tools = [MCPUtil.to_function_tool(each, server, False) for each in await server.list_tools()]
            await kit.run_agent(run, kit.agent(calling("look", "send")).clone(tools=tools), "Post it.")

    asyncio.run(stay())

    assert (shop.read("calls"), desk.states) == (["look", "send"], {"send": "applied"})


@thorough
@pytest.mark.parametrize("framework", ["langgraph"], indirect=True)
def test_a_task_reads_a_confirmed_call_as_it_would_any_answer(framework, client, ticket, shop, desk):
    graphs = hosts.kit_of(framework).kit

    async def stay():
        async with hosts.langchain_tools(shop.folder) as (send, *_), client.run(ticket) as run:

            @graphs.task
            async def write(to):
                return (await send.ainvoke({"to": to}))[0]["text"]

            @graphs.entrypoint(checkpointer=graphs.SafepointSaver())
            async def flow(to):
                return [await write(to), await write(to)]

            return await graphs.ainvoke(run, flow, "A1")

    shop.arrange("lose the answer")
    with pytest.raises(safepoint.Held):
        asyncio.run(stay())
    desk.resolve_and_resume("send", "applied", force=True)

    first, second = asyncio.run(stay())

    assert ("This call took effect" in first, second, shop.read("calls")) == (True, "send done", ["send"] * 2)


@thorough
@pytest.mark.parametrize("framework", ["langgraph"], indirect=True)
def test_each_pass_of_a_loop_makes_its_own_call(framework, client, ticket, shop):
    graphs = hosts.kit_of(framework).kit

    async def stay():
        async with hosts.langchain_tools(shop.folder) as (send, *_), client.run(ticket) as run:

            async def node(state):
                return {"log": [(await send.ainvoke({"to": "A1"}))[0]["text"]]}

            builder = graphs.StateGraph(graphs.Log).add_node(node).add_edge(graphs.START, "node")
            builder.add_conditional_edges("node", lambda state: "__end__" if state["log"][1:] else "node")
            await graphs.ainvoke(run, builder.compile(graphs.SafepointSaver()), {"log": []})

    asyncio.run(stay())

    assert shop.read("calls") == ["send", "send"]


@pytest.mark.parametrize("kit", ["pydantic-ai"], indirect=True)
def test_the_manuals_agent_writes_as_an_effect_with_its_own_summary(kit, client, ticket, shop, desk):
    with hosts.over_http(shop.folder) as url:
        names = {"__name__": "page", "model": kit.model(calling("look", "send")), "mail_url": url}
        exec(blocks("mcp-tools")[0], names)
        heard = asyncio.run(names["support"](ticket, "Post it."))

    assert (heard, [each["summary"] for each in desk.effects]) == ("look done | send done", ["Write to A1"])
