"""Removes the Temporal Schedules that release 0.1.0 made, one for each schedule.

A leftover Temporal Schedule does no harm. It holds at most 60 instants, and the workflow that each starts times out in
a minute.
"""

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from sealflow.flows.errors import Unavailable
from sealflow.store.db.database import Database
from sealflow.store.triggers.schedules import Schedules


async def remove_temporal_schedules(database: Database, client: Client) -> bool:
    schedules = Schedules(database)
    left = await schedules.left_in_temporal()
    for schedule in left:
        try:
            await client.get_schedule_handle(f"{schedule.tenant}/schedule/{schedule.id}").delete()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise Unavailable(f"Temporal did not delete its copy of schedule {schedule.id}: {error}") from None
        await schedules.note_gone_from_temporal(schedule)
    return bool(left)
