"""The one Temporal workflow. It starts an activity for each step of the newest frontier, and a timer for its deadline.

The workflow holds no graph logic, so a change to the scheduler cannot break the replay of a history. Open histories do
replay against this file: it must go on issuing the same commands in the same order.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ApplicationError

from sealflow.activities.engine.frontier import LOCAL_SECONDS, Frontier, StepRequest
from sealflow.flows.model import FUSED

WAKE_SIGNAL = "wake"
SEQ_MEMO = "seq"
TASK_TIMEOUT = timedelta(seconds=3)
"""How long a dead worker delays a run that is in a local activity. No timeout here repeats any work."""
_HEARTBEAT_TIMEOUT = timedelta(seconds=60)
"""Only a last resort, as Temporal Cloud bills each heartbeat: the reconciler releases a dead worker's activities."""
_FOR_EVER = timedelta(days=3650)
_RETRY = RetryPolicy(initial_interval=timedelta(milliseconds=100), maximum_interval=timedelta(seconds=2))


@dataclass(frozen=True)
class Start:
    """The workflow's input."""

    tenant: str
    run_id: str
    frontier: Frontier
    ask: bool = False
    """Whether `frontier` may be out of date, so that the workflow must first read it from the journal."""


@workflow.defn(dynamic=True, sandboxed=False)
class RunWorkflow:
    """Drives one run. The workflow is dynamic, so that its type in Temporal can be the flow's name."""

    def __init__(self) -> None:
        self._woken = False
        self._changed = False
        self._open: dict[str, asyncio.Task[None]] = {}

    @workflow.signal(name=WAKE_SIGNAL)
    def wake(self) -> None:
        """Ask for the frontier again. The signal has no payload, so its sender cannot change the run."""
        self._woken = True

    @workflow.run
    async def run(self, arguments: Sequence[RawValue]) -> str:
        self._start = workflow.payload_converter().from_payload(arguments[0].payload, Start)
        self._frontier: Frontier = self._start.frontier
        self._woken |= self._start.ask
        handed_over = False
        while not self._frontier.outcome:
            self._changed = False
            if workflow.info().is_continue_as_new_suggested():
                # Nodes outlive their activities, and the next workflow's activities attach to them.
                workflow.continue_as_new(Start(self._start.tenant, self._start.run_id, self._frontier, ask=True))
            if self._woken:
                self._woken = False
                await self._locally("frontier", None)
            elif list(self._frontier.steps) == [FUSED] and not self._open and not handed_over:
                # Most runs end within this one local activity, which costs the server nothing.
                await self._locally(self._frontier.steps[FUSED], FUSED)
                handed_over = FUSED in self._frontier.steps
            else:
                handed_over = False
                await self._supervise()
        if self._frontier.outcome == "failed":
            raise ApplicationError("the run failed: its trace says why", non_retryable=True)
        return self._frontier.outcome

    def _request(self, step: str | None, local_seconds: float | None = None) -> StepRequest:
        return StepRequest(self._start.tenant, self._start.run_id, self._frontier.seq, step, local_seconds)

    def _learn(self, frontier: Frontier) -> None:
        if frontier.seq >= self._frontier.seq or frontier.outcome:
            self._frontier = frontier

    async def _locally(self, name: str, step: str | None) -> None:
        frontier = await workflow.execute_local_activity(
            name,
            self._request(step, LOCAL_SECONDS),
            result_type=Frontier,
            start_to_close_timeout=timedelta(minutes=10),
            retry_policy=_RETRY,
        )
        self._learn(frontier)

    async def _supervise(self) -> None:
        for step, name in self._frontier.steps.items():
            if step not in self._open:
                self._open[step] = asyncio.create_task(self._step(step, name, self._frontier.queues.get(step)))
        if not self._open:
            # A workflow that replaces this one reads the memo, and so still detects a journal that was rolled back.
            workflow.upsert_memo({SEQ_MEMO: self._frontier.seq})
        wake_at = self._frontier.wake_at
        delay = None if wake_at is None else max(wake_at - workflow.time(), 0.01)
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._changed or self._woken, timeout=delay)
        self._woken |= not self._changed

    async def _step(self, step: str, name: str, queue: str | None) -> None:
        try:
            frontier = await workflow.execute_activity(
                name,
                self._request(step),
                task_queue=queue,
                result_type=Frontier,
                start_to_close_timeout=_FOR_EVER,
                heartbeat_timeout=_HEARTBEAT_TIMEOUT,
                retry_policy=_RETRY,
            )
            self._learn(frontier)
        finally:
            del self._open[step]
            self._changed = True
