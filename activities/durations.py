"""A duration as an argument of a Python function."""

import math
from datetime import timedelta

from sealflow.flows.durations import in_unit

Duration = float | timedelta | str
"""Seconds, a `timedelta`, or text such as `"3d"`."""


def seconds_in(duration: Duration) -> float:
    seconds = in_unit("s", duration)
    if not (isinstance(seconds, int | float) and math.isfinite(seconds)):
        raise ValueError(f"{duration!r} is no duration: give seconds, a timedelta, or text such as '3d'")
    return float(seconds)
