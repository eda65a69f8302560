"""`safepoint reconcile`: previews what a provider's export settles, and applies it."""

import argparse
import base64
import gzip
import sys
from pathlib import Path

from safepoint._cli.terminal import bulk
from safepoint._display import as_json, plain, table
from safepoint._drivers import BLOCKING, drive
from safepoint._errors import UsageError, shorten
from safepoint._http.api import Json, post
from safepoint._runtime.connection import Connection

# The server's limits, so that a file past them is refused before it is read.
_SENT_BYTES = 23 * 2**20
_UNPACKED_BYTES = 64 * 2**20
_CONFIRMATION = ("evidence", "resume", "note")
_RESULT_CHARACTERS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("effect", metavar="EFFECT", help="the name of the effects that the file is about")
    add("file", metavar="FILE", type=Path, help="the provider's export: CSV, TSV, JSON or JSON Lines")
    add("--column", required=True, help="the column that identifies an effect")
    add("--by", default="idempotency_key", help="the argument that it holds (default: the idempotency key)")
    add("--from", dest="covers_from", metavar="TIME", help="the file's period, as 2030-01-31T09:00Z")
    add("--to", dest="covers_to", metavar="TIME", help="its end, no later than the moment of the export")
    add("--rows", dest="row_count", type=int, metavar="N", help="how many rows the provider lists for it")
    add("--status-column", metavar="COLUMN")
    add(
        "--applied", dest="applied_statuses", action="append", metavar="STATUS", help="means that it happened"
    )
    add("--exclude", dest="excluded_statuses", action="append", metavar="STATUS", help="counts as no row")
    add("--result-column", metavar="COLUMN", help="the result (default: the row)")
    add("--result-field", dest="result_fields", action="append", type=_pair, metavar="FIELD=COLUMN")
    add("--encoding", help="such as cp1252 (default: detected)")
    add("--evidence", metavar="TOKEN", help="apply the preview that printed this token")
    add("--resume", action="store_true", help="let the runs go on, except those that a person holds")
    add("--note", help="why, for each run's history")


def carry_out(api: Connection, fields: Json, *, wants_json: bool) -> int:
    confirmation = {name: fields.pop(name) for name in _CONFIRMATION if name in fields}
    path: Path = fields["file"]
    body = fields | {"file": base64.b64encode(_read(path)).decode(), "name": path.name, "check_whole": True}
    body["result_fields"] = dict(fields.get("result_fields", ()))
    if "evidence" not in confirmation:
        preview = drive(api.send(BLOCKING, post("/reconciliations/preview", body))).body
        print(as_json(preview) if wants_json else _view(preview), flush=True)
        count = len(preview["results"]) - preview["counts"]["unknown"]
        if wants_json or not (count and sys.stdin.isatty() and sys.stdout.isatty()):
            return 0
        if input(f"Decide {count} of these effects? [y/N] ").strip().lower() not in ("y", "yes"):
            raise UsageError("Nothing was done.")
        confirmation["evidence"] = preview["evidence"]
    reply = drive(api.send(BLOCKING, post("/reconciliations", body | confirmation, once=True)))
    if reply.conflict:
        raise UsageError(reply.body.get("detail") or reply.conflict)
    if reply.body["id"]:
        return bulk.follow(api, reply.body["id"], wants_json=wants_json)
    print(as_json(reply.body) if wants_json else "There was nothing new to decide.")
    return 0


def _pair(text: str) -> tuple[str, str]:
    field, _, column = text.partition("=")
    if not (field and column):
        raise argparse.ArgumentTypeError("must be FIELD=COLUMN")
    return field, column


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(_UNPACKED_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if _SENT_BYTES < len(raw) <= _UNPACKED_BYTES:
        # With no time in it, so that the same file has the same digest as in its preview.
        raw = gzip.compress(raw, 3, mtime=0)
    if len(raw) > _SENT_BYTES:
        limits = f"{_UNPACKED_BYTES // 2**20} MiB, or {_SENT_BYTES // 2**20} MiB when compressed"
        raise UsageError(f"The file is larger than the limit of {limits}. Export fewer columns or rows.")
    return raw


def _view(preview: Json) -> str:
    # What needs the reader comes last, where it does not scroll away.
    rows = [(line["run_key"], line["outcome"], _why(line)) for line in reversed(preview["results"])]
    counts = ", ".join(f"{count} {outcome}" for outcome, count in preview["counts"].items())
    ending = [
        *preview["warnings"],
        f"{counts}. Nothing has been done yet.",
        f"Evidence  {preview['evidence']}",
    ]
    return "\n".join([table([("RUN", "OUTCOME", "WHY"), *rows]), "", *map(plain, ending)])


def _why(line: Json) -> str:
    result = "" if line["result"] is None else " ".join(as_json(line["result"]).split())
    said = [
        line["reason"],
        f"Row {', '.join(map(str, line['rows'][:5]))}." if line["rows"] else "",
        line["result_problem"] or (result and f"Result: {shorten(result, _RESULT_CHARACTERS)}"),
        "A person holds the run." if line["held"] else "",
    ]
    return " ".join(filter(None, said))
