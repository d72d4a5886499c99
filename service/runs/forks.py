"""Plans a run that takes over the results of a sealed one, up to a node."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sealflow.flows.checks.inputs import accept_input
from sealflow.flows.errors import Conflict, InvalidInput
from sealflow.flows.model import Flow
from sealflow.flows.triggers.config import TRIAL
from sealflow.flows.values import encode_sorted
from sealflow.replay.forking import ForkPlan
from sealflow.replay.parents import Repeat
from sealflow.service.access.callers import Caller
from sealflow.service.runs.parents import reading_parent
from sealflow.service.runs.runtime import Origin, Runtime
from sealflow.store.runs.continuations import AlreadyContinued, continuation_of
from sealflow.store.runs.records import RunRecord


@dataclass(frozen=True)
class PlannedFork:
    """A fork that has not been started."""

    flow: Flow
    input: Any
    origin: Origin
    repeats: list[Repeat]

    async def start(self, runtime: Runtime, caller: Caller) -> RunRecord:
        return await runtime.start(caller, self.flow, self.input, self.origin)


async def plan_fork(
    runtime: Runtime,
    caller: Caller,
    run: RunRecord,
    from_node: str,
    *,
    run_input: Any = None,
    flow: Flow | None = None,
    run_id: str | None = None,
    request_facts: dict[str, str] | None = None,
) -> PlannedFork:
    """Without `run_input` or `flow`, the parent's own are used."""
    if run_id == run.id:
        raise Conflict("a fork needs an id of its own")
    async with reading_parent(runtime.services, caller, run) as parent:
        if child := await continuation_of(runtime.services.database, run):
            raise AlreadyContinued(run, child)
        original, given = await parent.flow(), parent.folded.state.start["input"]
        flow = flow or original
        if new_input := run_input is not None and not _is_same_input(flow, run_input, given):
            caller.require("editor")  # Only an editor may mix a run's results with other input.
        # An edited flow is not the saved one, and gets none of the secrets that only that one may use.
        is_edited = flow.digest != original.digest
        saved = (None, None) if is_edited else (run.workflow_id, run.version_id)
        run_id, plan = str(uuid.uuid4()) if run_id is None else run_id, ForkPlan(parent.folded, from_node)
        origin = Origin(
            run_id,
            *saved,
            trigger_type=TRIAL if run.trigger_type == TRIAL else "fork",
            facts=await parent.facts(("subflows", "workflow") if is_edited else ()) | (request_facts or {}),
            writes=parent.writes(run_id),
            openings=[
                {**parent.forked, "fromNode": from_node},
                *plan.inherited(original, flow, 2, new_input=new_input),
            ],
        )
        return PlannedFork(flow, run_input if new_input else given, origin, plan.repeats)


async def fork(runtime: Runtime, caller: Caller, run: RunRecord, from_node: str, **options: Any) -> RunRecord:
    return await (await plan_fork(runtime, caller, run, from_node, **options)).start(runtime, caller)


def _is_same_input(flow: Flow, given: Any, accepted: Any) -> bool:
    """Compare inputs after casts and defaults, as the parent's was recorded. As JSON, true differs from 1."""
    with suppress(InvalidInput):
        given = accept_input(flow, given)
    return encode_sorted(given) == encode_sorted(accepted)
