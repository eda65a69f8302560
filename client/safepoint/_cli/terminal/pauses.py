"""`safepoint pause`, `pauses` and `lift`."""

import argparse
import sys
from collections.abc import Iterable

from safepoint._cli.terminal import views
from safepoint._display import as_json, plain, table
from safepoint._drivers import BLOCKING, drive
from safepoint._errors import UsageError
from safepoint._http.api import Json, post
from safepoint._runtime import runs_api
from safepoint._runtime.connection import Connection

COMMANDS = ("pause", "pauses", "lift")


def add_options(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    if command == "pause":
        add("--agent", metavar="NAME", help="without --effect, all that it does is paused")
        add("--effect", metavar="NAME", help="a name, or a pattern with *; without --agent, for every agent")
        add("--note", required=True, help="why, for the banner and the audit log")
    elif command == "lift":
        add("pause", metavar="PAUSE", help="its id, from `safepoint pauses`")
        add("--note", help="why, for the audit log")


def show(standing: Iterable[Json], wants_json: bool) -> int:
    rows = list(standing)
    print(as_json(rows) if wants_json else _view(rows))
    return 0


def place(api: Connection, fields: Json, wants_json: bool) -> int:
    pause = drive(api.send(BLOCKING, post("/pauses", fields, once=True))).body
    print(as_json(pause) if wants_json else _view([pause]))
    if warning := pause.get("warning"):
        print(plain(warning), file=sys.stderr)
    return 0


def lift(api: Connection, fields: Json, wants_json: bool) -> int:
    if (pause_id := runs_api.as_id(fields.pop("pause"))) is None:
        raise UsageError("That is not a pause's id. `safepoint pauses` lists them.")
    pause = drive(api.send(BLOCKING, post(f"/pauses/{pause_id}/lift", fields, once=True))).body
    said = f"{plain(pause['lifted_by'])} lifted it. Its runs go on, unless another pause covers them."
    print(as_json(pause) if wants_json else said)
    return 0


def _view(rows: list[Json]) -> str:
    lines = [
        (
            *(row["id"], row["agent"] or "(every agent)", row["effect"] or "(everything)", row["waiting"]),
            *(row["by"], views.when(row["created_at"]), views.when(row["trial_at"]), row["note"]),
        )
        for row in rows
    ]
    heading = ("ID", "AGENT", "EFFECT", "WAITING", "BY", "SINCE", "NEXT TRIAL", "REASON")
    return table([heading, *lines]) if rows else "Nothing is paused."
