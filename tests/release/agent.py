"""The agent of the folders. `python agent.py KEY...` prints how each run ended, and what it called."""

import json
import sys
from datetime import date
from decimal import Decimal

import safepoint

# Long enough that no sweep changes a run while a test reads it.
POLICY = {"check_wait_seconds": 86400, "recheck_seconds": 86400}
calls = []


def messages(count):
    return [{"role": "user", "content": f"Turn {n}: {list(range(n, n + 200))}"} for n in range(count)]


@safepoint.premise(key=["order_id"], watch=["total"], resource="order:{order_id}")
def load_order(order_id):
    return {"total": Decimal("40.00"), "placed": date(2026, 1, 2)}


@safepoint.effect(key=["order_id"], match=["total"], idempotent_seconds=86400)
def refund(order_id, total):
    calls.append("refund")
    return {"receipt": b"\x00\xff"}


@safepoint.effect(key=["order_id"])
def email(order_id):
    calls.append("email")
    if order_id == "held":
        raise TimeoutError("The mail server did not answer.")


@safepoint.effect(key=["order_id"])
def close(order_id):
    calls.append("close")


@safepoint.agent(holder="release", labels={"order": "{order_id}"}, **POLICY)
def support(run, order_id):
    order = load_order(order_id)
    draft = run.step("draft", lambda: calls.append("draft") or ("\x00\ud800é", 2**70))
    if run.state is None:
        for count in (2, 8, 9, 4):
            run.checkpoint({"messages": messages(count)})
    receipt = refund(order_id, order["total"])
    email(order_id)
    if order_id == "sealed":
        run.wait_for("shipped", key="parcel")
    else:
        run.remember("Refunds to Norway need a customs form.", tags=["norway"])
    close(order_id)
    return ascii([order, draft, receipt, run.state == {"messages": messages(4)}])


if __name__ == "__main__":
    endings = {}
    for key in sys.argv[1:]:
        try:
            ending = support(key, order_id=key)
        except safepoint.Halted as halted:
            ending = type(halted).__name__
        endings[key], calls[:] = [ending, list(calls)], []
    print(json.dumps(endings))
