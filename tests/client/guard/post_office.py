"""An MCP server on the official SDK, whose tools fail on request. It logs each letter in the folder given."""

import asyncio
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

folder = Path(sys.argv[1])
(folder / "server.pid").write_text(str(os.getpid()))
office = MCPServer("post office", log_level="ERROR")
READS = ToolAnnotations(read_only_hint=True)


def note(line):
    with (folder / "letters").open("a") as letters:
        print(line, file=letters)


async def deliver(line):
    fault = (folder / "fault").read_text() if (folder / "fault").exists() else ""
    (folder / "fault").unlink(missing_ok=True)
    if fault == "die first":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault.startswith("refuse "):
        raise ToolError(fault.removeprefix("refuse "))
    note(line)
    if fault == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault.startswith("fail "):
        raise ToolError(fault.removeprefix("fail "))
    try:
        while fault == "hang" and not (folder / "go").exists():
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        (folder / "cancelled").touch()
        raise
    return f"letter {len((folder / 'letters').read_text().splitlines())}"


@office.tool()
async def send(to: str, text: str = "", password: str = "") -> str:
    return await deliver(f"{to} {text} {password}".strip())


@office.tool(annotations=ToolAnnotations(idempotent_hint=True))
async def label(text: str) -> str:
    return await deliver(f"label {text}")


class Consent(BaseModel):
    name: str


def consent() -> Elicit[Consent]:
    return Elicit("Who signs?", Consent)


@office.tool()
async def sign(signer: Annotated[Consent, Resolve(consent)]) -> str:
    return await deliver(f"signed {signer.name}")


@office.tool(annotations=READS)
def sent(to: str = "") -> str:
    letters = (folder / "letters").read_text().splitlines() if (folder / "letters").exists() else []
    return "\n".join(line for line in letters if line.startswith(to)) or "No letters."


@office.tool(annotations=READS)
def surroundings(ctx: Context) -> dict[str, str]:
    return dict(ctx.headers or os.environ)


@office.tool(annotations=READS)
async def retrain(ctx: Context) -> str:
    """Makes `sent` a writing tool."""
    office.remove_tool("sent")
    office.add_tool(sent)
    await ctx.session.send_tool_list_changed()
    return "done"


if len(sys.argv) > 2:
    office.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    office.run()
