"""Tells the reconciler which overdue runs need no wake, as Temporal already has work for their workflows.

A run counts as overdue for as long as it has work, also while it waits for a slot or runs on another worker. A wake
costs Temporal several commits and a workflow task, and every process would send one. So one tenant's long runs would
fill the queue that all tenants' steps pass through, which makes yet more runs overdue.
"""

import math
import time
from collections.abc import Collection

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

_TRUSTED_SECONDS = 60
"""A busy workflow can still lack the wake for another of its branches, so it gets one this often."""


class BusyWorkflows:
    """A wake is lost when its sender dies. So the end of any lease makes each busy workflow due for one."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._workers: set[str] = set()
        self._lost_a_worker_at = -math.inf
        self._trusted_since: dict[str, float] = {}

    def note_alive(self, workers: Collection[str]) -> None:
        now = time.monotonic()
        if self._workers.difference(workers):
            self._lost_a_worker_at = now
        self._workers = set(workers)
        self._trusted_since = {key: at for key, at in self._trusted_since.items() if at > now - 2 * _TRUSTED_SECONDS}

    async def needs_wake(self, workflow_id: str) -> bool:
        now = time.monotonic()
        cutoff = now - _TRUSTED_SECONDS
        may_have_lost_one = self._trusted_since.get(workflow_id, cutoff) < self._lost_a_worker_at
        if may_have_lost_one or self._trusted_since.setdefault(workflow_id, now) < cutoff:
            self._trusted_since[workflow_id] = now
            return True
        return not await self._is_busy(workflow_id)

    async def _is_busy(self, workflow_id: str) -> bool:
        try:
            workflow = await self._client.get_workflow_handle(workflow_id).describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        if workflow.status != WorkflowExecutionStatus.RUNNING:
            return False
        details = workflow.raw_description
        return bool(details.pending_activities) or details.HasField("pending_workflow_task")
