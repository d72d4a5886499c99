"""What needs attention among a tenant's runs."""

from pydantic import Field

from sealflow.flows.durations import Seconds
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.replies.overview import Overview
from sealflow.service.runs.options import Moment, start_of_period
from sealflow.service.runs.overview import overview_of


class OverviewQuery(Model):
    since: Moment | None = Field(None, description="For failures, the earliest start. By default a week ago.")
    silent_for: Seconds = Field(
        900, alias="silentFor", ge=0, le=1e9, description="A run that has work is stuck after this long with no event."
    )


@route("GET", "/api/workflows/overview", "runner or viewer")
async def read_overview(call: Call[None, OverviewQuery]) -> Reply[Overview]:
    """The failed runs that nobody has retried, grouped by cause, and the open runs that do not advance."""
    query = call.query()
    since = start_of_period(query.since, days=7)
    return Reply(await overview_of(call.services, call.visibility, since, query.silent_for))
