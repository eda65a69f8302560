"""python -m examples.airline FILE"""

import argparse
import os
import secrets
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import urllib3

import safepoint

from .airline import Moment
from .replay import Outcome, Replay
from .transcripts import Transcript, Unreadable, read

WRITES = [
    "book_reservation",
    "cancel_reservation",
    "send_certificate",
    "update_reservation_baggages",
    "update_reservation_flights",
    "update_reservation_passengers",
]
MOMENTS: dict[str, list[Moment]] = {"after": ["after"], "before": ["before"], "both": ["before", "after"]}


def main() -> int:
    options = _parser().parse_args()
    try:
        transcripts = read(options.file)
    except Unreadable as error:
        sys.exit(f"Cannot read {options.file}: {error}.")
    writes = options.write or WRITES
    tools = {call.tool for transcript in transcripts for call in transcript.calls.values()}
    if unused := sorted(set(options.write or ()) - tools):
        sys.exit(f"No conversation calls {unused[0]!r}. The tools in the file are {sorted(tools)}.")
    if tools.isdisjoint(writes):
        sys.exit(
            f"No conversation makes a write. Name one with --write; the file's tools are {sorted(tools)}."
        )
    if options.list:
        _list(transcripts, writes)
        return 0
    _require_server()
    return _replay(transcripts, writes, MOMENTS[options.kill], options.jobs)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"python -m {__package__}",
        description="Replay conversations, killed at every write. Reads SAFEPOINT_URL and SAFEPOINT_TOKEN.",
    )
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help="conversations in the OpenAI chat format, one a line")
    add("--kill", choices=MOMENTS, default="after", help="before the airline acts, or after (the default)")
    add("--write", metavar="TOOL", action="append", help="a tool that writes (default: the airline's six)")
    add("--jobs", metavar="N", type=_count, default=4, help="conversations at once (default 4)")
    add("--list", action="store_true", help="only list the writes in the file")
    return parser


def _count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 64):
        raise argparse.ArgumentTypeError("must be a whole number from 1 to 64")
    return int(text)


def _require_server() -> None:
    """Say once what every conversation would otherwise find out slowly."""
    try:
        url = safepoint.Client().url
    except safepoint.SafepointError as error:
        sys.exit(str(error))
    headers = {"Authorization": f"Bearer {os.environ['SAFEPOINT_TOKEN'].strip()}"}
    try:
        status = urllib3.request(
            "GET", f"{url}/api/v1/checks", headers=headers, retries=False, timeout=10
        ).status
    except urllib3.exceptions.HTTPError:
        sys.exit(f"No server answers at {url}. Start one with `safepoint up`, or set SAFEPOINT_URL.")
    if status != 200:
        sys.exit(f"{url} answered {status}. SAFEPOINT_TOKEN must be an agent's token for that server.")


def _list(transcripts: list[Transcript], writes: list[str]) -> None:
    for transcript in transcripts:
        print(f"{transcript.title}: {len(transcript.messages)} messages")
        for position, call in transcript.calls.items():
            if call.tool in writes:
                verdict = "refused" if call.refused else "accepted"
                print(f"  message {position + 1}: {call.tool} {call.arguments!r}, {verdict}")


def _replay(transcripts: list[Transcript], writes: list[str], moments: list[Moment], jobs: int) -> int:
    began = time.monotonic()
    # Each replay has a new airline, so it must not resume the runs of an earlier one.
    batch = secrets.token_hex(4)

    def play(number: int, transcript: Transcript) -> Outcome:
        return Replay(transcript, writes, moments).play(f"airline-{batch}-{number}")

    total: Counter[str] = Counter()
    faults = 0
    with ThreadPoolExecutor(jobs) as pool:
        outcomes = pool.map(play, range(1, len(transcripts) + 1), transcripts)
        for transcript, outcome in zip(transcripts, outcomes, strict=True):
            total.update(outcome.figures)
            faults += len(outcome.faults)
            verdict = " ".join(outcome.faults) or "ok"
            print(f"{transcript.title}: {verdict} (kills: {outcome.figures['kills']})", flush=True)
    print(f"\nConversations finished as recorded: {total['finished']} of {total['conversations']}")
    print(f"Accepted writes that took effect once: {total['accepted right']} of {total['accepted']}")
    print(f"Refused writes that changed nothing: {total['refused right']} of {total['refused']}")
    print(f"Processes killed with SIGKILL: {total['kills']}")
    print(f"Seconds: {time.monotonic() - began:.0f}")
    return 1 if faults else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
