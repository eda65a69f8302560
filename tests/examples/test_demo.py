"""`safepoint demo` from end to end: decided through the API, and counted at the shop."""

import os
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest
import urllib3

from tests.support.demo import Demo
from tests.support.server import eventually

pytestmark = pytest.mark.slow

EACH_ONCE = Counter(pickups=1, refunds=1, emails=1)


@pytest.fixture(scope="module")
def demo():
    with Demo() as running:
        yield running


def codes(run):
    return [finding["code"] for finding in run["findings"]]


def effect_ids(demo, run):
    return {effect["name"]: effect["id"] for effect in demo.ask(f"/runs/{run['id']}/effects")["results"]}


@pytest.mark.parametrize(
    ("key", "order_id"), [("ticket-1", "A1"), ("ticket-5", "A5")], ids=["verify", "probe"]
)
def test_a_run_whose_effect_can_be_looked_up_resumes_by_itself(demo, key, order_id):
    run = demo.once(key, "completed")

    assert run["epoch"] > 1
    assert demo.counts(order_id) == EACH_ONCE


def test_an_unknown_email_waits_for_a_person_and_is_not_sent_again(demo):
    run = demo.once("ticket-2", "held")
    assert codes(run) == ["effect_unknown"]

    demo.decide("ticket-2", f"/effects/{effect_ids(demo, run)['email']}/resolve", outcome="applied")
    demo.decide("ticket-2", "{run}/resume")

    demo.once("ticket-2", "completed")
    assert demo.counts("A2") == EACH_ONCE


def test_a_changed_order_waits_for_a_person_and_is_then_handled_as_it_now_is(demo):
    assert codes(demo.once("ticket-3", "held")) == ["premise_changed"]
    assert demo.counts("A3") == Counter()

    demo.decide("ticket-3", "{run}/approve", replan=True)
    demo.decide("ticket-3", "{run}/resume")

    demo.once("ticket-3", "completed")
    assert [refund["dollars"] for refund in demo.records("refunds", "A3")] == [90]
    assert [pickup["address"] for pickup in demo.records("pickups", "A3")] == ["7 Mill Lane"]


def test_a_stale_run_is_abandoned_and_can_be_cleaned_up(demo):
    effects = effect_ids(demo, demo.once("ticket-4", "abandoned"))
    assert demo.counts("A4") == Counter(pickups=1, refunds=1)

    demo.decide("ticket-4", f"/effects/{effects['book_pickup']}/undo")
    demo.decide("ticket-4", f"/effects/{effects['refund']}/tick")

    demo.once(f"undo:{effects['book_pickup']}", "completed")
    assert demo.counts("A4") == Counter(pickups=1, refunds=1, cancellations=1)


def test_the_shops_page_shows_the_counts(demo):
    demo.once("ticket-1", "completed")

    with urllib3.PoolManager() as http:
        page = http.request("GET", demo.shop_url).data.decode()

    row = page.partition('<tr id="A1">')[2].partition("</tr>")[0]
    assert row.count('<b class="once">1</b>') == 3
    assert "Nothing has happened twice." in page


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_it_ignores_the_users_settings_stops_quietly_and_leaves_nothing(send, number):
    with Demo(SAFEPOINT_DATABASE_URL="nonsense", SAFEPOINT_URL="nonsense") as demo:
        demo.once("ticket-1", "completed")
        send(demo.process.pid, number)

        assert demo.process.wait(30) == 0
        assert demo.processes() == []
        assert list(demo.temporary.iterdir()) == []
        assert not demo.data_dir.exists()
        assert "Traceback" not in demo.output


@pytest.mark.thorough
def test_under_manage_py_it_uses_scratch_data_too_and_a_kill_leaves_no_orphan():
    demo = Demo()
    demo.program = (sys.executable, str(Path(__file__).parents[2] / "manage.py"))
    with demo:
        demo.once("ticket-1", "completed")
        assert not (demo.data_dir / "up.lock").exists()

        demo.process.kill()

        eventually(lambda: demo.processes() == [])
