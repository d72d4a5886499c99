"""A flow's schedules."""

import uuid
from datetime import UTC, datetime
from functools import partial, wraps
from itertools import islice
from typing import Any, cast
from zoneinfo import ZoneInfo

from pydantic import AliasChoices, AwareDatetime, Field, RootModel
from starlette.responses import Response

from sealflow.flows.checks.inputs import accept_input
from sealflow.flows.errors import Invalid
from sealflow.flows.scheduler.codes import RunStatus
from sealflow.flows.triggers.timetable import CRON_NAMES, INTERVAL_NAMES, SchedulePlan
from sealflow.flows.values import instant
from sealflow.service.access.administration import administer
from sealflow.service.api.fields import validated
from sealflow.service.api.lookups import find_saved_flow
from sealflow.service.api.responses import Reply, refuse
from sealflow.service.api.routing import Call, Handler, Model, ShortList, route
from sealflow.service.loading.versions import compiled
from sealflow.service.replies.common import Success
from sealflow.service.replies.triggers import (
    OneSchedule,
    ScheduledTime,
    ScheduleInfo,
    ScheduleList,
    SchedulePreview,
    ScheduleSettings,
)
from sealflow.store.saved_flows.versions import SavedFlow
from sealflow.store.triggers.schedules import Schedule, Schedules, add_schedule, replan_schedule

_CODES = {"INVALID_TIMEZONE": "invalid_timezone"} | {f"INVALID_{name.upper()}": "invalid_cron" for name in CRON_NAMES}
_READ_ONLY = ScheduleInfo.__required_keys__ - ScheduleSettings.__required_keys__


class Amendment(RootModel[dict[str, Any]]):
    """Any of a schedule's fields."""


class Span(Model):
    count: int = Field(10, ge=1, le=1000)
    after: AwareDatetime | None = Field(None, ge=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))


def _with_codes(handler: Handler) -> Handler:
    """Put a code such as `invalid_cron` in `error`, as clients match on it, and the explanation in `message`."""

    @wraps(handler)
    async def serve(call: Call) -> Response:
        try:
            return await handler(call)
        except Invalid as error:
            if error.problems[0].code not in _CODES:
                raise
            errors = [problem.to_json() for problem in error.problems]
            return refuse({"error": _CODES[error.problems[0].code], "message": str(error), "errors": errors}, 400)

    return serve


def _schedules(call: Call) -> Schedules:
    return Schedules(call.services.database)


async def _find(call: Call) -> tuple[SavedFlow, Schedule]:
    saved_flow = await find_saved_flow(call)
    return saved_flow, await _schedules(call).get(call.tenant, saved_flow.id, call.path("scheduleId"))


async def _describe(call: Call, schedule: Schedule) -> ScheduleInfo:
    last = await call.runs.find(call.tenant, schedule.last_run_id) if schedule.last_run_id else None
    return {
        **cast(ScheduleSettings, schedule.plan.model_dump()),
        "id": schedule.id,
        "workflow_id": schedule.workflow_id,
        "node_id": schedule.node_id,
        "next_run_at": schedule.next_run_at,
        "last_run_at": schedule.last_run_at,
        "last_run_id": schedule.last_run_id,
        "last_error": schedule.last_error,
        "total_runs": schedule.total_runs,
        "last_run_status": cast(RunStatus, last.status) if last else None,
        "created_at": schedule.created_at,
    }


async def _replan(call: Call, schedule: Schedule, plan: SchedulePlan | None) -> None:
    details = {"id": schedule.id, "workflow_id": schedule.workflow_id, **(plan or schedule.plan).for_audit()}
    if plan:
        details["input_changed"] = plan.input_template != schedule.plan.input_template
    action = "schedule.updated" if plan else "schedule.deleted"
    await administer(call.services, call.caller, action, details, partial(replan_schedule, schedule, plan))


def _preview(call: Call[object, Span], plan: SchedulePlan, anchor: str | None) -> Reply[SchedulePreview]:
    span, zone = call.query(), ZoneInfo(plan.timezone)
    after = (span.after or datetime.now(UTC)).astimezone(UTC)
    moments = islice(plan.times(after, datetime.fromisoformat(anchor) if anchor else after), span.count)
    times: list[ScheduledTime] = [
        {"at": instant(moment), "local": moment.astimezone(zone).isoformat()} for moment in moments
    ]
    return Reply({"timezone": plan.timezone, "times": times})


@route("GET", "/api/workflows/{id}/schedules", "viewer")
async def list_schedules(call: Call[None, ShortList]) -> Reply[ScheduleList]:
    """A flow's schedules, with those that its trigger nodes declare."""
    schedules = await _schedules(call).of_flow(call.tenant, (await find_saved_flow(call)).id)
    page = call.query()
    described = [await _describe(call, schedule) for schedule in page.of(schedules)]
    return Reply({"schedules": described, "total": len(schedules), **page.window})


@route("POST", "/api/workflows/{id}/schedules", "editor", replies={201: "The schedule"})
@_with_codes
async def create_schedule(call: Call[SchedulePlan]) -> Reply[OneSchedule]:
    """Run a flow on a cron line or at an interval."""
    saved_flow, plan = await find_saved_flow(call), await call.body(_READ_ONLY)
    accept_input(compiled(saved_flow, call.services), plan.input_template)
    schedule_id = str(uuid.uuid4())
    details = {"id": schedule_id, "workflow_id": saved_flow.id, **plan.for_audit()}
    adding = partial(add_schedule, call.tenant, saved_flow.id, schedule_id, plan)
    await administer(call.services, call.caller, "schedule.created", details, adding)
    schedule = await _schedules(call).get(call.tenant, saved_flow.id, schedule_id)
    return Reply({"schedule": await _describe(call, schedule)}, 201)


@route("PATCH", "/api/workflows/{id}/schedules/{scheduleId}", "editor")
@_with_codes
async def amend_schedule(call: Call[Amendment]) -> Reply[OneSchedule]:
    """Change a schedule, or switch it off or on."""
    (saved_flow, schedule), given = await _find(call), (await call.body(_READ_ONLY)).root
    # A new cron line or interval replaces whichever of the two the schedule had.
    replaced = {"cron_expression", "interval_seconds"} if given.keys() & {*CRON_NAMES, *INTERVAL_NAMES} else set()
    for name, field in SchedulePlan.model_fields.items():
        if isinstance(aliases := field.validation_alias, AliasChoices) and given.keys() & {*map(str, aliases.choices)}:
            replaced.add(name)
    plan = validated(SchedulePlan, schedule.plan.model_dump(exclude=replaced) | given)
    if "input_template" in replaced:
        accept_input(compiled(saved_flow, call.services), plan.input_template)
    await _replan(call, schedule, plan)
    return Reply({"schedule": await _describe(call, (await _find(call))[1])})


@route("DELETE", "/api/workflows/{id}/schedules/{scheduleId}", "editor")
async def delete_schedule(call: Call) -> Reply[Success]:
    """Remove a schedule. Once this has replied, it starts no run."""
    await _replan(call, (await _find(call))[1], None)
    return Reply({"success": True})


@route("GET", "/api/workflows/{id}/schedules/{scheduleId}/preview", "viewer")
async def preview_schedule(call: Call[None, Span]) -> Reply[SchedulePreview]:
    """The next times of a schedule."""
    _, schedule = await _find(call)
    return _preview(call, schedule.plan, schedule.created_at)


@route("POST", "/api/workflows/schedules/preview", "runner or viewer", idempotent=True)
@_with_codes
async def preview_plan(call: Call[SchedulePlan, Span]) -> Reply[SchedulePreview]:
    """The times at which a schedule would fire, without saving it."""
    return _preview(call, await call.body(_READ_ONLY), None)
