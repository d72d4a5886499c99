"""Drives runs without a Temporal server, for tests that are about something else.

`Driver` takes the place of the SDK's client, and `drive` that of the workflow. All else is sealflow's own, from the
dispatcher and the activity down to the store.
"""

import asyncio
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import patch

from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.testing import ActivityEnvironment

from sealflow.activities.engine.frontier import StepRequest
from sealflow.workflows.payloads import CONVERTER


async def drive(work, frontier, woken):
    """Works on each step of the newest frontier, and asks for a newer one when woken or at its deadline."""
    working = {}
    async with asyncio.TaskGroup() as tasks:
        while not frontier.outcome:
            for step in frontier.steps.keys() - working.keys():
                working[step] = tasks.create_task(work(step, frontier.seq))
                working[step].add_done_callback(lambda _: woken.set())
            with suppress(TimeoutError):
                async with asyncio.timeout(frontier.wake_at and max(frontier.wake_at - time.time(), 0.01)):
                    await woken.wait()
            woken.clear()
            working = {step: task for step, task in working.items() if not task.done()}
            frontier = await work(None, frontier.seq)
        for task in working.values():
            task.cancel()


class Driver:
    def __init__(self):
        self.workflow_service = SimpleNamespace(describe_namespace=self._connect)
        self._workflows = {}
        self._stopped = asyncio.Event()

    @contextmanager
    def in_place_of_temporal(self):
        """A sealflow that starts within this block uses the driver for as long as it lives."""
        with (
            patch("sealflow.service.temporal.polling.Client.connect", self._connect),
            patch("sealflow.service.temporal.polling.Worker", self._worker),
        ):
            yield

    async def _connect(self, *_arguments, **_options):
        return self

    def _worker(self, _client, *, activities, **_options):
        (self._activity,) = activities
        return SimpleNamespace(run=self._stopped.wait, shutdown=self._shutdown)

    async def _shutdown(self):
        self._stopped.set()
        tasks = [workflow.task for workflow in self._workflows.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def start_workflow(self, name, start, *, id, **_options):
        if self.get_workflow_handle(id).is_open:
            raise WorkflowAlreadyStartedError(id, name)
        environment = ActivityEnvironment()
        environment.payload_converter = CONVERTER.payload_converter

        async def work(step, seq):
            request = CONVERTER.payload_converter.to_payload(StepRequest(start.tenant, start.run_id, seq, step))
            while True:
                with suppress(ApplicationError):
                    return await environment.run(self._activity, [RawValue(request)])
                await asyncio.sleep(0.1)

        woken = asyncio.Event()
        if start.ask:
            woken.set()
        self._workflows[id] = _Workflow(asyncio.create_task(drive(work, start.frontier, woken)), woken)

    def get_workflow_handle(self, id):
        return self._workflows.get(id, _Workflow())


@dataclass
class _Workflow:
    task: asyncio.Task | None = None
    woken: asyncio.Event | None = None

    @property
    def is_open(self):
        return self.task is not None and not self.task.done()

    async def signal(self, _name):
        if not self.is_open:
            raise RPCError("no such workflow", RPCStatusCode.NOT_FOUND, b"")
        self.woken.set()

    async def describe(self):
        raise RPCError("the driver keeps no history", RPCStatusCode.NOT_FOUND, b"")
