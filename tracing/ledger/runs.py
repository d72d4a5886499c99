"""Finds the runs that were active in a period. The exporter and the verifier both use this, so they agree."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sealflow.tracing.ledger.entries import OPEN, RUN_TYPES, SEAL, Entry


class Commitment(NamedTuple):
    """An entry's statement that a run's first `count` events have this Merkle root."""

    entry: int
    events: int
    content_hash: str


@dataclass(slots=True)
class LedgerRun:
    """All that the entries say of one run."""

    id: str
    started_at: str
    last_at: str = ""
    index: int = 0
    """The index of its last entry, which names its trace in an export."""
    commitments: list[Commitment] = field(default_factory=list)
    seal_line: bytes | None = None
    is_open: bool = True
    """False once it is sealed, or was abandoned because its journal had been altered."""


class PeriodRuns:
    """Takes entries in order. It holds only the runs that are open at that point."""

    def __init__(self, since: str, before: str) -> None:
        self._since, self._before = since, before
        self._open: dict[str, LedgerRun] = {}
        self.unannounced = 0
        """How many runs have ended since the period began, and have no entry from before their end."""

    def add(self, entry: Entry) -> LedgerRun | None:
        """Return the run that this entry ends, if it was active in the period."""
        if entry.type not in RUN_TYPES:
            return None
        run_id = entry.field("executionId", str)
        if (run := self._open.get(run_id)) is None:
            run = self._open[run_id] = LedgerRun(run_id, entry.at)
            self.unannounced += entry.type != OPEN and entry.at >= self._since
        run.started_at = min(run.started_at, str(entry.fields.get("startedAt", entry.at)))
        run.last_at, run.index = max(run.last_at, entry.at), entry.index
        if entry.type in (OPEN, SEAL):
            count, root = entry.field("eventCount", int), entry.field("contentHash", str)
            run.commitments.append(Commitment(entry.index, count, root))
        if entry.type == OPEN:
            return None
        del self._open[run_id]
        run.is_open, run.seal_line = False, entry.line if entry.type == SEAL else None
        return run if run.started_at < self._before and run.last_at >= self._since else None

    def still_open(self) -> Iterator[LedgerRun]:
        """Yield the runs that began before the period's end, and that no entry has ended."""
        return (run for run in self._open.values() if run.started_at < self._before)
