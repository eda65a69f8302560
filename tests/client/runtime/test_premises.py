"""No run acts on a fact that is known to have changed."""

import time

import pytest

import safepoint
from safepoint._declare import registry
from tests.client.stops import Crash, crashing, held_for


@pytest.fixture
def order_id(ticket):
    """Resources are shared by the whole project, so each test has its own order."""
    return ticket.replace("ticket", "order")


@pytest.fixture
def reader(provider):
    def declare(**options):
        options = {"watch": ["total", "address"], "resource": "order:{order_id}", **options}
        return safepoint.premise(name="load_order", **options)(provider.order)

    return declare


@pytest.fixture
def move(provider):
    """An effect that changes a field which `reader` watches."""

    @safepoint.effect(
        key=["order_id"], resource="order:{order_id}", changes=["address"], **provider.safeguard("look-up")
    )
    def move(order_id, address):
        provider.edit(order_id, address=address)
        return provider.send("move", order_id)

    return move


def test_a_premise_gives_its_recorded_value_until_it_is_refreshed(client, ticket, reader, provider, order_id):
    load_order = reader()
    with crashing(client.run(ticket)):
        load_order(order_id)["views"] = "scribbled on"
        provider.edit(order_id, views=1)
        assert load_order(order_id)["views"] == 0

    with crashing(client.run(ticket)):
        assert load_order(order_id)["views"] == 0
        provider.edit(order_id, total=1)
        assert load_order.refresh(order_id)["total"] == 1

    with client.run(ticket):
        assert load_order(order_id)["total"] == 1


def test_a_premise_and_an_effect_need_no_arguments(client, ticket, provider):
    is_frozen = safepoint.premise(name="is_frozen")(lambda: None)
    deploy = safepoint.effect(name="deploy", key=[])(lambda: provider.send("deploy", "all"))

    for block in (crashing(client.run(ticket)), client.run(ticket)):
        with block:
            assert (is_frozen(), deploy()) == (None, "deploy-all-1")


@pytest.mark.parametrize(("replan", "total"), [(False, 4000), (True, 2500)], ids=["keep the plan", "replan"])
def test_a_changed_premise_holds_the_run_until_a_person_chooses(
    client, ticket, reader, declare, provider, desk, order_id, replan, total
):
    load_order, email, refund = reader(), declare("email"), declare("refund")
    entries = []

    @safepoint.agent
    def support(run):
        entries.append(run.epoch)
        greeting = run.step("greeting", lambda: f"from epoch {run.epoch}")
        order = load_order(order_id)
        cents = run.step("amount", lambda: order["total"])
        email(order_id)
        if run.epoch == 1:
            raise Crash
        refund(order_id, cents)
        return greeting, order["total"]

    with pytest.raises(Crash):
        support(ticket)
    provider.edit(order_id, total=2500)
    with held_for("premise_changed") as held:
        support(ticket)
    assert entries == [1]
    assert "total" in str(held.value)

    desk.approve_and_resume(replan=replan)
    assert support(ticket) == ("from epoch 1", total)
    assert [row["details"]["cents"] for row in provider.done("refund")] == [total]
    assert provider.count("email") == 1


def test_an_approval_is_void_when_the_order_changes_again(client, ticket, reader, provider, desk, order_id):
    load_order = reader()
    with crashing(client.run(ticket)):
        load_order(order_id)

    for total in (2500, 1000):
        provider.edit(order_id, total=total)
        with held_for("premise_changed"), client.run(ticket):
            pytest.fail("The run was entered.")
        desk.approve_and_resume()


def test_a_premise_that_cannot_be_read_is_not_taken_as_unchanged(client, ticket, reader, order_id):
    load_order = reader()
    with crashing(client.run(ticket, check_wait_seconds=1)):
        load_order(order_id)

    registry.premises.clear()
    safepoint.premise(name="load_order")(lambda order_id: 1 / 0)

    with held_for("premise_unchecked"), client.run(ticket):
        pytest.fail("The run was entered.")


@pytest.mark.parametrize("fault", [None, "500"])
def test_a_runs_own_declared_change_is_not_divergence(
    client, ticket, reader, move, provider, order_id, fault
):
    load_order = reader()
    provider.script = [fault]
    with crashing(client.run(ticket)):
        load_order(order_id)
        move(order_id, "2 New Street")

    with crashing(client.run(ticket)):
        assert load_order(order_id)["address"] == "1 Old Road"

    provider.edit(order_id, address="3 Customer's Close")
    with held_for("premise_changed"), client.run(ticket):
        pytest.fail("The run was entered.")


@pytest.mark.parametrize("source", ["another run", "a report"])
def test_a_change_to_its_resource_stops_a_live_run_at_its_next_effect(
    client, ticket, reader, move, declare, provider, order_id, source
):
    load_order, ship = reader(), declare("ship")

    @safepoint.agent
    def warehouse(run):
        load_order(order_id)
        if source == "a report":
            client.report_change(f"order:{order_id}", note="Edited in the back office.")
        else:
            with client.run(f"{ticket}-other"):
                move(order_id, "2 New Street")
        ship(order_id)

    with held_for("premise_changed"):
        warehouse(ticket)

    assert provider.calls("ship") == []


def test_a_fresh_effect_has_its_premises_read_again_first(
    client, ticket, reader, declare, provider, order_id
):
    load_order, ship = reader(), declare("ship", fresh=True)

    with held_for("premise_changed"), client.run(ticket):
        load_order(order_id)
        ship("first parcel")
        provider.edit(order_id, address="2 New Street")
        ship("second parcel")

    assert [call["key"] for call in provider.calls("ship")] == ["first parcel"]


def test_a_premise_older_than_fresh_seconds_is_read_again_before_any_effect(
    client, ticket, declare, provider, order_id
):
    ship = declare("ship")

    @safepoint.premise
    def load_order(order_id):
        return provider.order(order_id)

    @safepoint.agent(fresh_seconds=1)
    def warehouse(run):
        load_order(order_id)
        provider.edit(order_id, address="2 New Street")
        time.sleep(1.1)
        ship(order_id)

    with held_for("premise_changed"):
        warehouse(ticket)

    assert provider.calls("ship") == []


@pytest.mark.parametrize("crashes", [False, True], ids=["live", "on resume"])
def test_on_change_replan_plans_again_with_no_person(
    client, ticket, reader, declare, provider, order_id, crashes
):
    load_order = reader(on_change="replan")
    email, refund = declare("email", summary="Email the buyer"), declare("refund", fresh=True)

    @safepoint.agent
    def support(run):
        order = load_order(order_id)
        cents = run.step("amount", lambda: order["total"])
        state = run.state
        run.checkpoint({"cents": cents})
        email(order_id)
        if run.epoch == 1:
            provider.edit(order_id, total=2500)
            if crashes:
                raise Crash
        refund(order_id, cents)
        return state, run.briefing()

    if crashes:
        with pytest.raises(Crash):
            support(ticket)
    state, briefing = support(ticket)

    assert state is None
    assert "Email the buyer" in briefing
    assert [row["details"]["cents"] for row in provider.done("refund")] == [2500]
    assert provider.count("email") == 1


def test_a_watched_name_that_the_value_lacks_is_logged_once(client, ticket, caplog):
    @safepoint.premise(watch=["total", "adress", "to.city", "to.zipp", "items.0", "a", "a.b", "*"])
    def load_order(order_id):
        return {"total": 1, "address": "", "to": {"city": "", "zip": ""}, "items": [], "a.b": 1}

    with client.run(ticket):
        load_order("A1")
        load_order("B2")

    assert [record.args[1] for record in caplog.records if "watches" in record.msg] == ["adress", "to.zipp"]


def test_a_claim_takes_no_more_requests_for_more_premises(client, ticket, monkeypatch):
    @safepoint.premise
    def stock(number):
        return number

    def requests_to_resume(count):
        with crashing(client.run(f"{ticket}-{count}")):
            for number in range(count):
                stock(number)
        sent.clear()
        with client.run(f"{ticket}-{count}"):
            return len(sent)

    sent, transport = [], client._api.transport
    exchange = transport.exchange
    monkeypatch.setattr(transport, "exchange", lambda *request: sent.append(1) or exchange(*request))

    # The claim, the answers, and the claim again.
    assert requests_to_resume(2) == requests_to_resume(20) == 3
