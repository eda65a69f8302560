"""Today's server and client, on a copy of each release's data folder, just after it was written."""

import json
import sqlite3
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

import safepoint
from core import encryption
from tests.release.folder import FOLDERS, HEADERS, ask, run_agent
from tests.release.unfinished import UNFINISHED, env_of, trial_of
from tests.runs.console.test_sentences import CODE
from tests.support.server import Server
from tests.support.template import SQLITE_FILE

# Addresses, wording, and what reading or time alone changes.
MAY_DIFFER = {"url", "message", "evidence", "last_used_at"}
RESULT = (
    "[{'total': Decimal('40.00'), 'placed': datetime.date(2026, 1, 2)}, "
    r"('\x00\ud800\xe9', 1180591620717411303424), {'receipt': b'\x00\xff'}, True]"
)
SET_CLOCK = "import time, time_machine\ntime_machine.travel(time.time() - {seconds}).start()\n"


# The oldest goes through every migration.
OLDEST, *LATER = sorted(FOLDERS.glob("*.zip"))


@pytest.fixture(
    scope="module",
    params=[OLDEST, *(pytest.param(path, marks=pytest.mark.slow) for path in LATER)],
    ids=lambda path: path.stem,
)
def opened(request):
    with serving(request.param) as both:
        yield both


@contextmanager
def serving(path):
    with closing(Server()) as server:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(server.folder)
        written = json.loads((server.folder / "written.json").read_text())
        # Every process gets the same offset. By today's date the runs would have expired.
        seconds = time.time() - written["at"] - 120
        (server.folder / "sitecustomize.py").write_text(SET_CLOCK.format(seconds=seconds))
        server.env["PYTHONPATH"] = str(server.folder)
        if "SAFEPOINT_DATABASE_URL" in server.env:
            server.command("move")
        server.start()
        yield server, written


def known_part(now, then):
    """`now` without the fields that were added since `then`, or that may differ."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {
            name: then[name] if name in MAY_DIFFER else known_part(now[name], then[name])
            for name in now.keys() & then.keys()
        }
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_part, now, then))
    return now


def test_this_version_has_a_folder():
    assert (FOLDERS / f"{safepoint.__version__}.zip").exists(), "Run `python -m tests.release.folder`."


@pytest.mark.database
def test_everything_reads_as_it_did_and_the_runs_go_on_with_nothing_repeated(opened):
    server, written = opened
    admin, agent, runs = written["tokens"]["admin"], written["tokens"]["agent"], written["runs"]
    for caller, path, then in written["answers"]:
        assert known_part(ask(server, written["tokens"][caller], path), then) == then, path

    for path in ("/audit", *(f"/runs/{run_id}/events" for run_id in runs.values())):
        told = [line["message"] for line in ask(server, admin, path)["results"]]
        assert [sentence for sentence in told if CODE.search(sentence)] == []

    held = f"/runs/{runs['held']}"
    [doubt] = [
        each for each in ask(server, admin, f"{held}/effects")["results"] if each["state"] == "unknown"
    ]
    for path, body in [(f"/effects/{doubt['id']}/resolve", {"outcome": "applied"}), (f"{held}/resume", {})]:
        ask(server, admin, path, body | {"evidence": ask(server, admin, held)["evidence"]})
    ask(server, admin, f"/runs/{runs['sealed']}/signals", {"name": "shipped"})

    assert run_agent(server, agent, "sealed", "held", "finished") == {
        "sealed": [RESULT, ["close"]],
        "held": [RESULT, ["close"]],
        "finished": [RESULT, []],
    }
    assert server.command("audit").stdout == "History and tables agree in 3 runs.\n"


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(UNFINISHED.glob("*.zip")), ids=lambda path: path.stem)
def test_agents_that_a_release_left_halfway_finish_with_no_person(path):
    with serving(path) as (server, written), ThreadPoolExecutor(4) as pool:
        trials = [trial_of(server, written["token"], *each) for each in written["programs"].items()]
        list(pool.map(lambda trial: trial.start(**env_of(trial.key)), trials))

        assert len(trials) > 15
        others = {each.key: each.ending()[:2] for each in trials if each.ending() != each.ordinary_ending()}
        # It was killed before it read what it had changed, and 0.1.0 sealed nothing to compare that with.
        assert others == ({"sealed-1000": ("held", ["premise_changed"])} if path.stem == "0.1.0" else {})


def test_a_probes_headers_open_with_the_folders_key(opened, settings):
    server, _ = opened
    settings.SECRET_KEY = (server.data_dir / "secret-key").read_text()
    moved = ".moved" * ("SAFEPOINT_DATABASE_URL" in server.env)
    with closing(sqlite3.connect(server.data_dir / (SQLITE_FILE + moved))) as database:
        [stored] = database.execute("SELECT encrypted_headers FROM effects_probe").fetchone()

    assert encryption.decrypt(stored) == HEADERS
