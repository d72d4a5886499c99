"""Turns a schedule's ticks into runs, by its rules for overlap and downtime."""

import asyncio
import logging
import uuid
from contextlib import suppress
from datetime import datetime

from sealflow.flows.errors import SealflowError, Unavailable
from sealflow.service.runs.runtime import Runtime
from sealflow.service.saved_flows.starting import origin_of, start_unattended
from sealflow.store.saved_flows.versions import SavedFlows
from sealflow.store.triggers.schedules import Schedule, Schedules, TickTaken, advance_schedule
from sealflow.supervision.supervisor import Healthy
from sealflow.tracing import clock
from sealflow.tracing.lines import timestamp

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.25
"""The longest sleep, as any process may add a schedule whose first tick is sooner than the one that is awaited."""
_MISSED_SECONDS = {"once": 5, "skip": 60}
"""A tick that is later than this was missed, and is not merely slow."""


async def run_schedules(runtime: Runtime, healthy: Healthy) -> None:
    """Start runs for due ticks. A pass takes one tick per schedule, so a long backlog does not delay the others."""
    schedules = Schedules(runtime.services.database)

    async def take(schedule: Schedule) -> None:
        with suppress(TickTaken):
            await _take(runtime, schedule, schedule.next_run_at or "")

    while True:
        soonest = await schedules.next_tick()
        wait = datetime.fromisoformat(soonest).timestamp() - clock.now() if soonest else _POLL_SECONDS
        if wait <= 0:
            for error in await asyncio.gather(*map(take, await schedules.due()), return_exceptions=True):
                if error:
                    raise error
        healthy()
        await asyncio.sleep(min(wait, _POLL_SECONDS))


async def _take(runtime: Runtime, schedule: Schedule, due: str) -> None:
    services, plan = runtime.services, schedule.plan
    missed = plan.missed != "all" and due < timestamp(-_MISSED_SECONDS[plan.missed])
    following = next(schedule.times(timestamp() if missed else due), None)
    last = schedule.last_run_id if plan.overlap == "skip" else None
    if missed and plan.missed == "skip":
        reason = "it was missed"
    elif last and (run := await services.runs.find(schedule.tenant, last)) and not run.ended_at:
        reason = f"run '{last}' was still open"
    else:
        run_id, cause = str(uuid.uuid4()), {"scheduleId": schedule.id, "scheduledFor": due}
        writes = [advance_schedule(schedule, following, run_id)]
        try:
            saved_flow = await SavedFlows(services.database).get(schedule.tenant, schedule.workflow_id)
            origin = origin_of(saved_flow, "schedule", run_id, writes, triggerData=cause)
            await start_unattended(runtime, saved_flow, plan.input_template, origin)
            return
        except (TickTaken, Unavailable):
            raise
        except SealflowError as error:
            _log.warning("the flow of schedule %s refused to start: the schedule's last_error says why", schedule.id)
            reason = str(error)
    await services.database.write(
        advance_schedule(schedule, following, None, f"the tick of {due} got no run: {reason}")
    )
