"""Moves runs without a Temporal server, for tests.

`Driver` takes the place of the SDK's client and worker, and `drive` that of the workflow. All else is sealflow's own,
from the dispatcher and the activity down to the store.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.testing import ActivityEnvironment

from sealflow.activities.engine.engine import Engine
from sealflow.activities.engine.frontier import Frontier, StepRequest
from sealflow.activities.engine.temporal_activity import step_activity
from sealflow.tracing.clock import now
from sealflow.workflows.payloads import CONVERTER
from sealflow.workflows.run_workflow import Start

Work = Callable[[str | None, int], Coroutine[Any, Any, Frontier]]


async def drive(work: Work, frontier: Frontier, woken: asyncio.Event) -> None:
    """Works on each step of the newest frontier, and asks for a newer one when woken or at its deadline."""
    working: dict[str, asyncio.Task[Frontier]] = {}
    async with asyncio.TaskGroup() as tasks:
        while not frontier.outcome:
            for step in frontier.steps:
                if step not in working:
                    working[step] = tasks.create_task(work(step, frontier.seq))
                    working[step].add_done_callback(lambda _: woken.set())
            with suppress(TimeoutError):
                async with asyncio.timeout(frontier.wake_at and max(frontier.wake_at - now(), 0.01)):
                    await woken.wait()
            woken.clear()
            working = {step: task for step, task in working.items() if not task.done()}
            frontier = await work(None, frontier.seq)
        for task in working.values():
            task.cancel()


@dataclass
class _Workflow:
    task: asyncio.Task[None] | None = None
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_open(self) -> bool:
        return self.task is not None and not self.task.done()

    async def signal(self, _name: str) -> None:
        if not self.is_open:
            raise RPCError("no such workflow", RPCStatusCode.NOT_FOUND, b"")
        self.woken.set()

    async def describe(self) -> NoReturn:
        raise RPCError("the driver keeps no history", RPCStatusCode.NOT_FOUND, b"")


class Driver:
    def __init__(self) -> None:
        self._workflows: dict[str, _Workflow] = {}

    @asynccontextmanager
    async def working(self, engine: Engine) -> AsyncIterator[None]:
        self._activity = step_activity(engine.work)
        try:
            yield
        finally:
            tasks = [workflow.task for workflow in self._workflows.values() if workflow.task]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def start_workflow(self, name: str, start: Start, *, id: str, **_options: object) -> None:
        if self.get_workflow_handle(id).is_open:
            raise WorkflowAlreadyStartedError(id, name)
        environment = ActivityEnvironment()
        environment.payload_converter = CONVERTER.payload_converter

        async def work(step: str | None, seq: int) -> Frontier:
            request = CONVERTER.payload_converter.to_payload(StepRequest(start.tenant, start.run_id, seq, step))
            while True:
                with suppress(ApplicationError):
                    return await environment.run(self._activity, [RawValue(request)])
                await asyncio.sleep(0.1)

        workflow = self._workflows[id] = _Workflow()
        if start.ask:
            workflow.woken.set()
        workflow.task = asyncio.create_task(drive(work, start.frontier, workflow.woken))

    def get_workflow_handle(self, id: str) -> _Workflow:
        return self._workflows.get(id, _Workflow())

    async def list_workflows(self, _query: str, **_options: object) -> AsyncIterator[Any]:
        """Nobody can terminate a workflow here, so there are none to list."""
        nothing: tuple[Any, ...] = ()
        for workflow in nothing:
            yield workflow
