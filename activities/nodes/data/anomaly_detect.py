import math
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import kind_of
from sealflow.activities.sandbox import typed
from sealflow.activities.sandbox.checks import undecided
from sealflow.flows.catalog import Settings
from sealflow.flows.checks.ordering import describe, is_blank
from sealflow.flows.values import is_number


class AnomalyDetect(Settings):
    """Flags the numbers that lie far from all the others of a series."""

    method: Literal["zscore"] = "zscore"
    threshold: float = Field(3, ge=0.1, le=10, description="In standard deviations.")
    field: str | None = Field(None, description="Where the number is, if the rows are objects.")
    series: list[Any] | None = Field(None, description="Used if the node's input is not a list.")


@node(
    "anomaly_detect",
    kind="pure",
    version=2,
    earlier_versions=(1,),
    group="Data",
    primary="hasAnomaly",
    literal=("field", "series"),
)
async def anomaly_detect(settings: AnomalyDetect, context: NodeContext) -> dict[str, Any]:
    rows = context.input if isinstance(context.input, list) else settings.series
    if rows is None:
        raise NodeError(f"its input is {kind_of(context.input)}, not a list, and it has no 'series'")
    points = dict(_points(rows, settings.field))
    if len(points) < 2:
        raise NodeError(
            f"it needs two or more numbers, and found {len(points)}: for rows that are objects, set 'field'"
        )
    for index, row in enumerate(rows if context.version > 1 else ()):
        if index not in points and not is_blank(value := _value(row, settings.field)):
            raise undecided(f"row {index} holds {describe(value)}, which cannot be scored: write it in plain digits")
    if len(points) < len(rows):
        context.warn(f"{len(rows) - len(points)} of the rows hold no number")
    try:
        stats, scores = _score(list(points.values()))
    except OverflowError:
        raise NodeError("the numbers are too large to score") from None
    anomalies = [
        {"index": index, "value": value, "zscore": _plain(score)}
        | ({"record": rows[index]} if isinstance(rows[index], dict) else {})
        for (index, value), score in zip(points.items(), scores, strict=True)
        if abs(score) > settings.threshold
    ]
    return {
        "hasAnomaly": bool(anomalies),
        "anomalies": anomalies,
        "stats": stats,
        "threshold": _plain(settings.threshold),
        "method": settings.method,
    }


def _value(row: Any, field: str | None) -> Any:
    return row.get(field) if isinstance(row, dict) else row


def _points(rows: list[Any], field: str | None) -> Iterator[tuple[int, float]]:
    for index, row in enumerate(rows):
        value = _value(row, field)
        if is_number(number := typed(value.strip()) if isinstance(value, str) else value):
            yield index, number


def _score(values: list[float]) -> tuple[dict[str, Any], list[float]]:
    """The statistics, and the z-score of each value against the mean and deviation of the others.

    The sums are kept in whole numbers: in floats, taking a large outlier back out of them would leave noise.
    """
    ratios = [value.as_integer_ratio() for value in values]
    scale = max(denominator for _, denominator in ratios)
    scaled = [numerator * (scale // denominator) for numerator, denominator in ratios]
    total, squares = sum(scaled), sum(value * value for value in scaled)

    def spread(count: int, total: int, squares: int) -> tuple[float, float]:
        return total / (count * scale), math.sqrt((count * squares - total * total) / (count * scale) ** 2)

    others, scores = len(values) - 1, []
    for value in scaled:
        distance = (value * len(values) - total) / (others * scale)
        deviation = spread(others, total - value, squares - value * value)[1]
        scores.append(distance / deviation if deviation else math.inf if distance else 0)
    mean, deviation = spread(len(values), total, squares)
    return {"count": len(values), "mean": _plain(mean), "stddev": _plain(deviation)}, scores


def _plain(number: float) -> float | None:
    """The number as JavaScript writes it into JSON."""
    if not math.isfinite(number):
        return None
    return int(number) if number == int(number) and abs(number) < 2**53 else number
