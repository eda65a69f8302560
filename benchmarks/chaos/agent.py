"""The agent under test, for `safepoint worker`. It journals what each call of the client told it."""

import os
import time
import uuid
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import safepoint
from benchmarks.chaos.journal import Journal
from benchmarks.chaos.schedule import effects_of
from examples.loopback import call

ME, PROVIDER = os.environ["CHAOS_AGENT"], os.environ["CHAOS_PROVIDER"]
SETTLE_SECONDS = 2

journal = Journal(Path(os.environ["CHAOS_JOURNAL"]))
# Whether the provider answered the last call in this thread, so that the client had an outcome to report.
_answered: ContextVar[str | None] = ContextVar("answered", default=None)


def send(*, keyed: bool = False) -> str:
    effect = safepoint.current_effect()
    name = [effect.name, *effect.key]
    journal.note("intent", name=name)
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


_EFFECTS: dict[str, Any] = {each.__name__: each for each in (charge, ship, credit, email, refund, notify)}


@safepoint.agent
def support(run: safepoint.Run, ticket: int) -> dict[str, Any]:
    for premise in (account, address):
        journal.note("premise", run.id, name=premise.__name__, value=premise(str(ticket)))
    # Like a model, it never says the same thing twice, so a step that was lost and run again shows.
    draft = run.step("draft", lambda: uuid.uuid4().hex)
    journal.note("step", run.id, value=draft)
    receipts = []
    for name, *key in effects_of(ticket):
        _answered.set(None)
        receipts.append(_EFFECTS[name](*key))
        kind = "outcome" if _answered.get() else "result"
        journal.note(kind, run.id, name=[name, *key], receipt=receipts[-1])
        if name == "email":
            state = {"receipts": receipts, "mark": uuid.uuid4().hex}
            run.checkpoint(state)
            journal.note("checkpoint", run.id, mark=state["mark"])
    return {"draft": draft, "receipts": receipts}
