"""Checks the times in a run's events against the stamped checkpoints."""

from collections.abc import Iterator
from itertools import islice

from sealflow.tracing.ledger.anchors import Anchors
from sealflow.tracing.ledger.checks import ExportedRun, Finding


def misdated_events(run: ExportedRun, anchors: Anchors, size: int) -> Iterator[Finding]:
    """Find the first event that a stamped checkpoint should hold and lacks, or holds before its time.

    Kept checkpoints are no witnesses here, as those of the first release did not commit to open runs.
    """
    if not anchors.stamps:
        return
    covered, events = 0, run.events()
    for entry, count, _ in (*run.commitments, (size, run.seal.event_count, "")):
        earliest, latest = anchors.stamped_window(entry)
        for event in islice(events, max(count - covered, 0)):
            if not earliest <= (at := str(event.get("timestamp"))) <= latest:
                yield Finding("time", f"event {event['seq']} {anchors.contradiction(entry, at)}", run.id)
                return
        covered = max(covered, count)
