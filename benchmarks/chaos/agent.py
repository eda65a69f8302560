"""The agent under test, for `safepoint worker`. It journals what each call of the client told it."""

import os
import time
import uuid
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import safepoint
from benchmarks.chaos.journal import Journal
from benchmarks.chaos.schedule import LABEL, UNSTABLE, VOUCHER, VOUCHER_CENTS, Name, effects_of, of_children
from examples.loopback import call

ME, PROVIDER = os.environ["CHAOS_AGENT"], os.environ["CHAOS_PROVIDER"]
SETTLE_SECONDS = 2

journal = Journal(Path(os.environ["CHAOS_JOURNAL"]))
# Whether the provider answered the last call in this thread, so that the client had an outcome to report.
_answered: ContextVar[str | None] = ContextVar("answered", default=None)
# A moment before the server was asked whether to send.
_asked_at: ContextVar[float] = ContextVar("asked_at", default=0)


def send(*, keyed: bool = False) -> str:
    effect = safepoint.current_effect()
    name = [effect.name, *effect.key[:2]]
    journal.note("intent", name=name, span=[_asked_at.get(), time.monotonic()])
    body = {"name": name, "reference": effect.idempotency_key, "keyed": keyed, "agent": ME}
    receipt: str = call(f"{PROVIDER}/calls", body | {"sent_at": time.monotonic()})
    _answered.set(receipt)
    return receipt


def look_up(effect: safepoint.Effect) -> safepoint.Applied | safepoint.Absent:
    found = call(f"{PROVIDER}/receipts/{effect.idempotency_key}/{ME}")["data"]
    return safepoint.Applied(found[0]) if found else safepoint.Absent()


@safepoint.premise(resource="account:{ticket}")
def account(ticket: str) -> Any:
    return call(f"{PROVIDER}/accounts/{ticket}")


@safepoint.premise(check={"by": "probe", "probe": "addresses", "params": {"ticket": "{ticket}"}})
def address(ticket: str) -> Any:
    return call(f"{PROVIDER}/addresses/{ticket}")


_OWN: dict[str, Any] = {"key": ["ticket", "turn"], "settle_seconds": SETTLE_SECONDS}
_SHARED: dict[str, Any] = {"key": ["order"], "scope": "project", "settle_seconds": SETTLE_SECONDS}


@safepoint.effect(**_OWN, verify=look_up, resource="account:{ticket}", changes=["charges"])
def charge(ticket: str, turn: str) -> str:
    return send()


@safepoint.effect(**_OWN, check={"by": "probe", "probe": "receipts"})
def ship(ticket: str, turn: str) -> str:
    return send()


@safepoint.effect(**_OWN, idempotent_seconds=3600)
def credit(ticket: str, turn: str) -> str:
    return send(keyed=True)


@safepoint.effect(**_OWN)
def email(ticket: str, turn: str) -> str:
    return send()


@safepoint.effect(**_SHARED, verify=look_up)
def refund(order: str) -> str:
    return send()


@safepoint.effect(**_SHARED)
def notify(order: str) -> str:
    return send()


@safepoint.effect(**_OWN, verify=look_up)
def voucher(ticket: str, turn: str, cents: int) -> str:
    return send()


@safepoint.effect(key=["ticket", "turn", "reference"], settle_seconds=SETTLE_SECONDS, verify=look_up)
def pay(ticket: str, turn: str, reference: str) -> str:
    return send()


@safepoint.effect(**_OWN, verify=look_up)
def label(ticket: str, turn: str) -> str:
    return send()


@safepoint.effect(**_OWN)
def payout(ticket: str, turn: str) -> str:
    return send()


_EFFECTS: dict[str, Any] = {
    each.__name__: each for each in (charge, ship, credit, email, refund, notify, voucher, pay, label, payout)
}


def perform(run: safepoint.Run, name: Name) -> str | None:
    """Return its receipt, or None if a person has refused it."""
    more = {VOUCHER: {"cents": VOUCHER_CENTS}, UNSTABLE: {"reference": uuid.uuid4().hex}}.get(name[0], {})
    _answered.set(None)
    _asked_at.set(time.monotonic())
    try:
        receipt: str = _EFFECTS[name[0]](*name[1:], **more)
    except safepoint.NotApplied:
        return None
    journal.note("outcome" if _answered.get() else "result", run.id, name=name, receipt=receipt, **more)
    return receipt


@safepoint.agent
def errand(run: safepoint.Run, name: list[str]) -> str | None:
    return perform(run, tuple(name))


@safepoint.agent
def support(run: safepoint.Run, ticket: int) -> dict[str, Any]:
    for premise in (account, address):
        journal.note("premise", run.id, name=premise.__name__, value=premise(str(ticket)))
    # Like a model, it never says the same thing twice, so a step that was lost and run again shows.
    draft = run.step("draft", lambda: uuid.uuid4().hex)
    journal.note("step", run.id, value=draft)
    receipts: list[Any] = []
    for name in (name for name in effects_of(ticket) if name[0] != LABEL):
        receipts.append(perform(run, name))
        if name[0] == "email":
            state = {"receipts": receipts, "mark": uuid.uuid4().hex}
            run.checkpoint(state)
            journal.note("checkpoint", run.id, mark=state["mark"])
    children = {f"{run.key}/{draft}/{name[2]}": {"name": list(name)} for name in of_children(ticket)}
    if len(children) > 1:
        receipts += run.map(errand, children, concurrency=1).values()
    else:
        receipts += [errand(key, **given) for key, given in children.items()]
    return {"draft": draft, "receipts": receipts}
