"""Compares the JSON Schemas of two versions of a tool's parameters."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sealflow.activities.registry import Registry

Schema = dict[str, Any]
UNDO = "x-undo"
"""The member of a signature that names the tool's undo."""
_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "discriminator", "$defs"}
_LOWER_BOUNDS = {"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"}
_UPPER_BOUNDS = {"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"}
_CONVERTED = {("integer", "number"), ("integer", "string"), ("number", "string")}
"""A tool's arguments are converted from the first of these types to the second."""


def signatures_of(registry: Registry) -> dict[str, Schema]:
    """Return the schema of each tool's arguments. A tool whose annotations give none is left out."""
    found = {}
    for name, tool in registry.tools.items():
        with suppress(Exception):  # Annotations are users' code.
            found[name] = tool.schema | ({UNDO: tool.undo.name} if tool.undo else {})
    return found


class Comparison:
    """An old and a new schema of one tool's arguments."""

    def __init__(self, old: Schema, new: Schema) -> None:
        self._old, self._new = old, new
        self._references: set[tuple[str, str]] = set()

    def keeps_type(self, name: str) -> bool | None:
        """Whether a parameter takes every value that it took. None if it had no type, so that any may be passed."""
        old, new = (schema.get("properties", {}).get(name, {}) for schema in (self._old, self._new))
        self._references.clear()
        return self._takes(old, new) or (False if old.keys() - _ANNOTATIONS else None)

    def _takes(self, old: Any, new: Any) -> bool:
        if old is False or new is False:
            return old is False
        old, new = ({} if schema is True else schema for schema in (old, new))
        if "$ref" in old and "$ref" in new:
            if (old["$ref"], new["$ref"]) in self._references:
                return True  # A recursive type is being compared further up.
            self._references.add(pair := (old["$ref"], new["$ref"]))
            takes = self._takes(_resolved(old, self._old), _resolved(new, self._new))
            self._references.discard(pair)
            return takes
        if options := old.get("anyOf") or old.get("oneOf"):
            return all(self._takes(option, new) for option in options)
        if options := new.get("anyOf") or new.get("oneOf"):
            return any(self._takes(old, option) for option in options)
        if "$ref" in old or "$ref" in new:
            return self._takes(_resolved(old, self._old), _resolved(new, self._new))
        return all(self._keywords(old, new))

    def _keywords(self, old: Schema, new: Schema) -> Iterator[bool]:
        for keyword in new.keys() - _ANNOTATIONS:
            before: Any = old.get(keyword)
            after = new[keyword]
            if keyword == "type":
                yield before == after or (str(before), str(after)) in _CONVERTED
            elif keyword in ("enum", "const"):
                yield bool(_choices(old)) and all(value in _choices(new) for value in _choices(old))
            elif keyword == "required":
                yield set(after) <= set(before or ())
            elif keyword == "properties":
                yield all(self._takes(before[name], after[name]) for name in after.keys() & (before or {}).keys())
            elif keyword in ("items", "additionalProperties"):
                yield self._takes(True if before is None else before, after)
                if after is False:
                    yield old.get("properties", {}).keys() <= new.get("properties", {}).keys()
            elif keyword in _LOWER_BOUNDS | _UPPER_BOUNDS:
                yield before is not None and (after <= before if keyword in _LOWER_BOUNDS else after >= before)
            else:
                yield before == after


def _choices(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else schema.get("enum", [])


def _resolved(schema: Schema, root: Schema) -> Schema:
    return root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {}) if "$ref" in schema else schema
