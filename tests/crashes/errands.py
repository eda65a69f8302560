"""Small agents for a real worker. ERRANDS, in the environment, keeps one test's runs from another's."""

import os
import sys

import safepoint
from tests.client.provider import Provider

provider = Provider(os.environ["PROVIDER"])


def say(text):
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()


@safepoint.premise(watch=["total"])
def load_order(order_id):
    return provider.order(order_id)


@safepoint.effect(key=["what"])
def ship(what):
    return provider.send("ship", what)


@safepoint.agent(name=os.environ["ERRANDS"])
def errand(run, plan):
    match plan:
        case "wait":
            load_order(run.key)
            return ship(run.wait_for("paid"))
        case "ask":
            return run.ask("sure", "Sure?")
        case "fail":
            run.checkpoint(run.epoch)
            raise ValueError("It went wrong.")
        case "block":
            say(run.key)
            sys.stdin.readline()
    return ship(run.key)


def enqueue(ready):
    say(f"{ready.key} {ready.id} {ready.job_name}")


if __name__ == "__main__":
    with safepoint.exit_on_halt():
        errand(*sys.argv[1:])
