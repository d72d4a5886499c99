"""Starts the runs for pending firings, which come from events and from finished runs."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from sealflow.flows.errors import Conflict, Forbidden, NotFound, QueueFull, SealflowError, Unavailable
from sealflow.flows.scheduler.approvals import starters_of
from sealflow.flows.scheduler.state import Event
from sealflow.service.audit.traces import events_of
from sealflow.service.runs.runtime import Runtime
from sealflow.service.saved_flows.starting import derived_run_id, origin_of, owner_of, start_unattended
from sealflow.store.access.visibility import flows_in, hold_flows
from sealflow.store.db.database import Write
from sealflow.store.removal.derived_runs import Source
from sealflow.store.saved_flows.versions import SavedFlow, SavedFlows
from sealflow.store.triggers.events import Events
from sealflow.store.triggers.firings import Firing, Firings

_log = logging.getLogger(__name__)
_CONCURRENCY = 16
"""Each firing in progress may hold a large input in memory."""


class _Cause(NamedTuple):
    run_input: Any
    heading: dict[str, Any]
    starters: list[str]
    writes: Sequence[Write] = ()


def run_id_of(firing: Firing) -> str:
    return derived_run_id("firing", firing.tenant, firing.cause, firing.flow_id)


async def start_pending_firings(runtime: Runtime) -> bool:
    """Start the oldest firings. Those of a tenant whose queue is full stay pending, and hold up no others."""
    full: set[str] = set()

    async def was_settled(firing: Firing) -> bool:
        try:
            await fire(runtime, firing)
        except QueueFull:
            full.add(firing.tenant)
            return False
        return True

    while pending := await Firings(runtime.services.database).pending(_CONCURRENCY, full):
        if any(await asyncio.gather(*map(was_settled, pending))):
            return True
    return False


async def fire(runtime: Runtime, firing: Firing) -> str | None:
    """Start a firing's run, or return why its flow refuses. A repeat, after a crash or elsewhere, joins that run."""
    database, refusal = runtime.services.database, None
    try:
        saved_flow = await SavedFlows(database).get(firing.tenant, firing.flow_id)
        kind, read = ("event", _event) if firing.run is None else ("workflow_finished", _finished_run)
        if await _may_see_cause(runtime, saved_flow, firing):
            cause = await read(runtime, firing)
            facts = {"triggerData": cause.heading, "earlierStarters": cause.starters}
            origin = origin_of(saved_flow, kind, run_id_of(firing), cause.writes, **facts)
            await start_unattended(runtime, saved_flow, cause.run_input, origin)
    except (QueueFull, Unavailable):
        raise
    except SealflowError as error:
        _log.warning("a trigger of flow %s started no run: its list of refusals says why", firing.flow_id)
        refusal = str(error)
    await Firings(database).settle(firing, refusal)
    return refusal


async def _may_see_cause(runtime: Runtime, saved_flow: SavedFlow, firing: Firing) -> bool:
    """Whether the flow's creator may see the run that caused a firing. A hidden run leaves not even a refusal."""
    if firing.run is None:
        return True
    owner = await owner_of(runtime.services, saved_flow)
    visibility = owner.visibility(runtime.services.database)
    if not await visibility.as_viewer().sees_run(firing.cause):
        return False
    if visibility.own_only and not await visibility.sees_run(firing.cause):
        raise Forbidden("the flow's creator needs the role 'viewer' to hear of other people's runs")
    return True


async def _event(runtime: Runtime, firing: Firing) -> _Cause:
    event = await Events(runtime.services.database).find(firing.tenant, firing.cause)
    if event is None or event.data is None:  # Only an erasure leaves null.
        raise NotFound("the event is no longer kept")
    return _Cause(event.data, event.heading(), [event.published_by] if event.published_by else [])


async def _finished_run(runtime: Runtime, firing: Firing) -> _Cause:
    services = runtime.services
    source = await services.runs.get(firing.tenant, firing.cause)
    copied = await Source.of(services.database, source)
    start: Event = {}
    ending: Event = {}
    async for event in events_of(services, source):
        start, ending = start or event, event
    if "redacted" in ending:
        raise Conflict("its cause was erased")
    chain = [*start.get("triggerData", {}).get("chain", ()), source.workflow_id]
    if firing.flow_id in chain:
        raise Conflict("this flow has already run in this chain of finished runs, which would never end")
    services.limits.check("trigger_chain", len(chain), "the number of finished runs that led to this one")
    saved_flow = await SavedFlows(services.database).find(firing.tenant, source.workflow_id or "")
    run_input = {
        "sourceExecutionId": source.id,
        "sourceWorkflowId": source.workflow_id,
        "sourceWorkflowSlug": saved_flow and saved_flow.slug,
        "sourceStatus": source.status,
        "sourceOutput": ending.get("output"),
    }
    if ending.get("error"):
        run_input["sourceError"] = ending["error"]
    link = copied._replace(seqs=[start["seq"], ending["seq"]]).link_derived_run(run_id_of(firing))
    held = partial(hold_flows, firing.tenant, run_id_of(firing), await flows_in(services.database, source.key))
    return _Cause(run_input, {"sourceExecutionId": source.id, "chain": chain}, starters_of(start), [link, held])
