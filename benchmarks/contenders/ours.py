"""Safepoint, through the public client and with its defaults."""

import uuid

import safepoint
from benchmarks import shop
from benchmarks.stage import timed

_client: safepoint.Client


def connect(url: str, token: str) -> None:
    global _client
    _client = safepoint.Client(url, token)


@safepoint.effect(key=["number"])
def send(number: int, text: str) -> str:
    return "sent"


@safepoint.premise(resource="order:{order_id}")
def load_order(order_id: str) -> dict[str, int]:
    return {"total": 4000}


@safepoint.effect(key=["number"], resource="order:{order_id}")
def send_about(order_id: str, number: int, text: str) -> str:
    return "sent"


def steps(texts: list[str]) -> list[float]:
    with _client.run(uuid.uuid4()) as run:
        return timed(lambda number, text: run.step(number, lambda: text), texts)


def checkpoints(texts: list[str]) -> list[float]:
    with _client.run(uuid.uuid4()) as run:
        return timed(lambda _, text: run.checkpoint({"text": text}), texts)


def effects(texts: list[str]) -> list[float]:
    with _client.run(uuid.uuid4()):
        return timed(send, texts)


def effects_on_a_premise(texts: list[str]) -> list[float]:
    with _client.run(uuid.uuid4()) as run:
        load_order(run.key)
        return timed(lambda number, text: send_about(run.key, number, text), texts)


def runs(texts: list[str]) -> list[float]:
    def start_and_complete(number: int, text: str) -> None:
        with _client.run(uuid.uuid4()) as run:
            run.result = text

    return timed(start_and_complete, texts)


def _find_refund(effect: safepoint.Effect) -> safepoint.Applied | safepoint.Absent:
    return safepoint.Applied(None) if shop.is_refunded(effect.request["order_url"]) else safepoint.Absent()


def refunds(url: str, token: str, look_up: bool, order_urls: list[str]) -> None:
    connect(url, token)
    read_total = safepoint.premise(shop.read_total)
    verify = _find_refund if look_up else None
    refund = safepoint.effect(key=["order_url"], verify=verify, settle_seconds=2)(shop.refund)

    def job(order_url: str) -> str:
        try:
            with _client.run(order_url, lease_seconds=5) as run:
                total = read_total(order_url)
                refund(order_url, run.step("plan", lambda: shop.plan(order_url, total)))
        except safepoint.Held:
            return "held for a person"
        return "completed"

    shop.work_on(order_urls, job)
