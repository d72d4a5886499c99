"""A Temporal server in miniature. It runs the real workflow, and is the client of every dispatcher."""

import asyncio
from types import SimpleNamespace

from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from sealflow.workflows.run_workflow import RunWorkflow

_HEARTBEAT_SECONDS = 3


class Temporal:
    def __init__(self, world):
        self._world = world
        self.loop = world.new_loop()
        self.task = self._workflow = None
        self._memo = {}
        self._conditions = {}

    # As the SDK's client

    async def start_workflow(self, name, start, *, id, id_conflict_policy, **_options):
        await asyncio.sleep(self._world.latency())
        if self.task and not self.task.done():
            if id_conflict_policy != WorkflowIDConflictPolicy.TERMINATE_EXISTING:
                raise WorkflowAlreadyStartedError(id, name)
            for task in (self.task, *self._workflow._open.values()):
                task.cancel()
        if not self._world.happens("lost wake"):
            self._workflow = RunWorkflow()
            self.task = self.loop.create_task(self._workflow.run([SimpleNamespace(payload=start)]))

    def get_workflow_handle(self, _id):
        return self

    async def signal(self, _name):
        await self.describe()
        if self.task.done():
            raise RPCError("it has ended", RPCStatusCode.NOT_FOUND, b"")
        if not self._world.happens("lost wake"):
            self.loop.call_soon(self._workflow.wake)

    async def describe(self):
        await asyncio.sleep(self._world.latency())
        if self.task is None:
            raise RPCError("no such workflow", RPCStatusCode.NOT_FOUND, b"")
        return SimpleNamespace(status=None, memo_value=self._memo_value)

    async def _memo_value(self, name, default):
        return self._memo.get(name, default)

    # As the module `temporalio.workflow`

    def payload_converter(self):
        return SimpleNamespace(from_payload=lambda payload, _type: payload)

    def info(self):
        return SimpleNamespace(is_continue_as_new_suggested=lambda: False)

    def time(self):
        return self._world.clock.time()

    def upsert_memo(self, memo):
        self._memo |= memo

    async def wait_condition(self, holds, timeout):
        met = self.loop.create_future()
        self._conditions[met] = holds
        try:
            async with asyncio.timeout(timeout):
                await met
        finally:
            del self._conditions[met]

    def check_conditions(self):
        for met, holds in self._conditions.items():
            if not met.done() and holds():
                met.set_result(None)

    async def execute_activity(self, _name, request, **_options):
        """On any process, again and again. One that stops answering is given up, though it may still be working."""
        while True:
            await asyncio.sleep(self._world.latency())
            if attempt := await self._attempt(request):
                if (error := attempt.exception()) is None:
                    await asyncio.sleep(self._world.latency())
                    return attempt.result()
                self._world.note_error(error)
            await asyncio.sleep(0.1)

    execute_local_activity = execute_activity

    async def _attempt(self, request):
        world = self._world
        process, beats = await world.some_process(), [world.clock.now]
        task = process.loop.create_task(process.engine.work(request, lambda: beats.append(world.clock.now)))
        try:
            while not await world.wait_for(task, _HEARTBEAT_SECONDS):
                is_local = request.local_seconds is not None
                if not (process.is_running if is_local else beats[-1] > world.clock.now - _HEARTBEAT_SECONDS):
                    return None
            return task
        finally:
            task.cancel()
