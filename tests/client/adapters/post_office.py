"""An MCP server, on stdio or a given socket. It notes each call in a given folder, and can then fail."""

import os
import signal
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult, ToolAnnotations

folder = Path(sys.argv[1])
server = MCPServer("post", log_level="CRITICAL")


def takes(fault):
    is_due = (folder / fault).exists()
    (folder / fault).unlink(missing_ok=True)
    return is_due


async def act(tool):
    with (folder / "calls.jsonl").open("a") as file:
        file.write(f'"{tool}"\n')
    if takes("hang"):
        await anyio.sleep_forever()
    if takes("kill the agent"):
        os.kill(os.getppid(), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    if takes("die"):
        os.kill(os.getpid(), signal.SIGKILL)
    if takes("lose the answer"):
        raise ToolError("The mail provider timed out.")
    if takes("refuse"):
        raise ToolError("No such mailbox.")
    return f"{tool} done"


@server.tool()
async def send(to: str) -> str:
    return await act("send")


@server.tool(annotations=ToolAnnotations(idempotent_hint=True))
async def label(to: str) -> str:
    return await act("label")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def look(to: str) -> str:
    return await act("look")


@server.tool()
async def stamp(to: str) -> Image:
    await act("stamp")
    return Image(data=b"picture", format="png")


@server.tool()
async def insure(to: str, ctx: Context) -> str | InputRequiredResult:
    if ctx.input_responses:
        return await act("insure")
    form = ElicitRequestFormParams(
        message="Insure it?", requested_schema={"type": "object", "properties": {}}
    )
    return InputRequiredResult(input_requests={"sure": ElicitRequest(params=form)})


if sys.argv[2:]:
    import uvicorn

    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[2]), log_level="critical")
else:
    server.run()
