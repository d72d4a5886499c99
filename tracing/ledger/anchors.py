"""Dates entries by what the operator cannot rewrite: checkpoints that the auditor kept, or an authority stamped.

A checkpoint of size N shows that the first N entries existed by its time, and that the others were not yet there.
"""

from bisect import bisect_right
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import accumulate, pairwise
from typing import NamedTuple

from sealflow.tracing.ledger.timestamps import instant

DEFAULT_TOLERANCE = timedelta(minutes=10)


class Anchor(NamedTuple):
    size: int
    at: datetime


class Witness(NamedTuple):
    """A checkpoint's time, and the furthest that an honest clock can be from it."""

    at: str
    limit: str


class _Series:
    def __init__(self, anchors: Iterable[Anchor], tolerance: timedelta) -> None:
        ordered = sorted(anchors)
        self.sizes = [anchor.size for anchor in ordered]
        times = [anchor.at for anchor in ordered]
        self.longest_gap = max((late - early for early, late in pairwise(sorted(times))), default=None)
        self._lacking = [Witness(instant(at), instant(at - tolerance)) for at in accumulate(times, max)]
        self._holding = [Witness(instant(at), instant(at + tolerance)) for at in accumulate(times[::-1], min)][::-1]

    def first_holding(self, index: int) -> Witness | None:
        place = bisect_right(self.sizes, index)
        return self._holding[place] if place < len(self.sizes) else None

    def last_lacking(self, index: int) -> Witness | None:
        place = bisect_right(self.sizes, index)
        return self._lacking[place - 1] if place else None


class Anchors:
    def __init__(
        self, stamps: Iterable[Anchor] = (), kept: Iterable[Anchor] = (), tolerance: timedelta = DEFAULT_TOLERANCE
    ) -> None:
        self.tolerance = tolerance
        self._stamps, self._kept = _Series(stamps, tolerance), _Series(kept, tolerance)
        self.stamps, self.longest_gap = len(self._stamps.sizes), self._stamps.longest_gap
        self.size = max([0, *self._stamps.sizes, *self._kept.sizes])
        """How many entries are anchored."""

    def stamped_by(self, index: int) -> str | None:
        """The latest time at which an entry can have been made, by an authority's clock."""
        return witness.at if (witness := self._stamps.first_holding(index)) else None

    def kept_by(self, index: int) -> str | None:
        """The time of the first kept checkpoint that holds an entry."""
        return witness.at if (witness := self._kept.first_holding(index)) else None

    def stamped_window(self, index: int) -> tuple[str, str]:
        """The times between which the stamps allow what first entered the ledger at `index` to be dated."""
        lacking, holding = self._stamps.last_lacking(index), self._stamps.first_holding(index)
        return lacking.limit if lacking else "", holding.limit if holding else "~"

    def contradiction(self, index: int, at: str) -> str | None:
        """Say why what first entered the ledger at `index` cannot be from this time, if it cannot."""
        for name, series in (("stamped", self._stamps), ("kept", self._kept)):
            if (witness := series.last_lacking(index)) and at < witness.limit:
                return f"is dated {at}, but the {name} checkpoint of {witness.at} lacks it{self._margin()}"
            if (witness := series.first_holding(index)) and at > witness.limit:
                return f"is dated {at}, but the {name} checkpoint of {witness.at} already has it{self._margin()}"
        return None

    def _margin(self) -> str:
        return f" (tolerance {self.tolerance.total_seconds():g} s)"
