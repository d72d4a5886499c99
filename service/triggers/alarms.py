"""Each schedule as a Temporal Schedule.

Temporal's own calendar skips a time that a clock change removes, and fires a repeated one twice. So it is given
the next instants in UTC, which are topped up as they pass. It holds ids and times, and a tick only makes us look
at the store: one that is repeated or forged starts nothing.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import islice

from temporalio import activity
from temporalio import client as temporal
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from sealflow.service.runs.runtime import Runtime
from sealflow.service.temporal.polling import working
from sealflow.service.triggers.ticks import take_ticks
from sealflow.store.triggers.schedules import Schedule, Schedules
from sealflow.tracing.lines import timestamp
from sealflow.workflows.tick_workflow import TICK, TickWorkflow

_INSTANTS = 60
_LAST_YEAR = 2100
"""Of Temporal's calendar."""


@asynccontextmanager
async def ringing(runtime: Runtime, client: temporal.Client, queue: str) -> AsyncIterator[None]:
    @activity.defn(name=TICK)
    async def tick(tenant: str, schedule_id: str) -> None:
        try:
            return await take_ticks(runtime, tenant, schedule_id)
        except Exception as error:
            kind = type(error).__name__
        # Raised out here, so that Temporal gets neither the message nor the cause.
        raise ApplicationError("the tick could not be taken", type=kind)

    worker = partial(
        Worker,
        client,
        task_queue=queue,
        workflows=[TickWorkflow],
        activities=[tick],
        no_remote_activities=True,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        debug_mode=True,
    )
    async with working(worker):
        yield


async def set_alarms(runtime: Runtime, client: temporal.Client, queue: str) -> bool:
    """Bring Temporal up to date with the schedules that have changed, or are running out of instants."""
    schedules = Schedules(runtime.services.database)

    async def arm(schedule: Schedule) -> None:
        times = list(islice(schedule.times(timestamp()), _INSTANTS)) if schedule.next_run_at else []
        await _set(client, queue, schedule, [*map(datetime.fromisoformat, times)])
        await schedules.rearm_at(schedule, times[len(times) // 2] if times else None)

    stale = await schedules.to_arm()
    await asyncio.gather(*map(arm, stale))
    return bool(stale)


async def _set(client: temporal.Client, queue: str, schedule: Schedule, times: list[datetime]) -> None:
    name = f"{schedule.tenant}/schedule/{schedule.id}"
    wanted = temporal.Schedule(
        temporal.ScheduleActionStartWorkflow(
            TICK, args=[schedule.tenant, schedule.id], id=name, task_queue=queue, execution_timeout=timedelta(minutes=1)
        ),
        temporal.ScheduleSpec(calendars=[_calendar(moment) for moment in times if moment.year <= _LAST_YEAR]),
        # Overlap and downtime are decided from the store, by the schedule's own rules.
        temporal.SchedulePolicy(temporal.ScheduleOverlapPolicy.ALLOW_ALL, catchup_window=timedelta(seconds=10)),
    )
    handle = client.get_schedule_handle(name)
    try:
        await (handle.update(lambda _: temporal.ScheduleUpdate(wanted)) if times else handle.delete())
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        if times:
            with suppress(temporal.ScheduleAlreadyRunningError):
                await client.create_schedule(name, wanted)


def _calendar(moment: datetime) -> temporal.ScheduleCalendarSpec:
    parts = (moment.second, moment.minute, moment.hour, moment.day, moment.month, moment.year)
    second, minute, hour, day, month, year = ([temporal.ScheduleRange(part)] for part in parts)
    return temporal.ScheduleCalendarSpec(second, minute, hour, day, month, year)
