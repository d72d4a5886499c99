"""What the server says about itself."""

from typing import cast

from sealflow.service.api.openapi import describe
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import ROUTES, Call, route
from sealflow.service.replies.catalog import NodeSchema, NodeSchemaList
from sealflow.service.replies.server import Health, OpenApi
from sealflow.service.saved_flows.builder.briefing import instructions


@route("GET", "/health", None)
async def health(call: Call) -> Reply[Health]:
    """200 once runs can start."""
    await call.runtime.worker()
    return Reply({"status": "ok", "service": "sealflow"})


@route("GET", "/api/workflows/node-schemas", "any")
async def node_schemas(call: Call) -> Reply[NodeSchemaList]:
    """Every node type, with the JSON Schema of its settings. `aiPromptFragment` tells a model how to write flows."""
    schemas = [cast(NodeSchema, kind.describe()) for kind in call.services.registry.drawable_types()]
    types = [schema["type"] for schema in schemas]
    fragment = instructions([], [], call.services.registry)
    return Reply({"schemas": schemas, "count": len(types), "types": types, "aiPromptFragment": fragment})


@route("GET", "/openapi.json", None)
async def openapi(call: Call) -> Reply[OpenApi]:
    """This description."""
    return Reply(describe(ROUTES))
