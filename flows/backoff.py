"""Exponential back-off: how long to wait before trying again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Literal

Jitter = Literal["tenth", "equal", "full", "decorrelated"]
_RANDOM = Random()


@dataclass(frozen=True)
class Backoff:
    """Delays that start at `first` and grow by `factor` up to `longest`, in whichever unit those two are given.

    | `jitter`       | The delay is                                                       |
    |----------------|--------------------------------------------------------------------|
    | None           | exact                                                              |
    | `tenth`        | up to a tenth shorter or longer, even where that exceeds `longest` |
    | `equal`        | between half and all of it                                         |
    | `full`         | between none and all of it, before `longest` is applied            |
    | `decorrelated` | up to one unit longer, before `longest` is applied                 |
    """

    first: float
    longest: float = math.inf
    factor: float = 2
    jitter: Jitter | None = None

    def delay(self, retries: int, random: Random = _RANDOM) -> float:
        """The wait after `retries` retries. Replay recomputes some of these, so the arithmetic must not change."""
        grown = self.first * self.factor ** min(retries, 100)
        capped = min(grown, self.longest)
        match self.jitter:
            case "tenth":
                return capped * random.uniform(0.9, 1.1)
            case "equal":
                return capped * random.uniform(0.5, 1)
            case "full":
                return min(random.uniform(0, grown), self.longest)
            case "decorrelated":
                return min(grown + random.random(), self.longest)
            case None:
                return capped

    def delays(self) -> Iterator[float]:
        """The wait before the first retry, the second, and so on without end."""
        return map(self.delay, count())
