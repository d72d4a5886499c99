"""Runs a flow the way every test should: to the end, and through the verifier and replay."""

import asyncio
import time
from inspect import isawaitable

from sealflow import Flow, load_flow
from sealflow.service.runs.forks import fork
from sealflow.service.testing.verifying import VerifiedRun as Outcome
from sealflow.service.testing.verifying import events_in as events_in
from sealflow.service.testing.verifying import verified as audited

__all__ = ["Outcome", "audited", "events_in", "eventually", "fork_to_end", "run_to_end", "sealed_run"]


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
