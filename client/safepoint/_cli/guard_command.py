"""`safepoint guard`: stands in front of an MCP server, until its host closes standard input."""

import argparse
import asyncio
import importlib.util
import logging
import os
import re
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

from safepoint._client import Client
from safepoint._declare import options
from safepoint._errors import SafepointError, UsageError

# So that the model soon hears of an outage.
_RETRY_SECONDS = 3
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([ -~]*)", re.ASCII)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="safepoint guard",
        usage="%(prog)s [--name NAME] [--config FILE] [--list] (-- COMMAND... | --url URL [--header H]...)",
        description="Serve an MCP server's tools on stdio, with each write as an effect. "
        "Reads SAFEPOINT_URL, SAFEPOINT_TOKEN and SAFEPOINT_SEAL_KEY.",
    )
    parser.add_argument(
        "--name", help="what the console calls the server; a start continues its unfinished run"
    )
    parser.add_argument("--config", metavar="FILE", type=Path, help="a TOML file of options for its tools")
    parser.add_argument("--list", action="store_true", help="print how each tool is treated, and exit")
    parser.add_argument("--url", help="a streamable HTTP server, in place of a command")
    parser.add_argument(
        "--header",
        action="append",
        default=[],
        help="'Name: value'; ${VARIABLE} is read from the environment",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="starts a stdio server")
    return parser


def main(argv: list[str]) -> int:
    given = parser().parse_args(argv)
    given.command = given.command[1:] if given.command[:1] == ["--"] else given.command
    if bool(given.command) == bool(given.url):
        parser().error("give either a command after --, or --url")
    if given.header and not given.url:
        parser().error("--header needs --url")
    handler = logging.StreamHandler()
    handler.addFilter(_without_others_tracebacks)
    logging.basicConfig(format="safepoint guard: %(message)s", handlers=[handler])
    try:
        if importlib.util.find_spec("mcp") is None:
            raise UsageError("It needs the `mcp` extra. From a checkout: pip install './client[mcp]'")
        if os.name != "posix":
            raise UsageError("It needs Linux or macOS.")
        return asyncio.run(_run(given))
    except SafepointError as error:
        print(f"safepoint guard: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _without_others_tracebacks(record: logging.LogRecord) -> bool:
    """The SDK logs one for each stray line that a server prints."""
    if record.name != "safepoint":
        record.exc_info = None
    return True


async def _run(given: argparse.Namespace) -> int:
    from safepoint._declare import mcp_options
    from safepoint._guard import listing, transports
    from safepoint._guard.proxy import Proxy

    name = None if given.name is None else options.name(given.name, None)
    tools = mcp_options.read(given.config.expanduser()) if given.config else {}
    transport: transports.Transport
    if given.url:
        transport = transports.Remote(_url(given.url), dict(map(_header, given.header)))
    elif shutil.which(given.command[0]):
        transport = transports.Command(given.command)
    else:
        raise UsageError(
            f"There is no command {given.command[0]!r}. A host's PATH is short, so give its full path."
        )
    api = None if given.list else Client(retry_seconds=_RETRY_SECONDS)._api
    listed = await listing.tools_of(transport) if tools or given.list else {}
    mcp_options.check(tools, listed)
    if api is None:
        print(listing.table(listed, tools))
        return 0
    return await Proxy(api, transport, tools, name).serve()


def _url(given: str) -> str:
    url = _expanded(given)
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise UsageError("--url must look like https://host[:port]/path.")


def _header(given: str) -> tuple[str, str]:
    if not (found := _HEADER.fullmatch(_expanded(given).strip())):
        # Not quoted, since it may be a secret.
        raise UsageError("--header must look like 'Name: value', on one line and in ASCII.")
    return found[1], found[2]


def _expanded(text: str) -> str:
    for name in _VARIABLE.findall(text):
        if not os.environ.get(name):
            raise UsageError(
                f"The environment has no {name}. Set it in the host's configuration, under `env`."
            )
    return _VARIABLE.sub(lambda found: os.environ[found[1]], text)
