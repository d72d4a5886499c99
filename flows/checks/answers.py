"""Checks a person's answer to a `needs_input` request, field by field."""

import math
from contextlib import suppress
from typing import Any

from sealflow.flows.checks.inputs import from_pairs, schema_violations
from sealflow.flows.errors import InvalidInput, Problem, did_you_mean
from sealflow.flows.scheduler.state import Event
from sealflow.flows.templates.rendering import dig
from sealflow.flows.values import as_text

SECRET_TYPES = ("secret", "password")
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def accept_answer(request: Event, answer: Any) -> dict[str, Any]:
    """The values as the run receives them. Raises InvalidInput, with a problem for each field that is wrong."""
    schema, fields = request.get("schema", {}), request.get("fields")
    values = _as_object(answer, schema)
    if fields:
        values = _converted(values, schema.get("properties", {}))
    problems = [
        Problem("INVALID_ANSWER", f"'{field}': {cause}" if field else cause, "answer again", field=field or None)
        for field, cause in schema_violations(schema, values, name_missing=True)
    ]
    if problems:
        raise InvalidInput(*problems)
    return values


def secret_fields(request: Event) -> list[str]:
    """The names of the request's fields whose values are recorded as placeholders."""
    typed = [field["name"] for field in request.get("fields") or () if field.get("type") in SECRET_TYPES]
    properties = request.get("schema", {}).get("properties", {})
    return typed + [name for name, schema in properties.items() if dig(schema, ["format"]) == "password"]


def _as_object(answer: Any, schema: dict[str, Any]) -> dict[str, Any]:
    if isinstance(answer, dict):
        return answer
    names = list(schema.get("properties", ()))
    if isinstance(answer, list) and answer and all(isinstance(one, dict) and "value" in one for one in answer):
        return from_pairs(answer)
    if len(names) == 1:
        return {names[0]: answer}
    raise InvalidInput(Problem("INVALID_ANSWER", "the answer is not an object", f"give one with: {', '.join(names)}"))


def _converted(values: dict[str, Any], properties: dict[str, Any]) -> dict[str, Any]:
    """Convert a form's values, which are mostly text. A blank takes the field's default, or is left out."""
    unknown = [
        Problem("INVALID_ANSWER", f"there is no field '{name}'", did_you_mean(name, properties, "omit it"), field=name)
        for name in values
        if name not in properties
    ]
    if unknown:
        raise InvalidInput(*unknown)
    converted = {}
    for name, schema in properties.items():
        value = values.get(name)
        if value is None or (isinstance(value, str) and not value.strip()):
            value = schema.get("default")
        if value is not None:
            converted[name] = _convert(value, schema)
    return converted


def _convert(value: Any, schema: dict[str, Any]) -> Any:
    """Convert text to the schema's type if possible. Any other value is left for the schema to refuse."""
    text, kind = as_text(value), schema.get("type")
    if "enum" in schema:
        return next((option for option in schema["enum"] if as_text(option) == text), value)
    if kind == "boolean":
        return _TRUTH.get(text.strip().lower(), value)
    if kind in ("number", "integer") and "_" not in text:
        with suppress(ValueError):
            return int(text)
        with suppress(ValueError):
            return float(text) if math.isfinite(float(text)) else value
    return text if kind == "string" else value
