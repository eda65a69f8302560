"""What a run pays for having many premises: to declare one more, to send an effect, and to resume."""

import contextlib
import statistics
import time
import uuid
from collections import defaultdict

import safepoint
from benchmarks import stage
from benchmarks.contenders.ours import in_turn
from benchmarks.limits import two_nodes
from benchmarks.report import ratios, spread, table, target

DECLARE, EFFECT, CLAIM = "Declaring the last premises", "An effect", "A claim, until the code runs"
CHANGING = "An effect that changes a premise"
AT_MOST = {CLAIM: 12, EFFECT: 2}
TIMED = 20


class Interrupted(Exception):
    pass


@safepoint.premise
def read_price(order_id: int, shop: str) -> dict[str, int]:
    return {"total": 4000}


@safepoint.premise(resource="order:{shop}:{order_id}")
def read_order(order_id: int, shop: str) -> dict[str, int]:
    return {"total": 4000}


@safepoint.effect(key=["number"])
def notify(number: int, text: str) -> str:
    return "sent"


@safepoint.effect(key=["order_id"], resource="order:{shop}:{order_id}", changes=["total"])
def discount(order_id: int, shop: str) -> str:
    return "sent"


def one_run(client: safepoint.Client, count: int, *, on_resources: bool) -> dict[str, float]:
    key, read = uuid.uuid4().hex, read_order if on_resources else read_price
    texts = stage.texts(TIMED)
    # So that every premise is still fresh at the last effect, however slow the machine.
    with contextlib.suppress(Interrupted), client.run(key, fresh_seconds=3600):
        times = {DECLARE: stage.timed(read, [key] * count)[-TIMED:]}
        times[EFFECT] = stage.timed(notify, texts)
        if on_resources:
            times[CHANGING] = stage.timed(discount, [key] * TIMED)
        raise Interrupted
    began = time.perf_counter()
    with client.run(key):
        times[CLAIM] = [(time.perf_counter() - began) * 1000]
        for number, text in enumerate(texts):
            notify(number, text)
        for number in range(TIMED if on_resources else 0):
            discount(number, key)
    return {name: statistics.median(each) for name, each in times.items()}


def main(quick: bool = False) -> None:
    rounds, few, many = (1, 20, 40) if quick else (5, 100, 1000)
    with two_nodes() as (server, other_url):
        token = server.token(agent="benchmark")
        for title, urls, on_resources in (
            ("One node, no resources", [server.url], False),
            ("One node, a resource for each", [server.url], True),
            ("Two nodes, a resource for each", [server.url, other_url], True),
        ):
            figures: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
            with in_turn(urls, token) as client:
                # Opens connections and prepares statements.
                one_run(client, few, on_resources=on_resources)
                for count in stage.alternating([few, many], rounds):
                    for name, median in one_run(client, count, on_resources=on_resources).items():
                        figures[name][count].append(median)
            table(
                [title, f"With {few:,}, ms", f"With {many:,}, ms", "Ratio", "Target"],
                (_row(name, each[few], each[many]) for name, each in figures.items()),
            )


def _row(name: str, few: list[float], many: list[float]) -> list[str]:
    over, most = ratios(many, few), AT_MOST.get(name)
    verdict = target(f"at most {most}", statistics.median(over) <= most) if most else ""
    return [name, spread(few, 1), spread(many, 1), spread(over), verdict]
