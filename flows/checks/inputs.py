"""Checks a run's input against what its flow declares, before anything starts."""

from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any

from sealflow.flows.checks.casts import Mismatch, cast
from sealflow.flows.errors import InvalidInput, Problem, did_you_mean
from sealflow.flows.model import Flow, Input
from sealflow.flows.spelling import near_miss


def accept_input(flow: Flow, value: Any, *, unchecked: Container[str] = ()) -> Any:
    """The input in the form that the flow receives. Raises InvalidInput with every problem.

    The caller answers for the inputs that it names in `unchecked`.
    """
    if flow.closed and isinstance(value, list):
        value = from_pairs(value)
    if not isinstance(value, dict):
        if flow.closed or flow.takes_object or any(declared.required or declared.schema for declared in flow.inputs):
            raise InvalidInput(Problem("INVALID_INPUT", "the input is not an object", 'pass {"name": value, ...}'))
        return value
    for declared in flow.inputs:
        # Null is left as it is: as the text "null" it would pass for a value.
        if declared.casts and value.get(declared.name) is not None:
            with suppress(Mismatch):
                value = value | {declared.name: cast(value[declared.name], declared.schema)}
    problems = [
        problem for declared in flow.inputs if declared.name not in unchecked for problem in _check(declared, value)
    ]
    if flow.closed:
        names = [declared.name for declared in flow.inputs]
        problems += [
            Problem("UNKNOWN_INPUT", f"the flow has no input '{name}'", did_you_mean(name, names, "leave it out"))
            for name in value
            if name not in names
        ]
    elif absent := [declared.name for declared in flow.inputs if declared.schema and declared.name not in value]:
        problems += [
            Problem("UNKNOWN_INPUT", f"the flow has no input '{name}'", f"did you mean '{meant}'?")
            for name in sorted(value.keys() - {declared.name for declared in flow.inputs})
            if (meant := near_miss(name, absent))
        ]
    if problems:
        raise InvalidInput(*problems)
    defaults = {one.name: one.default for one in flow.inputs if one.default is not None and _is_missing(one, value)}
    return value | defaults if defaults else value


def from_pairs(pairs: list[Any]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for pair in pairs:
        if not (isinstance(pair, dict) and isinstance(pair.get("name"), str) and "value" in pair):
            raise InvalidInput(Problem("INVALID_INPUT", "an input in the list lacks a name or a value", "give both"))
        if pair["name"] in members:
            raise InvalidInput(Problem("INVALID_INPUT", f"the input '{pair['name']}' is given twice", "keep one"))
        members[pair["name"]] = pair["value"]
    return members


def _is_missing(declared: Input, members: dict[str, Any]) -> bool:
    value = members.get(declared.name)
    blank = value is None or (isinstance(value, str) and not value.strip())
    return declared.name not in members or (declared.filled and blank)


def _check(declared: Input, members: dict[str, Any]) -> Iterator[Problem]:
    if _is_missing(declared, members):
        if declared.required:
            cause = f"the input '{declared.name}' is required, and is missing or blank"
            yield Problem("MISSING_INPUT", cause, f"pass a value for '{declared.name}'", declared.node)
    elif declared.schema:
        for cause in schema_errors(declared.schema, members[declared.name]):
            fix = "pass a value of the declared type"
            yield Problem("INVALID_INPUT", f"the input '{declared.name}' is wrong: {cause}", fix, declared.node)


def schema_errors(schema: dict[str, Any], value: Any) -> list[str]:
    """Why `value` does not meet a JSON Schema; empty if it does."""
    return [f"{path}: {cause}".removeprefix(": ") for path, cause in schema_violations(schema, value)]


def schema_violations(schema: dict[str, Any], value: Any, *, name_missing: bool = False) -> list[tuple[str, str]]:
    """The path and the cause of each way in which `value` violates a JSON Schema.

    With `name_missing`, a missing member's path is its own and not its parent's. A `$ref` is never fetched.
    """
    import jsonschema_rs

    try:
        validator = jsonschema_rs.validator_for(schema, offline=True)
    except ValueError as error:
        return [("", f"its schema is not valid: {str(error).splitlines()[0]}")]
    violations = []
    found_all = list(validator.iter_errors(value))
    if any(len(found.message) > 300 for found in found_all):
        # A long value is left out. Cutting it would lose the cause, and could leave a part of a secret unmasked.
        found_all = list(jsonschema_rs.validator_for(schema, offline=True, mask="the value").iter_errors(value))
    for found in found_all:
        path = found.instance_path
        if name_missing and isinstance(found.kind, jsonschema_rs.ValidationErrorKind.Required):
            path = [*path, found.kind.property]
        violations.append((".".join(map(str, path)), found.message[:300]))
    return violations
