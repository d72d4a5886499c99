"""A flow's schedules."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import wraps
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import AliasChoices, AwareDatetime, Field, RootModel
from starlette.responses import Response

from sealflow.flows.checks.inputs import accept_input
from sealflow.flows.errors import Invalid
from sealflow.flows.triggers.timetable import CRON_NAMES, INTERVAL_NAMES, SchedulePlan
from sealflow.flows.values import instant
from sealflow.service.api.fields import validated
from sealflow.service.api.lookups import find_saved_flow
from sealflow.service.api.routing import Call, Model, ShortList, reply, route
from sealflow.service.loading.versions import compiled
from sealflow.store.saved_flows.versions import SavedFlow
from sealflow.store.triggers.schedules import Schedule, Schedules

_CODES = {"INVALID_TIMEZONE": "invalid_timezone"} | {f"INVALID_{name.upper()}": "invalid_cron" for name in CRON_NAMES}
_STATE = ("id", "workflow_id", "node_id", "next_run_at", "last_run_at", "last_run_id", "last_error", "total_runs")
_READ_ONLY = (*_STATE, "last_run_status", "created_at")


class Amendment(RootModel[dict[str, Any]]):
    """Any of a schedule's fields."""


class Span(Model):
    count: int = Field(10, ge=1, le=1000)
    after: AwareDatetime | None = Field(None, ge=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))


def _with_codes(handler: Callable[[Call], Awaitable[Response]]) -> Callable[[Call], Awaitable[Response]]:
    """Clients tell a bad cron line by the word in `error`, so there the explanation is in `message`."""

    @wraps(handler)
    async def serve(call: Call) -> Response:
        try:
            return await handler(call)
        except Invalid as error:
            if error.problems[0].code not in _CODES:
                raise
            errors = [problem.to_json() for problem in error.problems]
            return reply({"error": _CODES[error.problems[0].code], "message": str(error), "errors": errors}, 400)

    return serve


def _schedules(call: Call) -> Schedules:
    return Schedules(call.services.database)


async def _find(call: Call) -> tuple[SavedFlow, Schedule]:
    workflow = await find_saved_flow(call)
    return workflow, await _schedules(call).get(call.tenant, workflow.id, call.path("scheduleId"))


async def _describe(call: Call, schedule: Schedule) -> dict[str, Any]:
    last = await call.runs.find(call.tenant, schedule.last_run_id) if schedule.last_run_id else None
    return {
        **schedule.plan.model_dump(),
        **{name: getattr(schedule, name) for name in _STATE},
        "last_run_status": last and last.status,
        "created_at": schedule.created_at,
    }


def _preview(call: Call, plan: SchedulePlan, anchor: str | None) -> Response:
    span, zone = call.query(Span), ZoneInfo(plan.timezone)
    after = (span.after or datetime.now(UTC)).astimezone(UTC)
    moments = islice(plan.times(after, datetime.fromisoformat(anchor) if anchor else after), span.count)
    times = [{"at": instant(moment), "local": moment.astimezone(zone).isoformat()} for moment in moments]
    return reply({"timezone": plan.timezone, "times": times})


@route("GET", "/api/workflows/{id}/schedules", "viewer", query=ShortList)
async def list_schedules(call: Call) -> Response:
    """A flow's schedules, with those that its trigger nodes declare."""
    schedules = await _schedules(call).of_flow(call.tenant, (await find_saved_flow(call)).id)
    return reply(call.query(ShortList).of("schedules", [await _describe(call, schedule) for schedule in schedules]))


@route("POST", "/api/workflows/{id}/schedules", "editor", body=SchedulePlan, replies={201: "The schedule"})
@_with_codes
async def create_schedule(call: Call) -> Response:
    """Run a flow on a cron line or at an interval."""
    workflow, plan = await find_saved_flow(call), await call.body(SchedulePlan, _READ_ONLY)
    accept_input(compiled(workflow, call.services), plan.input_template)
    return reply({"schedule": await _describe(call, await _schedules(call).add(call.tenant, workflow.id, plan))}, 201)


@route("PATCH", "/api/workflows/{id}/schedules/{scheduleId}", "editor", body=Amendment)
@_with_codes
async def amend_schedule(call: Call) -> Response:
    """Change a schedule, or switch it off or on."""
    (workflow, schedule), given = await _find(call), (await call.body(Amendment, _READ_ONLY)).root
    # A new rhythm of either kind replaces the old one.
    replaced = {"cron_expression", "interval_seconds"} if given.keys() & {*CRON_NAMES, *INTERVAL_NAMES} else set()
    for name, field in SchedulePlan.model_fields.items():
        if isinstance(aliases := field.validation_alias, AliasChoices) and given.keys() & {*map(str, aliases.choices)}:
            replaced.add(name)
    plan = validated(SchedulePlan, schedule.plan.model_dump(exclude=replaced) | given)
    if "input_template" in replaced:
        accept_input(compiled(workflow, call.services), plan.input_template)
    await _schedules(call).replan(schedule, plan)
    return reply({"schedule": await _describe(call, (await _find(call))[1])})


@route("DELETE", "/api/workflows/{id}/schedules/{scheduleId}", "editor")
async def delete_schedule(call: Call) -> Response:
    """Remove a schedule. Once this has replied, it starts no run."""
    await _schedules(call).replan((await _find(call))[1], None)
    return reply({"success": True})


@route("GET", "/api/workflows/{id}/schedules/{scheduleId}/preview", "viewer", query=Span)
async def preview_schedule(call: Call) -> Response:
    """The next times of a schedule."""
    _, schedule = await _find(call)
    return _preview(call, schedule.plan, schedule.created_at)


@route("POST", "/api/workflows/schedules/preview", "runner or viewer", body=SchedulePlan, query=Span, idempotent=True)
@_with_codes
async def preview_plan(call: Call) -> Response:
    """The times at which a schedule would fire, without saving it."""
    return _preview(call, await call.body(SchedulePlan, _READ_ONLY), None)
