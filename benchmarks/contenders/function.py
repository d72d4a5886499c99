"""sealflow with default settings, and the work as a `@flow` function."""

import asyncio
import os
from collections import deque
from contextlib import asynccontextmanager

from benchmarks.contenders import Contender
from benchmarks.contenders.sealflow import increment, until_closed
from sealflow import Sealflow, flow, sleep


@flow
async def nodes_of(shape: str, nodes: int, waits_every: int) -> int:
    if shape == "fan-out":
        return sum(await asyncio.gather(*(increment(0) for _ in range(nodes))))
    n = 0
    for _ in range(nodes):
        n = await increment(n)
        if waits_every and n % waits_every == 0:
            await sleep("1ms")
    return n


@asynccontextmanager
async def start(work, folder, variant):
    settings = {"SEALFLOW_DATABASE_URL": os.environ["BENCHMARK_POSTGRES"]} if "PostgreSQL" in variant else {}
    given = {"shape": work.shape, "nodes": work.nodes, "waits_every": 10 if "waits" in variant else 0}
    latest = deque(maxlen=256)
    async with Sealflow(folder, settings=settings) as app:

        async def run():
            ended = await app.run(nodes_of, given)
            latest.append(ended.id)
            return ended.output

        yield Contender(run, until_closed((await app.runtime.worker()).client, latest))
