"""The `safepoint` script: the client's own commands, and a hand-over to the server's."""

import sys
from collections.abc import Callable
from importlib import metadata

from safepoint._cli.terminal.options import SUMMARIES

_HELP = """\
usage: safepoint COMMAND [OPTIONS]

Commands for an agent's environment:
  worker MODULE   answer checks and restart ready runs with the code in MODULE
  guard -- CMD    stand in front of an MCP server, and guard its writing tools
  mcp             serve runs, effects and memory to a coding agent, on stdio
  import FILE     turn a state file, transcript, STATUS.md or export into a held run
  seal-key        print a new key for SAFEPOINT_SEAL_KEY
  --version       print the version
"""


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    command = arguments[0] if arguments else "--help"
    if command == "worker":
        from safepoint._cli import worker_command

        return worker_command.main(arguments[1:])
    if command == "guard":
        from safepoint._cli import guard_command

        return guard_command.main(arguments[1:])
    if command == "mcp":
        from safepoint._cli import mcp_command

        return mcp_command.main(arguments[1:])
    if command == "import":
        from safepoint._cli import import_command

        return import_command.main(arguments[1:], _server_commands)
    if command == "seal-key":
        return _seal_key(arguments[1:])
    if command in SUMMARIES:
        from safepoint._cli.terminal import commands

        return commands.main(command, arguments[1:])
    if command == "--version":
        from safepoint._version import VERSION

        print(f"safepoint {VERSION}")
        return 0
    server = _server_commands()
    if command in ("-h", "--help", "help"):
        print(_HELP)
        print("Commands for operators, whose token is in SAFEPOINT_TOKEN:")
        print(*(f"  {name:<15} {summary}" for name, summary in SUMMARIES.items()), "", sep="\n", flush=True)
        return server(["--help"]) if server else 0
    if server is None:
        print(
            f"safepoint: '{command}' is not a client command; "
            "the server's commands need the server package, which is not installed here.",
            file=sys.stderr,
        )
        return 2
    return server(arguments)


def _seal_key(arguments: list[str]) -> int:
    import argparse

    from safepoint._privacy.seal_keys import new_key

    description = "Print a new key for SAFEPOINT_SEAL_KEY. Keep it from the server, and do not lose it."
    argparse.ArgumentParser(prog="safepoint seal-key", description=description).parse_args(arguments)
    print(new_key())
    return 0


def _server_commands() -> Callable[[list[str]], int] | None:
    for entry_point in metadata.entry_points(group="safepoint.commands", name="server"):
        server: Callable[[list[str]], int] = entry_point.load()
        return server
    return None
