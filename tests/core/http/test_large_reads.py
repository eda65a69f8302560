"""What a request reads counts against the memory limit, as what it sends does."""

import re
import tracemalloc
from contextlib import contextmanager
from functools import partial
from urllib.parse import parse_qsl, urlsplit

import pytest
from django.urls import get_resolver
from django.utils import timezone

from core.http.limits import memory, reads
from core.payloads import Payload
from runs.models import Event
from runs.transfer import exports
from tests.client.langgraph import wire
from tests.runs.console.visitor import Visitor

ROW_BYTES, ROWS = 200_000, 16


def big(number):
    return f"{number} {'x' * ROW_BYTES}"


@pytest.fixture
def run(agent, clock, monkeypatch):
    monkeypatch.setattr(reads, "BATCH_BYTES", 2 * ROW_BYTES + 1000)
    run = agent.start()
    for number in range(ROWS):
        assert run.post("steps", key=f"s{number}", result=big(number)).ok
        run.read(big(0), key=str(number))
        clock.wait(0.001)
        run.send(key=str(number), result=big(number))
    return run


def peak_of(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def every_page(run):
    """Each path that takes nothing or the run's id, so that a new route cannot be forgotten."""

    def patterns(resolver, prefix):
        for each in resolver.url_patterns:
            path = prefix + str(each.pattern)
            yield from patterns(each, path) if hasattr(each, "url_patterns") else [path]

    paths = (re.sub(r"(?<=runs/)<uuid:\w+>", run.id, path) for path in patterns(get_resolver(), "/"))
    return [path for path in paths if re.search("runs|effects|checks|escal", path) and "<" not in path]


@contextmanager
def no_memory_left():
    budget = memory.Budget(2**26)
    budget.left = 0
    memory.begin(budget)
    try:
        yield
    finally:
        memory.end()


@pytest.mark.slow
def test_with_no_memory_left_no_route_reads_a_large_run(run, operator):
    run.release()
    client, peaks = Visitor(operator).client, {}
    client.raise_request_exception = False

    def get(path):
        response = client.get(path, headers={"Authorization": f"Bearer {operator.token}"})
        for _ in response:
            pass
        return response.status_code

    with no_memory_left():
        assert run.claim_answering(value=big(0)).code == "server_busy"
        # The first call compiles templates.
        for path in (path for path in every_page(run) if get(path) not in (403, 404, 405)):
            peaks[path] = peak_of(partial(get, path))

    assert {status for status, _ in peaks.values()} == {200, 429}
    assert {path: peak for path, (_, peak) in peaks.items() if peak > ROWS * ROW_BYTES} == {}
    assert len(run.claim().ok["steps"]) == ROWS


def test_large_rows_make_short_pages_that_leave_none_out(run):
    pages, query = [], {}
    while query or not pages:
        page = run.get("/effects", **query)
        pages.append([effect["result"] for effect in page["results"]])
        query = dict(parse_qsl(urlsplit(page["next"] or "").query))

    assert pages == [[big(number), big(number + 1)] for number in range(0, ROWS, 2)]


@pytest.mark.parametrize("route", ["/briefing", "/recap"])
def test_a_summary_holds_only_a_few_results_at_a_time(run, route):
    text, peak = peak_of(lambda: run.get(route)["text"])

    assert re.findall(r'result was "(\d+) x', text) == list(map(str, range(ROWS)))
    assert peak < ROWS * ROW_BYTES


def test_a_run_that_is_too_large_to_export_is_refused_unread(run, operator, monkeypatch):
    monkeypatch.setattr(exports, "FILE_BYTES", ROWS * ROW_BYTES)

    refused, peak = peak_of(lambda: operator.get(f"/runs/{run.id}/export"))

    assert "too large to export" in refused["detail"]
    assert peak < ROWS * ROW_BYTES


def test_weighing_refuses_no_export_that_fits(agent, operator, monkeypatch):
    run, text = agent.start(), "é中😀\0" * 40
    for number in range(3):
        assert run.post("checkpoints", state=[text] * 50 + [number]).ok
        assert run.post("steps", key=f"{text}{number}", result=text).ok
    run.read({text: 1}, key=text, watch=[text[:3]])
    run.send(key=text, request=text, result=text)
    assert wire.save(agent, run=run, values={"note": big(0)}).ok
    export = operator.get(f"/runs/{run.id}/export").ok
    assert export["tables"]["thread_values"]

    monkeypatch.setattr(exports, "FILE_BYTES", len(Payload.of(dict(export)).raw))

    assert operator.get(f"/runs/{run.id}/export").ok == export


@pytest.mark.parametrize("part", ["value", "write"])
def test_a_large_graph_state_waits_for_memory(agent, part):
    assert wire.save(agent, values={"note": big(0) * 2 if part == "value" else ""}).ok
    assert wire.write(agent, "c1", "note", big(0) * 2 if part == "write" else "").ok

    with no_memory_left():
        assert agent.get("/threads/state", thread="chat").code == "server_busy"
    assert agent.get("/threads/state", thread="chat").ok["found"]


def test_the_longest_page_of_events_is_read(agent):
    run = agent.start()
    Event.objects.bulk_create(
        Event(run_id=run.id, seq=seq, kind="noted", at=timezone.now(), epoch=1, data={})
        for seq in range(3, 1002)
    )

    page = run.get("/events", limit=1000).ok

    assert [event["seq"] for event in page["results"]] == list(range(1, 1001))
    assert page["next"]
