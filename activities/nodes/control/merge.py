import re
from typing import Any, Literal

from pydantic import Field

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.flows.catalog import Settings


class Merge(Settings):
    """Waits for every branch that was taken, and combines their outputs in the order of the edges.

    It does not run if one of them has failed or was rejected, unless the path taken then leads to it, or a `parallel`
    around it has a `minSuccessRate` that allows that.
    """

    merge_strategy: Literal["object", "array", "concat"] = Field(
        "object", description="Keyed by each source's label, as a list, or as that list flattened one level."
    )
    require_all: bool | None = Field(
        None, description="Skip it unless every edge delivers, as parallel checks need. `false` says that one may not."
    )


@node("merge", kind="pure", group="Control", settles=True, assertions={"merged_not_null": lambda out: out is not None})
async def merge(settings: Merge, context: NodeContext) -> Any:
    arrivals = context.inputs
    values = [arrival.value for arrival in arrivals]
    if len(values) == 1:
        return values[0]
    if settings.merge_strategy == "array":
        return values
    if settings.merge_strategy == "concat":
        count = sum(len(value) for value in values if isinstance(value, list))
        context.limits.check("value_bytes", 2 * count, "the least size in bytes of the output")
        return [item for value in values for item in (value if isinstance(value, list) else [value])]
    merged: dict[str, Any] = {}
    for arrival in arrivals:
        key = stem = re.sub(r"\W", "_", arrival.name.lower())
        repeats = 1
        while key in merged:  # Two sources with one label must not overwrite each other.
            repeats += 1
            key = f"{stem}_{repeats}"
        merged[key] = arrival.value
    return merged
