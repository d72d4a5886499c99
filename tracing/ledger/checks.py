"""How a check, or a query, joins the one pass over an export."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sealflow.tracing.effects import UNRECORDED, Effect, effects_of
from sealflow.tracing.ledger.anchors import Anchors
from sealflow.tracing.ledger.entries import Entry
from sealflow.tracing.ledger.runs import Commitment
from sealflow.tracing.lines import InvalidTrace
from sealflow.tracing.seal import SignedExecutionTrace


class Finding(NamedTuple):
    """Something that is wrong in an export that is otherwise whole."""

    check: str
    cause: str
    run_id: str | None = None

    def __str__(self) -> str:
        return (
            f"{self.check}: {self.cause}" if self.run_id is None else f"{self.check}: run {self.run_id}: {self.cause}"
        )


@dataclass(frozen=True, slots=True)
class ExportedRun:
    """A run whose trace has been verified, and agrees with every entry about it."""

    id: str
    index: int
    """The index of its last entry."""
    seal: SignedExecutionTrace
    is_open: bool
    """Whether the ledger had no seal of it when the export was made."""
    commitments: list[Commitment]
    events: Callable[[], Iterator[dict[str, Any]]]
    """Gives its events from the first, as often as it is called during `Check.run`. Checks must not change them."""
    active: tuple[str, str]
    """From when to when the ledger has it open. For one that still is, that is until the export's checkpoint."""
    period: tuple[str, str]
    entries_since: datetime | None
    """From when the export has every entry. None if it begins where the ledger does."""

    def effects(self, node_types: Sequence[str] = ()) -> list[Effect]:
        try:
            return effects_of(self.events(), node_types)
        except InvalidTrace as error:
            raise InvalidTrace("trace", f"run '{self.id}': {error}") from None

    def within(self, at: object) -> str:
        """A time outside the run's own counts as its start or end."""
        return min(max(str(at), self.active[0]), self.active[1])

    def is_in_period(self, effect: Effect) -> bool:
        """Every effect is in the export of some period, whatever time it claims."""
        return self.period[0] <= self.within(effect.at) < self.period[1] or effect.target.via == UNRECORDED

    def entry_of(self, seq: int) -> int | None:
        """The index of the first entry that commits to an event."""
        return next((one.entry for one in self.commitments if seq < one.events), None)


class Check:
    """Override what you need. Every entry is given before any run is, and all that is given has been verified."""

    def begin(self, anchors: Anchors) -> None:
        """Called first."""

    def entry(self, entry: Entry) -> Iterable[Finding]:
        """Called for each entry that is not a run's, in order. Those in force from before the export come first."""
        return ()

    def run(self, run: ExportedRun) -> Iterable[Finding]:
        """Called for each run that was active in the period."""
        return ()

    def end(self) -> Iterable[Finding]:
        return ()

    def summary(self) -> str | None:
        """A line that says what was checked."""
        return None

    def limits(self) -> Iterable[str]:
        """Lines that say what was not."""
        return ()
