"""What the server says about itself."""

import inspect
import re
from importlib.metadata import version
from typing import Any

from starlette.responses import Response

from sealflow.service.api.routing import ROUTES, Call, Route, reply, route
from sealflow.service.saved_flows.builder.briefing import instructions

_ERROR = {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}


@route("GET", "/health", None)
async def health(call: Call) -> Response:
    """200 once runs can start."""
    await call.runtime.worker()
    return reply({"status": "ok", "service": "sealflow"})


@route("GET", "/api/workflows/node-schemas", "any")
async def node_schemas(call: Call) -> Response:
    """Every node type, with the JSON Schema of its settings. `aiPromptFragment` tells a model how to write flows."""
    schemas = [kind.describe() for kind in call.services.registry.drawable_types()]
    types = [schema["type"] for schema in schemas]
    return reply(
        {
            "schemas": schemas,
            "count": len(types),
            "types": types,
            "aiPromptFragment": instructions([], [], call.services.registry),
        }
    )


@route("GET", "/openapi.json", None)
async def openapi(call: Call) -> Response:
    """This description."""
    paths: dict[str, dict[str, Any]] = {}
    schemas: dict[str, Any] = {"Error": _ERROR}
    for declared in ROUTES:
        path = re.sub(r":\w+}", "}", declared.path)
        paths.setdefault(path, {})[declared.method.lower()] = _operation(declared, path, schemas)
    return reply(
        {
            "openapi": "3.1.0",
            "info": {"title": "sealflow", "version": version("sealflow")},
            "paths": paths,
            "components": {"schemas": schemas, "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
        }
    )


def _operation(declared: Route, path: str, schemas: dict[str, Any]) -> dict[str, Any]:
    summary, _, details = (inspect.getdoc(declared.handler) or "").partition("\n\n")
    text = {"type": "string"}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": text} for name in re.findall(r"{(\w+)}", path)
    ]
    refusal = {
        "description": "Refused",
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
    }
    operation: dict[str, Any] = {
        "summary": summary,
        "description": details,
        "parameters": parameters,
        "responses": {
            **{str(status): {"description": said} for status, said in declared.replies.items()},
            "default": refusal,
        },
    }
    if declared.role:
        operation |= {"security": [{"bearer": []}], "x-role": declared.role}
        about = "Required with the service key."
        parameters.append({"name": "X-Tenant-Id", "in": "header", "description": about, "schema": text})
        if declared.method != "GET":
            about = "A request that repeats it is not done again."
            parameters.append({"name": "Idempotency-Key", "in": "header", "description": about, "schema": text})
    for model in (declared.query, declared.body):
        if model:
            schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
            schemas.update(schema.pop("$defs", {}))
            if model is declared.body:
                operation["requestBody"] = {"content": {"application/json": {"schema": schema}}}
            else:
                parameters += [
                    {"name": name, "in": "query", "schema": one} for name, one in schema["properties"].items()
                ]
    return operation
