"""The web process's peak memory under the costliest bodies and reads that are allowed. Linux only."""

import base64
import hashlib
import itertools
import json
import re
import time
import uuid
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import urllib3

from benchmarks import stage
from benchmarks.report import table
from tests.support.server import Server

CLIENTS = 24
TRIES = 2
MIB = 2**20
READERS = 4
READ_CAP_MIB = 256


def bodies() -> Iterator[tuple[str, str, bytes]]:
    # One emoji makes Python keep four bytes for every character.
    text = json.dumps("😀" + "x" * (31 * MIB), ensure_ascii=False).encode()
    numbers = b"[" + b"1," * 2_300_000 + b"1]"
    patch = {
        "parts": [[None, len(text)]],
        "fresh": base64.b64encode(zlib.compress(text)).decode(),
        "sha256": hashlib.sha256(text).hexdigest(),
    }
    yield "31 MiB of text", "checkpoints", b'"state":' + text
    yield "A patch that expands to it", "checkpoints", b'"patch":' + json.dumps(patch).encode()
    yield "31 MiB of text, compared by meaning", "effects", b'"name":"n","key":"k","request":' + text
    yield "2.3 million numbers, compared by meaning", "effects", b'"name":"n","key":"k","request":' + numbers
    yield "31 MiB of empty lists", "checkpoints", b'"state":[' + b"[]," * (31 * MIB // 3) + b"[]]"


def mib_of(pid: int, field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) // 1024


def at_once(token: str, requests: list[tuple[str, bytes | None]]) -> str:
    """Send each body to its address, or with none read from it. Return a count of the answers."""
    answers = Counter[object]()

    def send(url: str, body: bytes | None) -> None:
        for _ in range(TRIES):
            try:
                with urllib3.PoolManager(retries=False, timeout=120) as http:
                    headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": uuid.uuid4().hex}
                    status = http.request("POST" if body else "GET", url, body, headers=headers).status
            except urllib3.exceptions.HTTPError:
                status = 0
            answers[status or "no answer"] += 1
            if status != 429:
                return
            time.sleep(1)

    with ThreadPoolExecutor(len(requests)) as pool:
        list(pool.map(send, *zip(*requests, strict=True)))
    return ", ".join(f"{count} of {status}" for status, count in sorted(answers.items(), key=str))


def claim(server: Server, token: str, key: str) -> str:
    return server.api(token, "/runs/claim", {"key": key, "policy": {"lease_seconds": 600}})[1]["run"]["id"]


def bursts(quick: bool) -> None:
    rows = []
    with stage.server() as server:
        token = server.token(agent="burst")
        pids = [process.pid for process in server.processes()]
        for name, route, fields in itertools.islice(bodies(), 1 if quick else None):
            runs = [claim(server, token, f"{name} {number}") for number in range(CLIENTS)]
            body = b'{"epoch":1,' + fields + b"}"
            told = at_once(token, [(f"{server.url}/api/v1/runs/{run}/{route}", body) for run in runs])
            web = max(pids, key=lambda pid: mib_of(pid, "VmHWM"))
            rows.append([name, mib_of(web, "VmHWM"), mib_of(web, "VmRSS"), told])
            forget_peak(web)
    table([f"{CLIENTS} clients at once", "Peak, MiB", "Afterwards, MiB", "Answers"], rows)


def filled(server: Server, token: str, route: str, mib: int) -> str:
    """A run with that many steps or effects, each with a result of 1 MiB."""
    run = claim(server, token, f"{mib} {route}")
    for number in range(mib):
        result = {"result": stage.texts(1)[0] * 1048}
        fields = result if route == "steps" else {"name": "n"}
        status, made = server.api(token, f"/runs/{run}/{route}", {"epoch": 1, "key": str(number), **fields})
        if route == "effects":
            outcome = {"attempt": 1, "outcome": "applied", **result}
            status, made = server.api(token, f"/effects/{made['id']}/outcome", outcome)
        assert status == 200, made
    server.api(token, f"/runs/{run}/release", {"epoch": 1})
    return run


def reads(quick: bool) -> None:
    rows, mib = [], 24 if quick else 128
    with stage.server(SAFEPOINT_REQUEST_MEMORY_MIB=str(READ_CAP_MIB)) as server:
        token = server.token(agent="reader")
        steps, effects = filled(server, token, "steps", mib), filled(server, token, "effects", mib)
        web = max((process.pid for process in server.processes()), key=lambda pid: mib_of(pid, "VmHWM"))
        for name, path, body in [
            (f"Export {mib} MiB of steps, which is refused", f"{steps}/export", None),
            ("Export 18 MiB of steps", f"{filled(server, token, 'steps', 18)}/export", None),
            (f"List {mib} MiB of effects", f"{effects}/effects?limit=1000", None),
            ("Their briefing", f"{effects}/briefing", None),
            (f"Resume the {mib} MiB of steps", "claim", json.dumps({"key": f"{mib} steps"}).encode()),
        ]:
            forget_peak(web)
            before = mib_of(web, "VmRSS")
            told = at_once(token, [(f"{server.url}/api/v1/runs/{path}", body)] * READERS)
            rows.append([name, before, mib_of(web, "VmHWM"), told])
    table(
        [f"{READERS} at once, with a limit of {READ_CAP_MIB} MiB", "Before, MiB", "Peak, MiB", "Answers"],
        rows,
    )


def forget_peak(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def main(quick: bool = False) -> None:
    bursts(quick)
    reads(quick)
