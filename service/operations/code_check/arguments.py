"""Says why a tool's new code would refuse, or lose, what a node passes to it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from sealflow.activities.errors import NodeError
from sealflow.activities.registry.tools import Tool
from sealflow.service.operations.code_check.remaining import UNDECIDED
from sealflow.service.operations.code_check.signatures import Comparison, Schema

_UNKNOWN_CODE = "its deployed code is not known: name that with --deployed"


class Cause(NamedTuple):
    text: str
    is_certain: bool = True
    """False for what could not be checked, which is only a warning."""


def of_passed(tool: Tool, passed: Mapping[str, Any], old: Schema | None) -> Iterator[Cause]:
    """Judge arguments whose names are known. For a value that is UNDECIDED, `old` gives the type that it will have."""
    decided = {name: value for name, value in passed.items() if value is not UNDECIDED}
    for name in tool.schema.get("required", ()):
        if name not in passed:
            yield Cause(f"tool '{tool.name}' requires '{name}', which the node does not pass")
    for name in passed:
        if not tool.known_arguments({name: None}):
            yield Cause(f"tool '{tool.name}' has no parameter '{name}', which the node passes")
        elif name not in decided:
            yield from _of_type(tool, name, old)
    try:
        tool.checked(tool.known_arguments(decided))
    except NodeError as error:
        # Only the validation error tells a wrong value from one that was left out here for being undecided.
        for found in error.__context__.errors() if isinstance(error.__context__, ValidationError) else ():
            if found["loc"] and found["loc"][0] in decided:
                yield Cause(f"tool '{tool.name}' refuses its '{'.'.join(map(str, found['loc']))}': {found['msg']}")


def of_unknown(tool: Tool, old: Schema | None, *, has_changed: bool = False) -> Iterator[Cause]:
    """Judge arguments of which it is known only that they fit `old`."""
    required = tool.schema.get("required", ())
    if old is None:
        if required:
            needs = ", ".join(f"'{name}'" for name in required)
            yield Cause(
                f"tool '{tool.name}' requires {needs}, which the node may lack, and {_UNKNOWN_CODE}", has_changed
            )
        return
    for name in required:
        if name not in old.get("required", ()):
            yield Cause(f"tool '{tool.name}' now requires '{name}'")
    for name in old.get("properties", ()):
        if tool.known_arguments({name: None}):
            yield from _of_type(tool, name, old)
        else:
            yield Cause(f"tool '{tool.name}' no longer takes '{name}'", name in old.get("required", ()))


def _of_type(tool: Tool, name: str, old: Schema | None) -> Iterator[Cause]:
    keeps_type = Comparison(old or {}, tool.schema).keeps_type(name)
    if keeps_type is False:
        yield Cause(f"tool '{tool.name}' has a different or narrower type for '{name}'")
    elif keeps_type is None:
        why = "it had none" if old else _UNKNOWN_CODE
        yield Cause(f"tool '{tool.name}' has a type for '{name}', and {why}", is_certain=False)
