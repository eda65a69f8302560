"""The airline example, run as its user would run it."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from examples.airline.airline import Airline
from examples.airline.replay import Replay
from examples.airline.transcripts import read
from examples.loopback import call
from tests.support.server import clean_env

CHECKOUT = Path(__file__).parents[2]
SAMPLE = CHECKOUT / "examples" / "airline" / "sample.jsonl"
RECORDED = CHECKOUT.parent / "shared" / "data" / "airline-runs.jsonl"


@pytest.fixture(scope="module")
def env(server):
    return {"SAFEPOINT_URL": server.url, "SAFEPOINT_TOKEN": server.token(agent="airline")}


def replay(env, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "examples.airline", *arguments],
        env=clean_env() | env,
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
        timeout=300,
    )


def figures(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return [line.partition(": ")[2] for line in done.stdout.splitlines()[-5:-1]]


def test_killed_after_every_write_each_accepted_one_takes_effect_once(env):
    assert figures(replay(env, SAMPLE)) == ["2 of 2", "4 of 4", "1 of 1", "5"]


@pytest.mark.slow
def test_killed_both_before_and_after_every_write_none_is_lost(env):
    assert figures(replay(env, SAMPLE, "--kill", "both")) == ["2 of 2", "4 of 4", "1 of 1", "10"]


@pytest.mark.slow
@pytest.mark.skipif(not RECORDED.exists(), reason="tau-bench's recorded runs are not beside the checkout")
def test_recorded_gpt_4o_runs_finish_with_each_write_once(env, tmp_path):
    # The first books twice with the same arguments. The others send a refused write again.
    chosen = {(0, 3), (8, 1), (46, 3)}
    records = map(json.loads, RECORDED.read_text(encoding="utf-8").splitlines())
    sample = tmp_path / "sample.jsonl"
    sample.write_text("\n".join(json.dumps(r) for r in records if (r["task_id"], r["trial"]) in chosen))

    assert figures(replay(env, sample)) == ["3 of 3", "6 of 6", "10 of 10", "16"]


def test_the_count_shows_a_repeated_write_and_a_lost_one():
    transcript, writes = read(SAMPLE)[0], ["book_reservation"]
    booking = {"position": 4, "tool": "book_reservation", "arguments": transcript.calls[4].arguments}
    with Airline(transcript, writes, crash=lambda *_: False) as airline:
        for _ in range(2):
            call(f"{airline.url}/tools", booking | {"reference": "the same"})

    outcome = Replay(transcript, writes, []).outcome(Counter(w.position for w in airline.ledger), None)

    assert outcome.figures["accepted right"] == 0
    assert outcome.faults == [
        "book_reservation (message 5) took effect 2 times.",
        "book_reservation (message 13) took effect 0 times.",
    ]


@pytest.mark.parametrize(
    ("arguments", "token", "cause"),
    [
        (["missing.jsonl"], "", "Cannot read missing.jsonl: No such file"),
        ([SAMPLE, "--write", "book"], "", "No conversation calls 'book'"),
        ([SAMPLE], "", "set SAFEPOINT_TOKEN"),
        ([SAMPLE], "wrong", "answered 401"),
    ],
)
def test_a_mistake_gets_one_line(env, arguments, token, cause):
    done = replay(env | {"SAFEPOINT_TOKEN": token}, *arguments)

    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert cause in line
