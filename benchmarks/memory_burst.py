"""The web process's peak memory while many clients send the costliest bodies that are allowed. Linux only."""

import base64
import hashlib
import itertools
import json
import re
import time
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


def burst(server: Server, token: str, name: str, route: str, fields: bytes) -> Counter[object]:
    claims = [{"key": f"{name} {number}", "policy": {"lease_seconds": 600}} for number in range(CLIENTS)]
    runs = [server.api(token, "/runs/claim", claim)[1]["run"]["id"] for claim in claims]
    body, answers = b'{"epoch":1,' + fields + b"}", Counter[object]()

    def send(run: str) -> None:
        for _ in range(TRIES):
            try:
                with urllib3.PoolManager(retries=False, timeout=120) as http:
                    url = f"{server.url}/api/v1/runs/{run}/{route}"
                    status = http.request(
                        "POST", url, body, headers={"Authorization": f"Bearer {token}"}
                    ).status
            except urllib3.exceptions.HTTPError:
                status = 0
            answers[status or "no answer"] += 1
            if status != 429:
                return
            time.sleep(1)

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(send, runs))
    return answers


def main(quick: bool = False) -> None:
    rows = []
    with stage.server() as server:
        token = server.token(agent="burst")
        pids = [process.pid for process in server.processes()]
        for name, route, fields in itertools.islice(bodies(), 1 if quick else None):
            answers = burst(server, token, name, route, fields)
            web = max(pids, key=lambda pid: mib_of(pid, "VmHWM"))
            told = ", ".join(f"{count} of {status}" for status, count in sorted(answers.items(), key=str))
            rows.append([name, mib_of(web, "VmHWM"), mib_of(web, "VmRSS"), told])
            # Starts the peak afresh.
            Path(f"/proc/{web}/clear_refs").write_text("5")
    table([f"{CLIENTS} clients at once", "Peak, MiB", "Afterwards, MiB", "Answers"], rows)
