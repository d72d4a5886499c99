"""The inputs and outputs of components."""

import re
from typing import Any

from sealflow.flows.agentspec.components import Component, Unreadable
from sealflow.flows.agentspec.placeholders import names_in
from sealflow.flows.checks.casts import TYPES, Schema, alternatives, fits, type_name
from sealflow.flows.errors import did_you_mean
from sealflow.flows.model import MESSAGES

Properties = dict[str, Schema]
"""JSON Schemas by title, in the order of their declaration."""
TEXT: Schema = {"type": "string"}
_TITLE = re.compile(r"""[^.,{}'" \n]+""")


def declared(component: Component, side: str) -> Properties | None:
    """The `inputs` or `outputs` that a component writes out; None if it leaves them to be inferred."""
    written = component.get(side, list)
    if written is None:
        return None
    properties: Properties = {}
    faults = []
    for entry in written:
        title = entry.get("title") if isinstance(entry, dict) else None
        try:
            if not isinstance(title, str):
                raise ValueError("it needs a `title`")
            if not _TITLE.fullmatch(title) or title == MESSAGES:
                raise ValueError("a title may not be empty, or hold a space or any of . , { } ' \"")
            if title in properties:
                raise ValueError("two have that title")
            schema = properties[title] = _checked({key: value for key, value in entry.items() if key != "title"})
            if "default" in schema and not fits(schema["default"], schema):
                raise ValueError(f"its default is not of type {type_name(schema)}")
        except ValueError as error:
            faults.append(f"has a wrong entry{f' {title!r}' if title else ''} in its {side}: {error}")
    for fault in faults:
        component.report("INVALID_PROPERTY", fault, "correct that entry")
    if faults:
        raise Unreadable
    return properties


def _checked(schema: Any) -> Any:
    """A schema without the nulls that writers leave in it. Raises ValueError if the casts could not follow it."""
    if isinstance(schema, bool):
        return schema
    if not isinstance(schema, dict):
        raise ValueError("a schema must be an object")
    checked = {key: value for key, value in schema.items() if value is not None or key in ("default", "const")}
    for key, kind in (("anyOf", list), ("oneOf", list), ("properties", dict)):
        if not isinstance(checked.get(key, kind()), kind):
            raise ValueError(f"`{key}` must be {'a list' if kind is list else 'an object'}")
    for key, value in checked.items():
        if key in ("anyOf", "oneOf"):
            checked[key] = [_checked(member) for member in value]
        elif key == "properties":
            checked[key] = {name: _checked(member) for name, member in value.items()}
        elif key in ("items", "additionalProperties"):
            checked[key] = _checked(value)
        elif key == "type":
            for name in value if isinstance(value, list) and value else [value]:
                if name not in TYPES:
                    raise ValueError(f"{name!r} is not one of the types {', '.join(TYPES)}")
    return checked


def refined(own: Schema, inherited: Schema) -> Schema:
    """A declaration, completed by that of the tool, agent or flow which it stands for."""
    if not any("type" in option for option in alternatives(own)):
        return inherited | own
    return {key: inherited[key] for key in ("default", "description") if key in inherited} | own


def matching(component: Component, side: str, implied: Properties) -> Properties:
    """The `inputs` or `outputs` that a component's configuration implies. Its declaration may only refine them."""
    own = declared(component, side)
    if own is None:
        return implied
    for title in own:
        if title not in implied:
            cause = f"declares '{title}' among its {side}, and its configuration implies no such name"
            component.report("UNEXPECTED_PROPERTY", cause, did_you_mean(title, implied, "remove it"))
    for title in implied:
        if title not in own:
            component.report("MISSING_PROPERTY", f"leaves '{title}' out of its {side}", "declare it")
    return {title: refined(own.get(title, {}), schema) for title, schema in implied.items()}


def single(component: Component, side: str, title: str, schema: Schema) -> Properties:
    """The only input or output of a component, which may give it any name."""
    own = declared(component, side) or {title: schema}
    if len(own) > 1:
        component.refuse("UNEXPECTED_PROPERTY", f"has {len(own)} {side}", "declare only one")
    return own


def of_placeholders(*values: Any) -> Properties:
    return dict.fromkeys(names_in(list(values)), TEXT)


def as_object(properties: Properties) -> Schema:
    """The JSON Schema of an object with these members."""
    required = [title for title, schema in properties.items() if "default" not in schema]
    return {"type": "object", "properties": properties, "required": required}
