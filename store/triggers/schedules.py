"""Schedules. A row's `next_run_at` is its next tick, and advances in the commit that accepts that tick's run."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property
from typing import Any

from sealflow.flows.errors import Conflict, NotFound
from sealflow.flows.triggers.config import Rule
from sealflow.flows.triggers.timetable import SchedulePlan
from sealflow.flows.values import decode, encode, instant
from sealflow.store.db.database import Database, Transaction, Write
from sealflow.store.db.locks import lock_on, needs
from sealflow.tracing.lines import timestamp


class TickTaken(Conflict):
    """Another process dealt with the tick, or the schedule was changed."""


@dataclass(frozen=True)
class Schedule:
    id: str
    tenant: str
    workflow_id: str
    node_id: str | None
    plan_json: str | None
    created_at: str
    next_run_at: str | None
    total_runs: int
    last_run_at: str | None
    last_run_id: str | None
    last_error: str | None

    @cached_property
    def plan(self) -> SchedulePlan:
        return SchedulePlan.model_validate(decode(self.plan_json or ""))

    def times(self, after: str) -> Iterator[str]:
        return map(instant, self.plan.times(datetime.fromisoformat(after), datetime.fromisoformat(self.created_at)))


_SELECT = f"SELECT {', '.join(field.name.removesuffix('_json') for field in fields(Schedule))} FROM schedules"
_OF_FLOW = "tenant = ? AND workflow_id = ? AND plan IS NOT NULL"


def _of_flow(transaction: Transaction, tenant: str, flow_id: str) -> list[Schedule]:
    return [Schedule(*row) for row in transaction.execute(f"{_SELECT} WHERE {_OF_FLOW}", (tenant, flow_id))]


def _add(
    transaction: Transaction, tenant: str, flow_id: str, schedule_id: str, node_id: str | None, plan: SchedulePlan
) -> None:
    transaction.execute(
        "INSERT INTO schedules (id, tenant, workflow_id, node_id, plan, created_at, revision, total_runs) "
        "VALUES (?, ?, ?, ?, ?, ?, 1, 0)",
        (schedule_id, tenant, flow_id, node_id, encode(plan).decode(), timestamp()),
    )


def _set_next(transaction: Transaction, schedule: Schedule, next_run_at: str | None) -> None:
    transaction.execute("UPDATE schedules SET next_run_at = ? WHERE id = ?", (next_run_at, schedule.id))


def _replan(transaction: Transaction, schedule: Schedule, plan: SchedulePlan | None) -> None:
    """Change a schedule's plan, or with None remove it. The next tick is kept unless the timing changes."""
    sql = "UPDATE schedules SET plan = ? WHERE id = ? AND plan IS NOT NULL"
    transaction.execute(sql, (plan and encode(plan).decode(), schedule.id))
    if plan is None or plan.timing != schedule.plan.timing:
        _set_next(transaction, schedule, None)
    if plan is None:
        _delete_if_removed(transaction, schedule)


def _delete_if_removed(transaction: Transaction, schedule: Schedule) -> None:
    """A removed schedule's row stays, with no plan, for as long as it is `left_in_temporal`."""
    transaction.execute("DELETE FROM schedules WHERE id = ? AND plan IS NULL AND rearm_at IS NULL", (schedule.id,))


def retime_schedules(transaction: Transaction, tenant: str, flow_id: str) -> None:
    """Start or stop a flow's schedules to match their `is_active` and the flow's. Ticks while off are not made up."""
    sql = "SELECT 1 FROM workflows WHERE tenant = ? AND id = ? AND is_active = 1"
    flow_is_on = bool(transaction.execute(sql, (tenant, flow_id)))
    for schedule in _of_flow(transaction, tenant, flow_id):
        on = flow_is_on and schedule.plan.is_active
        if on != bool(schedule.next_run_at):
            _set_next(transaction, schedule, next(schedule.times(timestamp()), None) if on else None)


def declare_schedules(transaction: Transaction, tenant: str, flow_id: str, rules: Iterable[tuple[str, Rule]]) -> None:
    """Make the schedules that belong to trigger nodes match those nodes. A paused schedule stays paused."""
    plans = {node_id: rule for node_id, rule in rules if isinstance(rule, SchedulePlan)}
    for schedule in _of_flow(transaction, tenant, flow_id):
        if schedule.node_id is not None:
            plan = plans.pop(schedule.node_id, None)
            if plan and "is_active" not in plan.model_fields_set:
                plan = plan.model_copy(update={"is_active": schedule.plan.is_active})
            _replan(transaction, schedule, plan)
    for node_id, plan in plans.items():
        _add(transaction, tenant, flow_id, str(uuid.uuid4()), node_id, plan)


def remove_schedules(transaction: Transaction, tenant: str, flow_id: str) -> None:
    for schedule in _of_flow(transaction, tenant, flow_id):
        _replan(transaction, schedule, None)


def add_schedule(tenant: str, flow_id: str, schedule_id: str, plan: SchedulePlan, transaction: Transaction) -> None:
    _add(transaction, tenant, flow_id, schedule_id, None, plan)
    retime_schedules(transaction, tenant, flow_id)


def replan_schedule(schedule: Schedule, plan: SchedulePlan | None, transaction: Transaction) -> None:
    """Change a schedule's plan, or with None remove the schedule."""
    stored = transaction.execute("SELECT plan FROM schedules WHERE id = ?", (schedule.id,))
    if plan and stored != [(schedule.plan_json,)]:
        raise Conflict(f"schedule '{schedule.id}' has just been changed by someone else: try again")
    _replan(transaction, schedule, plan)
    retime_schedules(transaction, schedule.tenant, schedule.workflow_id)


def advance_schedule(schedule: Schedule, following: str | None, run_id: str | None, error: str | None = None) -> Write:
    """Return the write that moves past the due tick, and records its run or its error. The write raises TickTaken."""

    @needs(lock_on("schedule", schedule.id))
    def write(transaction: Transaction) -> None:
        if not transaction.execute(
            "UPDATE schedules SET next_run_at = ?, last_error = ?, total_runs = total_runs + ?, "
            "last_run_id = coalesce(?, last_run_id), last_run_at = coalesce(?, last_run_at) "
            "WHERE id = ? AND next_run_at = ? RETURNING id",
            (following, error, int(bool(run_id)), run_id, run_id and timestamp(), schedule.id, schedule.next_run_at),
        ):
            raise TickTaken(f"the tick of {schedule.next_run_at} is no longer due")

    return write


class Schedules:
    """Finds the schedules of saved flows."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def _where(self, condition: str, *values: Any) -> list[Schedule]:
        return [Schedule(*row) for row in await self._database.read(f"{_SELECT} WHERE {condition}", values)]

    async def of_flow(self, tenant: str, flow_id: str) -> list[Schedule]:
        return await self._where(f"{_OF_FLOW} ORDER BY created_at, id", tenant, flow_id)

    async def get(self, tenant: str, flow_id: str, schedule_id: str) -> Schedule:
        if found := await self._where(f"{_OF_FLOW} AND id = ?", tenant, flow_id, schedule_id):
            return found[0]
        raise NotFound(f"there is no schedule '{schedule_id}'")

    # The methods below serve the trigger loop, across all tenants.

    async def next_tick(self) -> str | None:
        sql = "SELECT min(next_run_at) FROM schedules WHERE next_run_at IS NOT NULL"
        soonest: str | None = (await self._database.read(sql))[0][0]
        return soonest

    async def due(self) -> list[Schedule]:
        return await self._where("next_run_at <= ? ORDER BY next_run_at LIMIT 200", timestamp())

    async def left_in_temporal(self) -> list[Schedule]:
        """Release 0.1.0 set `rearm_at` on each schedule that it gave to Temporal. Nothing sets it now."""
        return await self._where("rearm_at IS NOT NULL LIMIT 200")

    async def note_gone_from_temporal(self, schedule: Schedule) -> None:
        def commit(transaction: Transaction) -> None:
            transaction.execute("UPDATE schedules SET rearm_at = NULL WHERE id = ?", (schedule.id,))
            _delete_if_removed(transaction, schedule)

        await self._database.write(commit)
