"""Declaring operators, by hand or from an OpenAPI document."""

import asyncio
from typing import Any

from pydantic import Field

from sealflow.activities.tools.operators.model import Operator
from sealflow.activities.tools.operators.openapi import read_openapi
from sealflow.activities.tools.operators.tools import parse_operator
from sealflow.flows.documents import parse_yaml
from sealflow.flows.errors import Invalid, Problem
from sealflow.flows.templates.rendering import dig
from sealflow.service.access.administration import administer
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.resources.connections import new_name
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.replies.common import Success
from sealflow.service.replies.resources import OneOperator, OperatorHeading, OperatorImported, OperatorList
from sealflow.store.definitions import Definitions


class Import(Model):
    document: dict[str, Any] | str = Field(description="OpenAPI 3, parsed or as YAML text. Nothing is fetched.")
    connection: str = Field(min_length=1)
    operations: list[str] = Field([], description="By `operationId`. By default, all of them.")


def _operators(call: Call) -> Definitions:
    return Definitions(call.services.database, "operator")


async def _save(call: Call, operator: Operator) -> OneOperator:
    name = new_name(call)
    details = {"name": name, "connection": operator.connection, "methods": [each.name for each in operator.methods]}
    write = _operators(call).put(call.tenant, name, operator.model_dump_json())
    await administer(call.services, call.caller, "operator.saved", details, write)
    return {"name": name, "operator": operator}


@route("PUT", "/api/operators/{name}", "admin")
async def put_operator(call: Call[Operator]) -> Reply[OneOperator]:
    """Add or replace an operator."""
    return Reply(await _save(call, await call.body(read_only={"name"})))


@route("POST", "/api/operators/{name}/import", "admin")
async def import_operator(call: Call[Import]) -> Reply[OperatorImported]:
    """Add or replace an operator from an OpenAPI document. `skipped` says which operations were left out, and why."""
    wanted, limits = await call.body(), call.services.limits
    document = wanted.document
    if isinstance(document, str):
        document = await asyncio.to_thread(parse_yaml, document.encode(), "the document", limits)
    methods, skipped = await asyncio.to_thread(read_openapi, document, wanted.operations, limits)
    if not methods or (skipped and wanted.operations):
        causes = [f"'{name}' cannot be imported: {cause}" for name, cause in skipped.items()]
        fix = "correct the document, or declare the method by hand"
        raise Invalid(*(Problem("INVALID_DOCUMENT", cause, fix) for cause in causes or ["it has no operations"]))
    title = dig(document, ["info", "title"])
    operator = Operator(
        description=title if isinstance(title, str) else "", connection=wanted.connection, methods=tuple(methods)
    )
    return Reply({**await _save(call, operator), "skipped": skipped})


@route("GET", "/api/operators", "runner or viewer")
async def list_operators(call: Call) -> Reply[OperatorList]:
    """Operators by name, each with the names of its methods."""
    found = {name: parse_operator(document) for name, document in (await _operators(call).all(call.tenant)).items()}
    listed: list[OperatorHeading] = [
        {
            "name": name,
            "description": operator.description,
            "connection": operator.connection,
            "pluginId": operator.plugin_id,
            "methods": [each.name for each in operator.methods],
        }
        for name, operator in found.items()
    ]
    return Reply({"operators": listed})


@route("GET", "/api/operators/{name}", "runner or viewer")
async def read_operator(call: Call) -> Reply[OneOperator]:
    """One operator, in the form that PUT takes."""
    name = call.path("name")
    return Reply({"name": name, "operator": parse_operator(await _operators(call).get(call.tenant, name))})


@route("DELETE", "/api/operators/{name}", "admin")
async def delete_operator(call: Call) -> Reply[Success]:
    """Delete an operator. Nodes that name it fail from then on."""
    name, operators = call.path("name"), _operators(call)
    await operators.get(call.tenant, name)
    await administer(
        call.services, call.caller, "operator.deleted", {"name": name}, operators.delete(call.tenant, name)
    )
    return Reply({"success": True})
