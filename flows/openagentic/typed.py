"""Named values with a type: the inputs of a Start node, and chat variables."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from sealflow.flows.catalog import Settings
from sealflow.flows.checks.inputs import schema_errors
from sealflow.flows.templates.rendering import RESERVED

_EMPTY: dict[str, Any] = {"string": "", "number": 0, "integer": 0, "boolean": False, "object": {}, "array": []}
_SYNONYMS = {"text": "string", "select": "string", "choice": "string", "list": "array"}
_FILE = {
    "type": "object",
    "properties": {
        **{name: {"type": "string"} for name in ("name", "mimeType", "text")},
        "base64": {"type": "string", "pattern": "^[A-Za-z0-9+/]*={0,2}$"},
    },
    "required": ["name"],
    "oneOf": [{"required": ["fileId"]}, {"required": ["text"]}, {"required": ["base64"]}],
}
FILE_KIND = "x-file"
"""Marks the schema of a file, with `file` or `image`."""
_FILES = ("file", "image")
_LIST_OF = re.compile(r"(?:list|array)<(.+)>")


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[^\s.{}|:]+", name):
        raise ValueError(f"'{name}' cannot be a name: it is empty, or has a space or one of . {{ }} | :")
    if name in RESERVED:
        raise ValueError(f"'{name}' already has a meaning in templates")
    return name


Name = Annotated[str, AfterValidator(_check_name)]
"""What `{{name}}` can refer to, in any script."""


def _schema_of(type_name: str) -> dict[str, Any]:
    name = type_name.strip().lower()
    if items := _LIST_OF.fullmatch(name):
        return {"type": "array", "items": _schema_of(items[1])}
    if name in _FILES:
        return _FILE | {FILE_KIND: name}
    if _SYNONYMS.get(name, name) not in _EMPTY:
        known = ", ".join([*_EMPTY, *_SYNONYMS, *_FILES])
        raise ValueError(f"there is no type '{type_name}': use {known}, or a list of one, such as list<string>")
    return {"type": _SYNONYMS.get(name, name)}


class Typed(Settings):
    name: str = Field(min_length=1)
    type: str = Field(
        "string",
        description="`string`, `number`, `integer`, `boolean`, `object`, `file`, `image`, `list` or `list<TYPE>`.",
    )
    description: str | None = None
    default: Any = None
    options: list[Any] | None = Field(None, min_length=1, description="The only values allowed.")
    minimum: float | None = None
    maximum: float | None = None
    max_length: int | None = Field(None, ge=0, description="In characters.")

    def to_schema(self) -> dict[str, Any]:
        bounds = {"enum": self.options, "minimum": self.minimum, "maximum": self.maximum, "maxLength": self.max_length}
        return _schema_of(self.type) | {name: bound for name, bound in bounds.items() if bound is not None}

    @model_validator(mode="after")
    def _default_has_the_type(self) -> Self:
        schema = self.to_schema()
        if self.default is not None and (errors := schema_errors(schema, self.default)):
            raise ValueError(f"the default of '{self.name}' is wrong: {errors[0]}")
        return self


class ChatVariable(Typed):
    """A value that all the nodes of a run share, and that `variable_assignment` changes."""

    name: Name

    @property
    def initial(self) -> Any:
        return _EMPTY[self.to_schema()["type"]] if self.default is None else self.default
