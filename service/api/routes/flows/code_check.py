"""What `sealflow check` needs to judge code that only its own machine has."""

from collections.abc import AsyncIterator

from pydantic import Field
from starlette.responses import Response, StreamingResponse

from sealflow.flows.values import encode
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.api.streams import NDJSON
from sealflow.service.operations.code_check.usage import runs_in_doubt, usage_in
from sealflow.service.replies.code_check import CodeUsage


class Reach(Model):
    all_tenants: bool = Field(False, alias="allTenants", description="With the service key, cover every tenant.")

    def tenant_for(self, call: Call) -> str | None:
        return None if self.all_tenants and call.caller.is_operator else call.tenant


class Suspects(Reach):
    nodes: dict[str, set[int]] = Field(description="By a flow's digest, the positions of nodes in it, depth first.")


@route("GET", "/api/admin/code-usage", "admin")
async def read_code_usage(call: Call[None, Reach]) -> Reply[CodeUsage]:
    """The server's tools, its published flows, and the distinct flows of its open runs."""
    return Reply(await usage_in(call.services, call.query().tenant_for(call)))


@route("POST", "/api/admin/code-usage/runs", "admin", media=[NDJSON], idempotent=True)
async def stream_runs_in_doubt(call: Call[Suspects]) -> Response:
    """A line for each open run of the given flows, with those of the given nodes that it can still run."""
    suspects = await call.body()

    async def lines() -> AsyncIterator[bytes]:
        async for run in runs_in_doubt(call.services, suspects.tenant_for(call), suspects.nodes):
            yield encode(run) + b"\n"

    return StreamingResponse(lines(), media_type=NDJSON)
