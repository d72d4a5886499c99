"""Kills a busy server again and again, and then checks what it did against what its traces say."""

import asyncio
import json
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import aiohttp

from sealflow.tracing import SigningKeys, verify
from tests.support.flows import call, flow, node
from tests.support.processes import SIGNING_SECRET, Server, children_of, is_running
from tests.support.runs import events_in, eventually

APP = Path(__file__).with_name("crash_app.py")


def crash_server(folder, **settings):
    (folder / "effects").touch()
    return Server(folder / "data", APP, EFFECTS_FILE=str(folder / "effects"), **settings)


def effects_in(folder):
    """Each call of a tool, as (run, node, idempotency key, attempt)."""
    return [tuple(line.split()) for line in (folder / "effects").read_text().splitlines()]


def busy_flow(fuse):
    steps = [call(name, "effect", {"seconds": 0.03, "n": "{{input.n}}"}) for name in ("a", "b", "c", "d", "e")]
    nodes = [*steps, node("nap", "wait", duration=150, unit="ms"), node("join", "merge")]
    return flow(nodes, "start>a a>b b>c a>d d>e c>join e>join a>nap nap>join", settings={"fuse": fuse})


EXPECTED = {"c": {"n": 3}, "e": {"n": 3}, "nap": {"waited": True, "duration": 150}}


@dataclass
class Report:
    runs: int = 0
    repeated_attempts: int = 0
    resume_seconds: list = field(default_factory=list)


def check_effects(events, effects):
    """Every call was announced, and none came after its node's result. Returns how many were repeats."""
    attempts = defaultdict(list)
    for _, node_id, key, attempt in effects:
        attempts[node_id, key].append(int(attempt))
    completed = Counter(event["nodeId"] for event in events if event["type"] == "node_complete")
    last = {event["nodeId"]: event["attempts"] for event in events if event["type"] == "node_complete"}
    announced = defaultdict(set)
    for event in events:
        if event["type"] in ("node_start", "node_resume"):
            announced[event["nodeId"]].add(event.get("attempt", 1))
    assert set(completed.values()) == {1}
    assert Counter(node_id for node_id, _ in attempts) == Counter(
        event["nodeId"] for event in events if event["type"] == "node_start" and event["nodeType"] == "tool"
    )
    for (node_id, _), made in attempts.items():
        assert len(set(made)) == len(made), (node_id, made)
        assert max(made) == last[node_id], (node_id, made)
        assert set(made) <= announced[node_id], (node_id, made)
    return sum(len(made) - 1 for made in attempts.values())


async def run_chaos(folder, kills, seed, victims=("worker", "temporal", "both")):
    dice, report, accepted, started = Random(seed), Report(), [], set()
    async with crash_server(folder) as server:
        flows = [await server.api.save(busy_flow(fuse)) for fuse in (True, False)]

        async def keep_starting():
            while True:
                with suppress(aiohttp.ClientError):
                    accepted.append(await server.api.start(dice.choice(flows), {"n": 0}))
                await asyncio.sleep(0.15)

        for kill in range(kills):
            starting = asyncio.create_task(keep_starting())
            await asyncio.sleep(dice.uniform(0.05, 0.8))
            victim = victims[kill % len(victims)]
            started |= {
                *(children := children_of(server.process.pid)),
                *(pid for child in children for pid in children_of(child)),
            }
            if victim != "worker":
                server.kill_temporal()
            if victim != "temporal":
                server.kill()
            starting.cancel()
            killed_at = time.monotonic()
            if victim != "temporal":
                await server.start()
            # Every third time the next kill comes in the middle of the recovery.
            if dice.random() < 0.67:
                await eventually(lambda: _all_ended(server), 120)
                report.resume_seconds.append(time.monotonic() - killed_at)
        await eventually(lambda: _all_ended(server), 120)
        # Also runs whose acceptance was committed, and whose reply the kill swallowed.
        listed = (await server.api.ok("GET", "/api/workflows/executions?limit=1000"))["executions"]
        assert set(accepted) <= {run["id"] for run in listed}
        effects = defaultdict(list)
        for effect in effects_in(folder):
            effects[effect[0]].append(effect)
        for run in listed:
            trace = await server.api.trace(run["id"])
            verify(trace, SigningKeys(SIGNING_SECRET))
            events = events_in(trace)
            assert events[-1].get("output") == EXPECTED, json.dumps(events[-1])
            report.repeated_attempts += check_effects(events, effects.pop(run["id"]))
        assert not effects
        report.runs = len(listed)
        started.update(children_of(server.process.pid))
    await eventually(lambda: not any(map(is_running, started)))
    return report


async def _all_ended(server):
    await asyncio.sleep(0.1)
    runs = (await server.api.ok("GET", "/api/workflows/executions?limit=50"))["executions"]
    return all(run["completed_at"] for run in runs)
