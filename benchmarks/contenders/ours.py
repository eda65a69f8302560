"""Safepoint, through the public client and with its defaults."""

import asyncio
import itertools
import time
import uuid
from collections.abc import Awaitable, Callable

import safepoint
from benchmarks import shop
from benchmarks.stage import gaps_ms, timed
from safepoint._http.transport import Transport

_client: safepoint.Client


def connect(url: str, token: str) -> None:
    global _client
    _client = safepoint.Client(url, token)


def connect_in_turn(urls: list[str], token: str) -> None:
    global _client
    _client = in_turn(urls, token)


def in_turn(urls: list[str], token: str) -> safepoint.Client:
    """Each request goes to the next node, as behind a balancer, but with no balancer's own time."""
    client, nodes = safepoint.Client(urls[0], token), itertools.cycle([Transport(url, token) for url in urls])
    client._api.transport.exchange = lambda *request: next(nodes).exchange(*request)
    return client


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
    def whole_run(_: int, text: str) -> None:
        with _client.run(uuid.uuid4()) as run:
            load_order(run.key)
            run.step("plan", lambda: text)
            send(1, text)
            send(2, text)

    return timed(whole_run, texts)


@safepoint.effect(key=["number"])
async def asend(number: int, text: str) -> str:
    return "sent"


@safepoint.premise(resource="order:{order_id}")
async def aload_order(order_id: str) -> dict[str, int]:
    return {"total": 4000}


async def _astep(run: safepoint.AsyncRun, key: int, text: str) -> None:
    async def work() -> str:
        return text

    await run.step(key, work)


async def _atimed(write: Callable[[int, str], Awaitable[object]], texts: list[str]) -> list[float]:
    moments = [time.perf_counter()]
    for number, text in enumerate(texts):
        await write(number, text)
        moments.append(time.perf_counter())
    return gaps_ms(moments)


def async_steps(texts: list[str]) -> list[float]:
    async def in_a_run() -> list[float]:
        async with _client.run(uuid.uuid4()) as run:
            return await _atimed(lambda number, text: _astep(run, number, text), texts)

    return asyncio.run(in_a_run())


def async_effects(texts: list[str]) -> list[float]:
    async def in_a_run() -> list[float]:
        async with _client.run(uuid.uuid4()):
            return await _atimed(asend, texts)

    return asyncio.run(in_a_run())


def async_runs(texts: list[str]) -> list[float]:
    async def whole_run(_: int, text: str) -> None:
        async with _client.run(uuid.uuid4()) as run:
            await aload_order(run.key)
            await _astep(run, 0, text)
            await asend(1, text)
            await asend(2, text)

    return asyncio.run(_atimed(whole_run, texts))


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
