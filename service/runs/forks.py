"""Starts a run that takes over the results of a sealed one, up to a node."""

import uuid
from contextlib import suppress
from functools import partial
from typing import Any

from sealflow.flows.checks.inputs import accept_input
from sealflow.flows.errors import Conflict, Forbidden, InvalidInput
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.approvals import starters_of
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.forks import ExecutionForked
from sealflow.flows.triggers.config import TRIAL
from sealflow.flows.values import encode_sorted
from sealflow.replay.forking import ForkPlan
from sealflow.replay.upgrading import upgraded
from sealflow.service.access.callers import Caller
from sealflow.service.audit.traces import events_of
from sealflow.service.runs.runtime import Origin, Runtime
from sealflow.store.access.visibility import LIMITED, flows_in, hold_flows
from sealflow.store.removal.derived_runs import Source
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.seal import SignedExecutionTrace

_HEADING = ("seq", "type", "executionId", "timestamp", "semantics", "release", "flowDigest", "salt")
_REQUEST = ("input", "startedBy", "trigger", "requestDigest")
_OWN = frozenset((*_HEADING, *_REQUEST, "nonce", "code", "mutatingTools", "warnings", LIMITED))
"""These fields of `execution_start` belong to one run. A fork inherits the rest, such as the pinned flows."""


async def fork(
    runtime: Runtime,
    caller: Caller,
    parent: RunRecord,
    from_node: str,
    *,
    run_input: Any = None,
    flow: Flow | None = None,
    run_id: str | None = None,
    request_facts: dict[str, str] | None = None,
) -> RunRecord:
    """Start a fork of `parent`. Without `run_input` or `flow`, the parent's own are used."""
    services = runtime.services
    if parent.workflow_id is None or parent.trigger_type == TRIAL:
        caller.require("editor")  # Only an editor may start such a flow.
    if parent.seal is None:
        raise Conflict(parent.fault or f"run '{parent.id}' has not ended: wait for it, or cancel it first")
    if run_id == parent.id:
        raise Conflict("a fork needs an id of its own")
    held = await flows_in(services.database, parent.key)
    if await caller.visibility(services.database).hidden_among(held):
        raise Forbidden(f"run '{parent.id}' ran a flow that is now hidden from you: ask its creator to share it")
    source = await Source.of(services.database, parent)
    plan = ForkPlan(from_node, services.registry)
    async for event in events_of(services, parent):
        if "flowDigest" in event:
            plan.state.flows[event["flowDigest"]] = await services.flows.get(parent.tenant, event["flowDigest"])
        if event.get("reason") == Reason.RESULT_DROPPED:
            cause = f"node '{event['nodeId']}' finished after the journal was full, so a fork would have to repeat it"
            raise Conflict(f"{cause}: start a new run for what remains")
        plan.take(event)
    start = plan.state.start

    async def current(digest: str) -> Flow:
        return upgraded(
            await services.flows.get(parent.tenant, digest), start["semantics"], services.registry.node_types
        )

    original = await current(parent.flow_digest)
    flow = flow or original
    if new_input := run_input is not None and not _is_same_input(flow, run_input, start["input"]):
        caller.require("editor")  # Only an editor may mix a run's results with other input.
    forked: ExecutionForked = {
        "type": "execution_forked",
        "parentId": parent.id,
        "parentContentHash": SignedExecutionTrace.parse(parent.seal).content_hash,
        "fromNode": from_node,
    }
    # An edited flow is not the saved one, and gets none of the secrets that only that one may use.
    is_edited = flow.digest != original.digest
    saved = (None, None) if is_edited else (parent.workflow_id, parent.version_id)
    left_out = _OWN | {"subflows", "workflow"} if is_edited else _OWN
    facts = {name: fact for name, fact in start.items() if name not in left_out}
    facts["earlierStarters"] = starters_of(start)
    if pins := facts.get("subflows"):
        facts["subflows"] = {
            name: (await services.flows.put(parent.tenant, await current(digest))).digest
            for name, digest in pins.items()
        }
    run_id = str(uuid.uuid4()) if run_id is None else run_id
    origin = Origin(
        run_id,
        *saved,
        trigger_type=TRIAL if parent.trigger_type == TRIAL else "fork",
        facts=facts | (request_facts or {}),
        writes=[source.check_unchanged, partial(hold_flows, parent.tenant, run_id, held)],
        openings=[forked, *plan.inherited(original, flow, 2, new_input=new_input)],
    )
    plan.state.release()
    return await runtime.start(caller, flow, run_input if new_input else start["input"], origin)


def _is_same_input(flow: Flow, given: Any, accepted: Any) -> bool:
    """Compare inputs after casts and defaults, as the parent's was recorded. As JSON, true differs from 1."""
    with suppress(InvalidInput):
        given = accept_input(flow, given)
    return encode_sorted(given) == encode_sorted(accepted)
