"""Writes the dashboard's types from the models of the API's replies and of the events, by way of JSON Schema.

It covers only the keywords that those models give, so that checking the file needs no Node.
"""

import json
import re
from typing import get_args

from sealflow.flows.scheduler.codes import ENDED_STATUSES
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.service.api.application import declared_routes
from sealflow.service.api.openapi import models_of, schemas_of
from sealflow.service.replies.requests import AnyRequest
from sealflow.service.replies.streams import BuilderMessage, ReplyPiece

_HEADING = """\
// Written by scripts/reference.py from service/replies/ and flows/scheduler/. Do not edit it.

import type { Schema as JsonSchema } from "../forms/schema";"""
_UNIONS = {"AnyEvent": AnyEvent, "AnyRequest": AnyRequest, "BuilderMessage": BuilderMessage}
_SCALARS = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}


def type_of(schema):
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "const" in schema or "enum" in schema:
        return " | ".join(map(json.dumps, schema.get("enum") or [schema["const"]]))
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(dict.fromkeys(map(type_of, choices)))
    match schema.get("type"):
        case None:
            return "unknown"
        case "array":
            item = type_of(schema.get("items") or {})
            return f"({item})[]" if " | " in item else f"{item}[]"
        case "object":
            values = next(iter(schema.get("patternProperties", {}).values()), schema.get("additionalProperties"))
            return f"Record<string, {type_of(values if isinstance(values, dict) else {})}>"
        case [*scalars]:
            return " | ".join(_SCALARS[scalar] for scalar in scalars)
        case scalar:
            return _SCALARS[scalar]


def comment(schema, indent=""):
    if text := " ".join(schema.get("description", "").split()).replace("*/", "* /"):
        yield f"{indent}/** {text} */"


def declaration(name, schema):
    yield from comment(schema)
    if "properties" not in schema:
        yield f"export type {name} = {type_of(schema)};"
        return
    yield f"export type {name} = {{"
    for member, described in schema["properties"].items():
        yield from comment(described, "  ")
        key = member if re.fullmatch(r"\w+", member) else json.dumps(member)
        yield f"  {key}{'' if member in schema.get('required', ()) else '?'}: {type_of(described)};"
    yield "};"


def dashboard_types():
    members = [member for union in _UNIONS.values() for member in get_args(union)]
    schema_of, named = schemas_of([*models_of(declared_routes()), ReplyPiece, *members])
    named |= {name: {"anyOf": [schema_of[member] for member in get_args(union)]} for name, union in _UNIONS.items()}
    del named["JsonSchema"]
    declarations = ["\n".join(declaration(name, schema)) for name, schema in sorted(named.items())]
    statuses = [
        f"export const {name}: RunStatus[] = {json.dumps(values)};"
        for name, values in (("RUN_STATUSES", named["RunStatus"]["enum"]), ("ENDED_STATUSES", ENDED_STATUSES))
    ]
    return "\n\n".join([_HEADING, *declarations, *statuses]) + "\n"
