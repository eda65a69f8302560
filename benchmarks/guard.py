"""What `safepoint guard` adds to a read and to a write of the official filesystem server."""

import asyncio
import contextlib
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import mcp

import safepoint
from benchmarks import stage
from benchmarks.report import ratios, spread, table, target
from tests.support.mcp_servers import official
from tests.support.server import SAFEPOINT, Server

Work = Callable[[str], Awaitable[object]]


@safepoint.effect(key=["number"])
def plain_effect(number: int, text: str) -> None:
    pass


async def measure(server: Server, folder: Path, rounds: int, calls: int) -> dict[str, list[float]]:
    """Each round's median, in milliseconds."""
    token, files = server.token(agent="guarded"), official("filesystem", folder)
    env = {"SAFEPOINT_URL": server.url, "SAFEPOINT_TOKEN": token, "XDG_STATE_HOME": str(folder / "state")}
    (folder / "read.txt").write_text(stage.texts(1)[0])
    numbers = iter(range(rounds * calls))

    def read(host: mcp.Client) -> Work:
        return lambda text: host.call_tool("read_text_file", {"path": str(folder / "read.txt")})

    def write(host: mcp.Client) -> Work:
        return lambda text: host.call_tool("write_file", {"path": str(folder / "new.txt"), "content": text})

    async def effect(text: str) -> None:
        plain_effect(next(numbers), text)

    async with contextlib.AsyncExitStack() as stack:
        direct, guarded = [
            await stack.enter_async_context(
                mcp.Client(mcp.StdioServerParameters(command=command[0], args=command[1:], env=env))
            )
            for command in (files, [*SAFEPOINT, "guard", "--", *files])
        ]
        stack.enter_context(stack.enter_context(safepoint.Client(server.url, token)).run("plain"))
        works = {
            "Direct read": read(direct),
            "Guarded read": read(guarded),
            "Direct write": write(direct),
            "Guarded write": write(guarded),
            "Plain guarded effect": effect,
        }
        medians: dict[str, list[float]] = {name: [] for name in works}
        for name in stage.alternating(list(works), rounds):
            medians[name].append(statistics.median([await _ms(works[name], t) for t in stage.texts(calls)]))
    return {name: figures[1:] for name, figures in medians.items()}


async def _ms(work: Work, text: str) -> float:
    began = time.perf_counter()
    result = await work(text)
    took = time.perf_counter() - began
    assert not getattr(result, "is_error", False), result
    return took * 1000


def main(quick: bool = False) -> None:
    with stage.server() as server, tempfile.TemporaryDirectory() as folder:
        ms = asyncio.run(measure(server, Path(folder), *((3, 5) if quick else (15, 60))))
    table(["1 KB call", "Median, ms"], ([name, spread(rounds)] for name, rounds in ms.items()))
    added = [write - read for write, read in zip(ms["Guarded write"], ms["Guarded read"], strict=True)]
    judged = [
        ("A guarded read, over a direct one", ratios(ms["Guarded read"], ms["Direct read"]), 2.5),
        (
            "What a guarded write adds to a guarded read, over an effect",
            ratios(added, ms["Plain guarded effect"]),
            2,
        ),
    ]
    rows = (
        [name, spread(each), target(f"at most {most}", statistics.median(each) <= most)]
        for name, each, most in judged
    )
    table(["The guard", "Ratio", "Target"], rows)
