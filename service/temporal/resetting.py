"""Replaces Temporal's workflows with ones that know nothing of their runs yet."""

from collections.abc import Sequence

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from sealflow.activities.engine.frontier import Frontier, temporal_name
from sealflow.flows.errors import Unavailable
from sealflow.service.temporal.dispatcher import workflow_id
from sealflow.settings.config import Config
from sealflow.store.runs.records import RunRecord
from sealflow.workflows.run_workflow import SEQ_MEMO, TASK_TIMEOUT, Start


async def reset_workflows(client: Client, config: Config, open_runs: Sequence[RunRecord]) -> None:
    """Replace the workflows of these runs, and Temporal's idle workflows, whose run ids may be used again.

    Each new workflow reads its frontier from the journal, and ends if there is no journal. So a live run is not harmed.
    """
    queue = config.temporal_queue()
    wanted = {workflow_id(run): (temporal_name(run.flow_name), run.queue) for run in open_runs}
    try:
        async for running in client.list_workflows("ExecutionStatus = 'Running'"):
            if running.task_queue == queue and await running.memo_value(SEQ_MEMO, None) is not None:
                wanted.setdefault(running.id, (running.workflow_type, queue))
        for identity, (name, task_queue) in wanted.items():
            tenant, _, run_id = identity.partition("/")
            await client.start_workflow(
                name,
                Start(tenant, run_id, Frontier(0), ask=True),
                id=identity,
                task_queue=task_queue,
                task_timeout=TASK_TIMEOUT,
                id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
            )
    except RPCError as error:
        raise Unavailable(f"could not prepare Temporal, so nothing was restored: {error}") from None
