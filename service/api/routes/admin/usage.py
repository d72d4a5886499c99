"""What a tenant's model calls have used and cost."""

from datetime import UTC, date, datetime
from typing import cast

from pydantic import Field

from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.audit.traces import spending_of
from sealflow.service.replies.usage import UsageGroup, UsageReport
from sealflow.store.models.usage import Grouping, Usage, Usages


class Period(Model):
    by: Grouping = "flow"
    since: date | None = Field(None, description="The first day, in UTC. By default that of this month.")
    until: date = Field(date.max, description="The last day.")


@route("GET", "/api/workflows/usage", "viewer")
async def read_usage(call: Call[None, Period]) -> Reply[UsageReport]:
    """The tenant's tokens and cost over some days: in all, and by flow, model or day."""
    period = call.query()
    since = period.since or datetime.now(UTC).date().replace(day=1)
    found = await Usages(call.services.database).of_tenant(call.visibility, period.by, str(since), str(period.until))
    groups = [cast(UsageGroup, {period.by: name, **spending_of(usage)}) for name, usage in found.items()]
    return Reply({"since": str(since), **spending_of(Usage.total(found.values())), "groups": groups})
