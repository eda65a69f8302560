"""Safepoint, through the public client and with its defaults."""

import uuid

import safepoint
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
