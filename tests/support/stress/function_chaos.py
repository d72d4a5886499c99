"""Kills a server that runs a flow in Python, and checks that no finished call was made again."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from random import Random

import aiohttp

from sealflow.tracing import SigningKeys, verify
from tests.support.processes import SIGNING_SECRET, Server
from tests.support.runs import events_in, eventually
from tests.support.stress.chaos import effects_in

APP = Path(__file__).with_name("function_app.py")
EXPECTED = ["a0", "a1", "a2", "approved", "b0", "b1", "b2"]


def tool_call_in(event):
    """The name in the effects file of the call that an event records, if it records one."""
    return event["metadata"]["arguments"]["name"] if event["type"] == "tool.execution" else None


def check_calls(events, effects, call_in=tool_call_in):
    """Each call has one key and one result, and was last made by the attempt that recorded it. Returns the repeats."""
    made, announced, recorded = defaultdict(list), defaultdict(list), {}
    for _, name, key, attempt in effects:
        made[name].append((key, int(attempt)))
    for event in events:
        if event["type"] == "call_start":
            announced[event.get("path"), event["unit"]].append(event["attempt"])
        elif name := call_in(event):
            assert name not in recorded, name
            recorded[name] = announced[event.get("path"), event["unit"]]
    assert made.keys() == recorded.keys()
    for name, calls in made.items():
        keys, attempts = zip(*calls, strict=True)
        assert len(set(keys)) == 1 and len(attempts) <= len(recorded[name]), (name, calls)
        assert set(attempts) <= set(recorded[name]) and max(attempts) == recorded[name][-1], (name, calls)
    return sum(len(calls) - 1 for calls in made.values())


async def kill_functions(
    folder, kills, seed, app=APP, name="survivor", expected=EXPECTED, call_in=tool_call_in, check=check_calls
):
    """Returns how many runs there were, and how many calls were in flight at a kill."""
    dice, run_ids = Random(seed), []
    (folder / "effects").touch()
    async with Server(folder / "data", app, EFFECTS_FILE=str(folder / "effects")) as server:
        api = server.api

        async def start(run_id):
            await api.ok("POST", "/api/v1/ai/agent/graph/run?async=true", {"flow_type": name, "executionId": run_id})

        async def has_ended(run_id):
            run = await api.execution(run_id)
            for request in run["waiting_for"]:
                if request["kind"] == "approval":
                    await api.send("POST", f"/api/workflows/approvals/{request['id']}/approve")
                else:
                    path = f"/api/workflows/executions/{run_id}/data-requests/{request['id']}"
                    await api.send("POST", path, {"values": {"answer": request["title"]}})
            return run["status"] in ("completed", "failed")

        async def keep_busy():
            with suppress(aiohttp.ClientError):
                while True:
                    run_ids.append(f"run-{len(run_ids)}")
                    for run_id in run_ids[-6:]:
                        await start(run_id)
                        await has_ended(run_id)
                    await asyncio.sleep(0.1)

        for _ in range(kills):
            busy, before = asyncio.create_task(keep_busy()), len(effects_in(folder))
            wanted = before + dice.randint(1, 25)
            await eventually(lambda wanted=wanted: len(effects_in(folder)) >= wanted)
            server.kill()
            await busy
            await server.start()

        repeats = 0
        for run_id in run_ids:
            await start(run_id)
            await eventually(lambda run_id=run_id: has_ended(run_id), 120)
        effects = defaultdict(list)
        for effect in effects_in(folder):
            effects[effect[0]].append(effect)
        for run_id in run_ids:
            verify(trace := await api.trace(run_id), SigningKeys(SIGNING_SECRET))
            events = events_in(trace)
            assert events[-1].get("output") == expected, events[-1]
            repeats += check(events, effects[run_id], call_in)
    return len(run_ids), repeats
