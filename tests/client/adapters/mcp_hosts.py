"""Each framework's own way of giving an agent an MCP server's tools, behind one function."""

import importlib
import socket
import subprocess
import sys
import urllib.error
import urllib.request
import warnings
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from tests.client.adapters.world import Call

SERVER = str(Path(__file__).with_name("post_office.py"))
PATIENCE_SECONDS = 4


@contextmanager
def over_http(folder):
    """The address of a server that is already up, so that a short timeout can only be a call's."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, SERVER, str(folder), str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                with suppress(urllib.error.HTTPError):
                    urllib.request.urlopen(url, timeout=60)
                yield f"{url}/mcp"
            finally:
                process.kill()


def kit_of(framework):
    return importlib.import_module(f"tests.client.adapters.kit_{framework.replace('-', '_')}")


def manager(heard):
    return heard.results[0] if heard.results else [Call("delegate", {"input": "Post it."}, "1")]


def toolset(folder, **options):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    options |= {"init_timeout": 60}
    if isinstance(folder, str):
        return MCPToolset(folder, read_timeout=PATIENCE_SECONDS, **options)
    return MCPToolset(StdioTransport(sys.executable, [SERVER, str(folder)], keep_alive=False), **options)


def mcp_server(folder, **options):
    from agents.mcp import MCPServerStdio, MCPServerStreamableHttp

    options |= {"max_retry_attempts": 2, "retry_backoff_seconds_base": 0}
    if isinstance(folder, str):
        return MCPServerStreamableHttp(
            {"url": folder}, client_session_timeout_seconds=PATIENCE_SECONDS, **options
        )
    command = {"command": sys.executable, "args": [SERVER, str(folder)]}
    return MCPServerStdio(command, client_session_timeout_seconds=60, **options)


@asynccontextmanager
async def langchain_tools(folder):
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`langchain.mcp` is in beta")
        from langchain.mcp import MCPAdapter
    stdio = StdioTransport(sys.executable, [SERVER, str(folder)], keep_alive=False)
    async with MCPAdapter(
        Client(folder, timeout=PATIENCE_SECONDS) if isinstance(folder, str) else stdio
    ) as adapter:
        yield await adapter.list_tools()


async def converse(framework, run, folder, mind, form="plain", **options):
    """`folder` may be an address. `form` is "plain", "stream", "sub-agent", "bare" or "own config"."""
    kit = kit_of(framework)
    if framework == "langgraph":
        async with langchain_tools(folder) as tools:
            return await _with_graph(kit, run, mind, tools, form, options)
    if framework == "pydantic-ai":
        agent = kit.Agent(kit.model(mind), toolsets=[toolset(folder)], retries=5)
        return await _with_agent(kit, run, agent, form, options)
    async with mcp_server(folder) as server:
        return await _with_agent(kit, run, kit.agent(mind, mcp_servers=[server]), form, options)


async def _with_agent(kit, run, agent, form, options):
    if form == "stream":
        async for _ in (events := kit.stream_agent(run, agent, "Post it.", **options)):
            pass
        return kit.output(events.result)
    return kit.output(await kit.run_agent(run, _outer(kit, agent, form), "Post it.", **options))


def _outer(kit, agent, form):
    async def delegate(input: str) -> str:
        return kit.output(
            await (kit.Runner.run(agent, input) if hasattr(kit, "Runner") else agent.run(input))
        )

    if form == "own config":
        from agents import RunConfig

        tool = agent.as_tool("delegate", "Hand work over.", run_config=RunConfig())
        return kit.agent(manager, name="manager").clone(tools=[tool])
    if form == "bare":
        return kit.agent(manager, delegate)
    return kit.with_sub_agent(manager, agent) if form == "sub-agent" else agent


async def _with_graph(kit, run, mind, tools, form, options):
    graphs, given = kit.kit, {"messages": ["Post it."]}
    inner = graphs.create_agent(kit.model(mind), tools)

    async def delegate(input: str) -> str:
        """Hand work over."""
        return (await inner.ainvoke({"messages": [input]}))["messages"][-1].text

    if form == "bare":
        return await _with_loop(graphs, run, kit.model(mind), tools, options)
    mind, tools = (manager, [delegate]) if form == "sub-agent" else (mind, tools)
    graph = graphs.create_agent(kit.model(mind), tools, checkpointer=graphs.SafepointSaver())
    if form == "stream":
        states = [each async for each in graphs.astream(run, graph, given, stream_mode="values", **options)]
        return states[-1]["messages"][-1].text
    return (await graphs.ainvoke(run, graph, given, **options))["messages"][-1].text


async def _with_loop(graphs, run, model, tools, options):
    """One node that both asks the model and calls its tools."""
    by_name = {tool.name: tool for tool in tools}

    async def node(state):
        messages = [graphs.HumanMessage("Post it.")]
        while (reply := await model.ainvoke(messages)).tool_calls:
            messages += [reply, *[await by_name[call["name"]].ainvoke(call) for call in reply.tool_calls]]
        return {"log": [reply.text]}

    graph = graphs.graph(graphs.SafepointSaver(), node)
    return (await graphs.ainvoke(run, graph, {"log": []}, **options))["log"][0]
