"""Tells the reconciler which overdue runs need no wake, as Temporal already has work for their workflows.

A run counts as overdue for as long as it has work, also while it waits for a slot or runs on another worker. A wake
costs Temporal several commits and a workflow task, and every process would send one. So one tenant's long runs would
fill the queue that all tenants' steps pass through, which makes yet more runs overdue.

A workflow is not busy with an activity that no live process works on. Temporal is told to deliver that one again.
"""

import math
import socket
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from sealflow.store.leases import Lease

_TRUSTED_SECONDS = 60
"""A busy workflow can still lack the wake for another of its branches, so it gets one this often."""
_DELIVERY_SECONDS = 3


def identity_of(worker: str) -> str:
    """The name by which Temporal knows the holder of a lease."""
    return f"{worker}@{socket.gethostname()}"


class BusyWorkflows:
    """A wake is lost when its sender dies. So the end of any lease makes each busy workflow due for one."""

    def __init__(self, client: Client, lease: Lease) -> None:
        self._client, self._lease = client, lease
        self._workers: set[str] = set()
        self._lost_a_worker_at = -math.inf
        self._trusted_since: dict[str, float] = {}
        self._open_here: Counter[str] = Counter()

    @contextmanager
    def working_for(self, workflow_id: str) -> Iterator[None]:
        self._open_here[workflow_id] += 1
        try:
            yield
        finally:
            self._open_here[workflow_id] -= 1
            if not self._open_here[workflow_id]:
                del self._open_here[workflow_id]

    def note_alive(self, workers: Collection[str]) -> bool:
        """Returns whether one has gone."""
        now = time.monotonic()
        if has_lost_one := bool(self._workers.difference(workers)):
            self._lost_a_worker_at = now
        self._workers = set(workers)
        self._trusted_since = {key: at for key, at in self._trusted_since.items() if at > now - 2 * _TRUSTED_SECONDS}
        return has_lost_one

    async def needs_wake(self, workflow_id: str) -> bool:
        is_busy, now = await self._is_busy(workflow_id), time.monotonic()
        cutoff = now - _TRUSTED_SECONDS
        may_have_lost_one = self._trusted_since.get(workflow_id, cutoff) < self._lost_a_worker_at
        if may_have_lost_one or self._trusted_since.setdefault(workflow_id, now) < cutoff:
            self._trusted_since[workflow_id] = now
            return True
        return not is_busy

    async def _is_busy(self, workflow_id: str) -> bool:
        try:
            workflow = await self._client.get_workflow_handle(workflow_id).describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        if workflow.status != WorkflowExecutionStatus.RUNNING:
            return False
        await self._release_abandoned(workflow)
        details = workflow.raw_description
        return bool(details.pending_activities) or details.HasField("pending_workflow_task")

    async def _release_abandoned(self, workflow: WorkflowExecutionDescription) -> None:
        """A mistake here does no harm: an activity that is delivered again finds its nodes at work."""
        for pending in workflow.raw_description.pending_activities:
            if pending.state != PendingActivityState.PENDING_ACTIVITY_STATE_STARTED:
                continue
            worker = pending.last_worker_identity.partition("@")[0]
            if worker == self._lease.worker:
                # Its delivery or its result was lost on the way.
                is_old = time.time() - pending.last_started_time.seconds > _DELIVERY_SECONDS
                is_abandoned = is_old and workflow.id not in self._open_here
            else:
                is_abandoned = worker not in self._workers and worker not in await self._lease.alive()
            if is_abandoned:
                await self._release(workflow, pending.activity_id)

    async def _release(self, workflow: WorkflowExecutionDescription, activity_id: str) -> None:
        handle = self._client.get_async_activity_handle(
            workflow_id=workflow.id, run_id=workflow.run_id, activity_id=activity_id
        )
        try:
            await handle.fail(
                ApplicationError("no worker has this step", type="Abandoned", category=ApplicationErrorCategory.BENIGN)
            )
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
