"""What changed between two flow documents."""

from collections.abc import Iterator
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from sealflow.flows.templates.rendering import MISSING

Difference = TypedDict(
    "Difference",
    {
        "path": list[str],
        "change": Literal["added", "removed", "changed", "reordered"],
        "from": NotRequired[Any],
        "to": NotRequired[Any],
    },
)


def changes(before: Any, after: Any, path: tuple[str, ...] = ()) -> Iterator[Difference]:
    """Each member that was added, removed or changed. Nodes and edges are matched by name, wherever they are listed."""
    if (old := _by_name(before)) is not None and (new := _by_name(after)) is not None:
        # The order of edges has a meaning, so a change of it counts.
        orders = [name for name in old if name in new], [name for name in new if name in old]
        if orders[0] != orders[1]:
            yield {"path": list(path), "change": "reordered", "from": orders[0], "to": orders[1]}
        before, after = old, new
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from changes(before.get(name, MISSING), after.get(name, MISSING), (*path, name))
    elif before is MISSING:
        yield {"path": list(path), "change": "added", "to": after}
    elif after is MISSING:
        yield {"path": list(path), "change": "removed", "from": before}
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield {"path": list(path), "change": "changed", "from": before, "to": after}


def _name_of(item: Any) -> str | None:
    """The id of a node or an edge. An edge without an id is named by its two ends."""
    match item:
        case {"id": str(name)}:
            return name
        case {"source": str(source), "target": str(target)}:
            port = item.get("sourceHandle") or item.get("label")
            return f"{source} ({port}) → {target}" if port else f"{source} → {target}"
    return None


def _by_name(items: Any) -> dict[str, Any] | None:
    if not isinstance(items, list):
        return None
    named = {name: item for item in items if (name := _name_of(item)) is not None}
    return named if len(named) == len(items) else None
