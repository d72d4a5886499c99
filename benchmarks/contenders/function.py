"""sealflow with default settings, and the work as a `@flow` function."""

import asyncio

from benchmarks.contenders.sealflow import in_this_process, increment, over_http
from sealflow import flow, sleep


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


def start(work, folder, variant):
    given = {"shape": work.shape, "nodes": work.nodes, "waits_every": 10 if "waits" in variant else 0}

    async def path_on(_api):
        return "/api/v1/ai/agent/graph/run"

    if "HTTP" in variant:
        return over_http(folder, variant, __name__, path_on, {"flow_type": "nodes_of", "input_data": given})
    return in_this_process(folder, variant, nodes_of, given)
