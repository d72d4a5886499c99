"""What a tenant's model calls have used and cost."""

from datetime import UTC, date, datetime

from pydantic import Field
from starlette.responses import Response

from sealflow.service.api.routing import Call, Model, reply, route
from sealflow.store.models.usage import Grouping, Usage, Usages


class Period(Model):
    by: Grouping = "flow"
    since: date | None = Field(None, description="The first day, in UTC. By default that of this month.")
    until: date = Field(date.max, description="The last day.")


@route("GET", "/api/workflows/usage", "viewer", query=Period)
async def read_usage(call: Call) -> Response:
    """The tenant's tokens and cost over some days: in all, and by flow, model or day."""
    period = call.query(Period)
    since = period.since or datetime.now(UTC).date().replace(day=1)
    found = await Usages(call.services.database).of_tenant(call.sight, period.by, str(since), str(period.until))
    groups = [{period.by: name, **usage.describe()} for name, usage in found.items()]
    return reply({"since": since, **Usage.total(found.values()).describe(), "groups": groups})
