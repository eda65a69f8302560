"""Temporal, on its development server. That says nothing of its speed, so it is only crashed."""

import asyncio
import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy
from temporalio.worker import Worker

from benchmarks import shop
from benchmarks.servers import free_port
from examples.loopback import call
from tests.support.server import eventually

# After which an activity of a dead worker is given up.
TIMEOUT = timedelta(seconds=8)
_ACTIVITIES = [activity.defn(function) for function in (shop.read_total, shop.plan, shop.refund)]


@contextlib.contextmanager
def server() -> Iterator[str]:
    port = free_port()
    serve = f"temporal server start-dev --headless --ip 127.0.0.1 --port {port} --disable-config-file"
    offline = "--dynamic-config-value frontend.enableServerVersionCheck=false"
    ask = f"temporal operator namespace describe -n default --address 127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home}
        quiet = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(f"{serve} {offline}".split(), **quiet) as process:
            try:
                eventually(lambda: subprocess.run(ask.split(), **quiet).returncode == 0)
                yield f"127.0.0.1:{port}"
            finally:
                process.kill()


@workflow.defn(sandboxed=False)
class RefundOrder:
    @workflow.run
    async def run(self, order_url: str, attempts: int) -> None:
        async def execute(name: str, *arguments: object, attempts: int = 0) -> object:
            return await workflow.execute_activity(
                name,
                args=[order_url, *arguments],
                start_to_close_timeout=TIMEOUT,
                retry_policy=RetryPolicy(maximum_attempts=attempts),
            )

        await execute("refund", await execute("plan", await execute("read_total")), attempts=attempts)


def refunds(address: str, attempts: int, order_urls: list[str]) -> None:
    """`attempts` limits the refund's; 0, the default, is no limit."""
    asyncio.run(_work(address, attempts, order_urls))


async def _work(address: str, attempts: int, order_urls: list[str]) -> None:
    client, queue = await Client.connect(address), order_urls[0]

    async def job(order_url: str) -> None:
        ending = "completed"
        try:
            await client.execute_workflow(
                RefundOrder.run,
                args=[order_url, attempts],
                id=order_url,
                task_queue=queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            )
        except WorkflowFailureError:
            ending = "failed"
        call(f"{order_url}/ending", {"ending": ending})

    async with Worker(
        client,
        task_queue=queue,
        workflows=[RefundOrder],
        activities=_ACTIVITIES,
        activity_executor=ThreadPoolExecutor(100),
        # Or the server would first wait for the dead worker to take each workflow again.
        max_cached_workflows=0,
    ):
        await asyncio.gather(*map(job, order_urls))
