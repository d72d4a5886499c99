"""Whether the cost of a unit of work stays level when there is ten times as much of it."""

import asyncio
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import uvloop

from benchmarks.production import STORE_COPIES
from sealflow import NodeContext, Routed, Sealflow, Settings, load_flow, tool
from sealflow import node as node_type
from tests.support.flows import call, chain, flow, node


@tool
async def count_up(n: int) -> int:
    return n + 1


@tool
async def fill(mebibytes: int) -> str:
    return "0123456789abcdef" * (mebibytes * 2**16)


@tool
async def size_of(text: str) -> int:
    return len(text)


class Until(Settings):
    limit: int


@node_type("until", kind="pure", forwards=True, branches=lambda settings, wires: [wire.handle for wire in wires])
async def until(settings: Until, context: NodeContext):
    return Routed(None, "again" if context.input < settings.limit else "done")


async def cycle(app, steps):
    nodes = [call("up", "count_up"), node("check", "until", limit=steps // 2), node("out", "text")]
    run = await app.run(load_flow(flow(nodes, "start>up up>check check>up@again check>out@done")), {"n": 0})
    assert run.output == steps // 2


async def long_chain(app, nodes):
    run = await app.run(load_flow(chain(*(call(f"n{index}", "count_up") for index in range(nodes - 1)))), {"n": 0})
    assert run.output == nodes - 1


async def payload(app, mebibytes):
    document = load_flow(chain(call("make", "fill"), call("read", "size_of")))
    for _ in range(10):
        assert (await app.run(document, {"mebibytes": mebibytes})).output == mebibytes * 2**20


async def items(app, count):
    nodes = [node("each", "loop", iterateOver="input.items"), call("up", "count_up")]
    run = await app.run(load_flow(flow(nodes, "start>each each>up@item")), {"items": [0] * count})
    assert run.status == "completed"


async def short_runs(app, count):
    document = load_flow(chain(*(call(f"n{index}", "count_up") for index in range(10))))
    assert {run.output for run in await asyncio.gather(*(app.run(document, {"n": 0}) for _ in range(count)))} == {10}


async def park(app, count):
    document = load_flow(chain(node("gate", "human_approval")))
    for _ in range(count // 100):
        await asyncio.gather(*(app.run(document) for _ in range(100)))


async def store(app, count):
    await app.runtime.services.database.execute(STORE_COPIES, (count,))


CASES = {
    "Steps of a cycle": (cycle, 5_000, None),
    "Nodes in a chain": (long_chain, 1_000, None),
    "Items in a loop": (items, 2_000, None),
    "MiB passed between two nodes, ten times over": (payload, 1, None),
    "Runs started at once": (short_runs, 200, None),
    "Runs that wait, while 500 more are run": (short_runs, 500, park),
    "Runs stored, while 500 more are run": (short_runs, 100_000, store),
}
"""The work, the smaller size, and what is made that large beforehand, if it is not the work."""


def in_a_fresh_process(work, size, prepare):
    async def timed():
        with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=".") as folder:
            async with Sealflow(folder) as app:
                await cycle(app, 10)
                if prepare:
                    await prepare(app, size)
                before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
                await work(app, 500 if prepare else size)
                return time.perf_counter() - began, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024

    return uvloop.run(timed())


if __name__ == "__main__":
    print("| Work | Small | Ten times as much | Cost per unit |\n|---|---|---|---|")
    for name, (work, size, prepare) in CASES.items():
        found = []
        for amount in (size, size * 10):
            with ProcessPoolExecutor(1) as pool:
                found.append((amount, *pool.submit(in_a_fresh_process, work, amount, prepare).result()))
        cells = [f"{amount:,}: {seconds:.2f} s, +{grown:.0f} MB" for amount, seconds, grown in found]
        print(f"| {name} | {cells[0]} | {cells[1]} | {found[1][1] / found[0][1] / (1 if prepare else 10):.2f}x |")
        sys.stdout.flush()
