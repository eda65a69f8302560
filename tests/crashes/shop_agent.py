"""A support agent for real processes: `python -m tests.crashes.shop_agent RUN_KEY`, or under a worker.

SHOP, in the environment, is JSON: the provider's file, the refund's safeguard, the run's policy, whether
the code is async, and what happens at which point: a signal to this process, or "wait" for a line of input.
"""

import asyncio
import functools
import json
import os
import signal
import sys
import threading

import safepoint
from tests.client.provider import Provider

SHOP = json.loads(os.environ["SHOP"])
provider = Provider(SHOP["provider"])
safeguard = provider.safeguard(SHOP["safeguard"])


def reach(point):
    fault = SHOP["faults"].pop(point, None)
    if fault == "wait":
        print(point, flush=True)
        sys.stdin.readline()
    elif fault:
        # To this thread, so that it goes no further before the signal has been dealt with.
        signal.pthread_kill(threading.get_ident(), signal.Signals[fault])


def coloured(function):
    async def awaited(*args, **kwargs):
        return function(*args, **kwargs)

    return functools.wraps(function)(awaited) if SHOP["is_async"] else function


@safepoint.premise(watch=["total", "address"])
@coloured
def load_order(order_id):
    return provider.order(order_id)


@coloured
def take_back(effect):
    reach("before the undo")
    details = {"deduplicate": "idempotent_seconds" in safeguard, "of": effect.result}
    provider.send("reversal", effect.request["order_id"], **details)
    reach("after the undo")


@safepoint.effect(key=["order_id"], undo=safepoint.Undo(take_back, **safeguard), **safeguard)
@coloured
def refund(order_id, cents):
    reach("after the intent")
    receipt = provider.send("refund", order_id, deduplicate="idempotent_seconds" in safeguard, cents=cents)
    reach("after the call")
    return receipt


@safepoint.effect(key=["order_id"])
@coloured
def close_order(order_id, order):
    """Writes the whole order back, so it would overwrite anybody else's edit."""
    provider.send("close", order_id)
    provider.edit(order_id, **order | {"status": "refunded"})


def blocking(run, order_id):
    order = load_order(order_id)
    run.checkpoint({"plan": "refund"})
    reach("before the intent")
    receipt = refund(order_id, order["total"])
    reach("after the outcome")
    close_order(order_id, order)
    return receipt


async def awaiting(run, order_id):
    order = await load_order(order_id)
    await run.checkpoint({"plan": "refund"})
    reach("before the intent")
    receipt = await refund(order_id, order["total"])
    reach("after the outcome")
    await close_order(order_id, order)
    return receipt


# Patient enough for a server to restart on a busy machine.
client = safepoint.Client(retry_seconds=180)
support = safepoint.agent(name="support", client=client, **SHOP["policy"])(
    awaiting if SHOP["is_async"] else blocking
)

if __name__ == "__main__":
    try:
        result = support(sys.argv[1], "A1")
        print(json.dumps({"result": asyncio.run(result) if SHOP["is_async"] else result}))
    except safepoint.Halted as halted:
        print(json.dumps({"halted": type(halted).__name__}))
