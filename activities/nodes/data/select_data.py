from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import Filled, Operand, operand, path_of
from sealflow.flows.catalog import Settings
from sealflow.flows.templates.rendering import MISSING, dig

Paths = dict[str, "Paths | None"]
"""A tree of path segments. None marks where a path ends."""


class SelectData(Settings):
    """Keeps or removes some fields of an object, or of each object in a list. Nesting is kept."""

    input: Operand = None
    fields: list[Filled] = Field(min_length=1, description="Paths, such as `spec.tons`.")
    mode: Literal["pick", "omit"] = "pick"


@node("select_data", kind="pure", group="Data", literal=("fields",))
async def select_data(settings: SelectData, context: NodeContext) -> Any:
    value = operand(context, settings.input)
    if value is None:
        raise NodeError("its input is null, so there is nothing to select from")
    paths = _tree([path for field in settings.fields if (path := path_of(field))])

    def reduce(item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        return _pick(item, paths) if settings.mode == "pick" else _omit(item, paths)

    return [reduce(item) for item in value] if isinstance(value, list) else reduce(value)


def _tree(paths: list[list[str]]) -> Paths:
    rests: dict[str, list[list[str]]] = {}
    for first, *rest in paths:
        rests.setdefault(first, []).append(rest)
    return {name: _tree(inner) if all(inner) else None for name, inner in rests.items()}


def _pick(value: Any, paths: Paths) -> Any:
    picked = {}
    for name, inner in paths.items():
        member = dig(value, [name])
        if member is not MISSING and (inner is None or (member := _pick(member, inner))):
            picked[name] = member
    if isinstance(value, list) and "length" not in picked:
        return [picked[position] for position in sorted(picked, key=int)]
    return picked


def _omit(value: Any, paths: Paths) -> Any:
    if not isinstance(value, dict | list):
        return value
    kept = {}
    for name, member in value.items() if isinstance(value, dict) else enumerate(value):
        if (inner := paths.get(str(name), {})) is not None:
            kept[name] = _omit(member, inner) if inner else member
    return kept if isinstance(value, dict) else list(kept.values())
