"""The OpenAPI description of the declared routes."""

import inspect
import re
from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec
from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import IsInstanceSchema, TypedDictSchema

from sealflow.service.api.form_hints import add_form_hints
from sealflow.service.api.responses import JSON
from sealflow.service.api.routing import Route
from sealflow.service.replies.common import Error, JsonObject
from sealflow.service.replies.server import OpenApi

_COMPONENTS = "#/components/schemas/"
_TEXT = {"type": "string"}


def describe(routes: Sequence[Route]) -> OpenApi:
    schema_of, components = schemas_of(models_of(routes))
    paths: dict[str, JsonObject] = {}
    for route in routes:
        operation = _operation(route, components) | {"responses": _responses(route, schema_of)}
        paths.setdefault(documented_path(route.path), {})[route.method.lower()] = operation
    add_form_hints([paths, components])
    return {
        "openapi": "3.1.0",
        "info": {"title": "sealflow", "version": version("sealflow")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
    }


def documented_path(path: str) -> str:
    return re.sub(r":\w+}", "}", path)


def models_of(routes: Sequence[Route]) -> list[type]:
    return [*dict.fromkeys(model for route in routes for model in (*route.models, *route.refusals, Error))]


def schemas_of(models: Sequence[type]) -> tuple[dict[type, JsonObject], JsonObject]:
    """Return the JSON Schema of each model, and the components that these refer to."""
    structs: JsonObject = {}

    class Generator(GenerateJsonSchema):
        def is_instance_schema(self, schema: IsInstanceSchema) -> JsonObject:
            # Pydantic cannot describe msgspec's structs, and would trip over references that are not its own.
            (found,), named = msgspec.json.schema_components([schema["cls"]], ref_template=_COMPONENTS + "{name}")
            # JSON Schema's patterns are JavaScript's, which has other anchors than Python.
            structs.update(_replaced(_replaced(named, rb"\\A", b"^"), rb"\\Z", b"$"))
            return {"x-struct": found["$ref"]}

        def typed_dict_schema(self, schema: TypedDictSchema) -> JsonObject:
            described = super().typed_dict_schema(schema)
            for member in described["properties"].values():
                member.pop("title", None)  # The title only repeats the member's name.
            return described

    config = ConfigDict(arbitrary_types_allowed=True, use_attribute_docstrings=True)
    adapter: TypeAdapter[Any] = TypeAdapter(tuple[*models], config=config)  # type: ignore[valid-type]
    whole = adapter.json_schema(ref_template=_COMPONENTS + "{model}", schema_generator=Generator)
    whole = _replaced(whole, b'"x-struct":', b'"$ref":')
    # Pydantic tells models of one name apart by their modules, which are no part of the API.
    if shared := [name for name in whole["$defs"] if "__" in name]:
        raise TypeError(f"two different models of the API have one name: rename one of {', '.join(shared)}")
    _add_components(whole["$defs"], structs)
    return dict(zip(models, whole["prefixItems"], strict=True)), whole["$defs"]


def _replaced(schema: JsonObject, old: bytes, new: bytes) -> JsonObject:
    return msgspec.json.decode(msgspec.json.encode(schema).replace(old, new), type=JsonObject)


def _add_components(components: JsonObject, more: JsonObject) -> None:
    for name, schema in more.items():
        if components.setdefault(name, schema) != schema:
            raise TypeError(f"two different models of the API are named {name}: rename one")


def _responses(route: Route, schema_of: dict[type, JsonObject]) -> JsonObject:
    def as_json(models: Sequence[type]) -> JsonObject:
        schemas = [schema_of[model] for model in dict.fromkeys(models)]
        return {JSON: {"schema": {"anyOf": schemas} if len(schemas) > 1 else schemas[0]}} if schemas else {}

    success: JsonObject = as_json(route.models) | {media_type: {} for media_type in route.media}
    refusal = as_json((Error, *route.refusals))
    responses: JsonObject = {}
    for status, description in route.replies.items():
        responses[str(status)] = {"description": description}
        if status != HTTPStatus.NO_CONTENT:
            responses[str(status)]["content"] = success if status < HTTPStatus.BAD_REQUEST else refusal
    return responses | {"default": {"description": "Refused", "content": refusal}}


def _operation(route: Route, components: JsonObject) -> JsonObject:
    summary, _, details = (inspect.getdoc(route.handler) or "").partition("\n\n")
    names = re.findall(r"{(\w+)}", documented_path(route.path))
    parameters = [{"name": name, "in": "path", "required": True, "schema": _TEXT} for name in names]
    operation: JsonObject = {"summary": summary, "description": details, "parameters": parameters}
    if route.role:
        operation |= {"security": [{"bearer": []}], "x-role": route.role}
        about = "Required with the service key."
        parameters.append({"name": "X-Tenant-Id", "in": "header", "description": about, "schema": _TEXT})
        if route.method != "GET":
            about = "A request that repeats it is not done again."
            parameters.append({"name": "Idempotency-Key", "in": "header", "description": about, "schema": _TEXT})
    for model in (route.query, route.body):
        if model:
            schema = model.model_json_schema(ref_template=_COMPONENTS + "{model}")
            _add_components(components, schema.pop("$defs", {}))
            if model is route.body:
                operation["requestBody"] = {"content": {JSON: {"schema": schema}}}
            else:
                parameters += [
                    {"name": name, "in": "query", "schema": one} for name, one in schema["properties"].items()
                ]
    return operation
