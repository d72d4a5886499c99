"""Control nodes wired at random. Every run must end, replay, and be the same whether or not its nodes are fused."""

import asyncio
import random
from collections import Counter

import pytest

from tests.support.documents.scripts import boom, js
from tests.support.flows import flow, node

KINDS = {
    "loop": ({"count": 2}, ["item", "item", "done"]),
    "map_reduce": ({"items": [1, 2], "concurrency": 2}, ["item", "done"]),
    "parallel": ({}, [""]),
    "retry_with_backoff": ({"maxRetries": 1, "baseDelayMs": 0}, [""]),
    "condition": ({"condition": "JSON.stringify(input).length % 2"}, ["true", "false"]),
    "merge": ({"mergeStrategy": "array"}, [""]),
    "error_handler": ({}, [""]),
}


def drawing(seed):
    chance = random.Random(seed)
    nodes, edges, handles = [], [], {"start": [""]}
    for name in "abcdefg":
        for source in chance.sample(list(handles), min(len(handles), chance.choice([1, 1, 2]))):
            failing = source != "start" and chance.random() < 0.2
            edges.append(f"{source}>{name}@{'error' if failing else chance.choice(handles[source])}")
        kind = chance.choice([*KINDS, "code", "code", "code", "boom"])
        fallback = {"fallbackNodeId": "spare", "continueOnFailure": chance.random() < 0.5}
        common = chance.choice(
            [{}] * 5 + [{"disabled": True}, {"onError": "continue"}, {"errorRecovery": {"fallback": fallback}}]
        )
        settings, handles[name] = KINDS.get(kind, ({}, [""]))
        make = {"code": js, "boom": boom}.get(kind)
        nodes.append(make(name, **common) if make else node(name, kind, **settings, **common))
    return [*nodes, js("spare", "return 0")], " ".join(edges)


def results(run):
    return Counter((event["type"], event.get("path"), event["nodeId"]) for event in run.events if "attempts" in event)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
async def test_any_drawing_ends_replays_and_does_not_depend_on_fusing(run_flow, seed):
    async def check(seed):
        nodes, edges = drawing(seed)
        fused, apart = [await run_flow(flow(nodes, edges, settings={"fuse": fuse})) for fuse in (True, False)]
        assert fused.status in ("completed", "failed")
        assert not [event for event in fused.events if "stack" in event or event.get("reason") == "worker_lost"], seed
        assert (fused.status, fused.output, results(fused)) == (apart.status, apart.output, results(apart)), seed

    await asyncio.gather(*map(check, range(seed * 10, seed * 10 + 10)))
