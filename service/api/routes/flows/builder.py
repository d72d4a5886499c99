"""The AI flow builder."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from pydantic import ConfigDict, Field, field_validator
from starlette.responses import Response

from sealflow.flows.errors import SealflowError
from sealflow.flows.openagentic.document import DrawnEdge, DrawnNode
from sealflow.flows.values import encode
from sealflow.service.api.lookups import visible_secrets
from sealflow.service.api.routes.flows.tools import offered_tools
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.api.streams import NDJSON, event_stream
from sealflow.service.audit.traces import summary_of
from sealflow.service.replies.streams import BuilderError
from sealflow.service.saved_flows.builder.briefing import instructions, situation
from sealflow.service.saved_flows.builder.proposals import propose


class _Drawing(Model):
    model_config = ConfigDict(extra="ignore")

    nodes: list[DrawnNode]
    edges: list[DrawnEdge] = []
    variables: dict[str, Any] | None = None


class BuildRequest(Model):
    prompt: str = Field(min_length=1, max_length=20_000, description="The flow, or the change, in words.")
    definition: dict[str, Any] = Field({"nodes": [], "edges": []}, description="The native flow to change.")
    execution_id: str | None = Field(None, alias="executionId", description="A run whose results the model is shown.")
    model: str = Field("auto", description="`provider:name` or a model configuration; by default the default model.")

    @field_validator("definition")
    @classmethod
    def _is_drawn(cls, definition: dict[str, Any]) -> dict[str, Any]:
        if "nodes" not in definition:
            raise ValueError("only a native flow, with `nodes` and `edges` at its top, can be changed")
        _Drawing.model_validate(definition)
        return definition


_REPLIES = {200: "NDJSON: `delta` and `repair` messages, and last a `proposal` or an `error`"}


@route("POST", "/api/workflows/build", "editor", replies=_REPLIES, media=[NDJSON], idempotent=True)
async def build(call: Call[BuildRequest]) -> Response:
    """Have a model write or change a flow. What it proposes has passed preflight, and is neither saved nor run."""
    request, services = await call.body(), call.services
    run = await call.runs.get(call.tenant, request.execution_id) if request.execution_id else None
    prompt = situation(request.prompt, request.definition, await summary_of(services, run) if run else None)
    secrets = sorted({secret.name for secret in await visible_secrets(call)})
    briefing = await asyncio.to_thread(
        instructions, (await offered_tools(call))["tools"], secrets, call.services.registry
    )

    async def messages() -> AsyncIterator[bytes]:
        try:
            asking = propose(
                call.runtime, call.caller, request.model, briefing, prompt, request.definition, call.run_id
            )
            async for message in asking:
                yield encode(message) + b"\n"
        except SealflowError as error:
            yield encode(BuilderError(type="error", error=str(error))) + b"\n"

    return event_stream(call, messages(), NDJSON)
