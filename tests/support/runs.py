"""Runs a flow the way every test should: to the end, and through the verifier and replay."""

import asyncio
import json
import time
from dataclasses import dataclass
from functools import cached_property
from inspect import isawaitable
from typing import Any

from sealflow import Flow, load_flow
from sealflow.replay.replaying import replay
from sealflow.service.runs.forks import fork
from sealflow.tracing import verify


def events_in(trace):
    return [json.loads(line) for line in trace.split(b"\n") if b"\t" in line]


@dataclass
class Outcome:
    id: str
    status: str
    output: Any
    error: str | None
    trace: bytes

    @cached_property
    def events(self):
        return events_in(self.trace)

    def of(self, kind, node_id=None):
        return [event for event in self.events if event["type"] == kind and node_id in (None, event.get("nodeId"))]

    def output_of(self, node_id):
        return self.of("node_complete", node_id)[-1]["output"]


async def audited(app, run):
    """What `app.run`, `app.wait` or `app.get` returned, with its trace verified and replayed."""
    trace = await app.trace(run.id)
    ended = run.status in ("completed", "failed", "cancelled")
    services = app.runtime.services
    await replay(trace, verify(trace, services.keys, allow_open=not ended), services.resources, services.limits)
    return Outcome(run.id, run.status, run.output, run.error, trace)


async def sealed_run(app, run_id):
    """Waits for the seal, which `app.wait` does not while a decision is still on its way."""
    async for _ in app.events(run_id):
        pass
    return await audited(app, await app.get(run_id))


async def run_to_end(app, flow, run_input=None, **options):
    return await audited(app, await app.run(flow if isinstance(flow, Flow) else load_flow(flow), run_input, **options))


async def fork_to_end(app, parent, node_id, document=None, **options):
    record = await app.runtime.services.runs.get("default", parent.id)
    run = await fork(app.runtime, app.caller, record, node_id, flow=document and load_flow(document), **options)
    return await audited(app, await app.wait(run.id))


async def eventually(probe, seconds=60):
    """The first truthy result of `probe`, which may be async. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while True:
        result = probe()
        if result := (await result if isawaitable(result) else result):
            return result
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.02)
