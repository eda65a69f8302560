"""Asks a server for its tools in a session of its own, to check the TOML file or to show their treatment."""

import asyncio
from typing import Any

import mcp
from mcp.types import INVALID_REQUEST, ErrorData

from safepoint._declare import mcp_tools
from safepoint._declare.mcp_options import Config, Settings
from safepoint._declare.mcp_tools import Treatment
from safepoint._errors import Unavailable
from safepoint._guard.link import OWN_REQUEST_SECONDS, cause_of
from safepoint._guard.transports import Transport
from safepoint._http.api import Json

_IF_IN_DOUBT = {
    Treatment.READ: "passed through",
    Treatment.IDEMPOTENT: "sent again",
    Treatment.WRITE: "a person decides",
}


async def tools_of(transport: Transport) -> dict[str, Json]:
    # A server may list some tools only for a host that has these abilities.
    client = mcp.Client(
        transport.open(),
        sampling_callback=_decline,
        elicitation_callback=_decline,
        list_roots_callback=_decline,
    )
    tools: dict[str, Json] = {}
    try:
        async with asyncio.timeout(OWN_REQUEST_SECONDS), client:
            cursor = None
            while True:
                page = await client.list_tools(cursor=cursor)
                tools |= {tool.name: tool.model_dump(by_alias=True) for tool in page.tools}
                if not (cursor := page.next_cursor):
                    return tools
    except Exception as error:
        raise Unavailable(f"The MCP server did not list its tools. {cause_of(error)}") from None


def table(listed: dict[str, Json], tools: Config) -> str:
    rows = [("TOOL", "TREATED AS", "IN DOUBT", "FROM THE FILE")]
    for name, tool in listed.items():
        settings = tools.get(name, Settings())
        treatment = settings.treatment(tool)
        steps = [f"looked up with {settings.verify.tool}, or else"] if settings.verify else []
        given = [option for option, value in vars(settings).items() if value != getattr(Settings(), option)]
        rows.append(
            (
                mcp_tools.effect_name(name),
                treatment,
                " ".join([*steps, _IF_IN_DOUBT[treatment]]),
                ", ".join(given),
            )
        )
    columns = list(zip(*rows, strict=True))[: 4 if tools else 3]
    widths = [max(map(len, column)) for column in columns]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


async def _decline(*_: Any, **__: Any) -> ErrorData:
    return ErrorData(code=INVALID_REQUEST, message="This session only lists tools.")
