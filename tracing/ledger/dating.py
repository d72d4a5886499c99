"""Checks the times in a run's events against the stamped checkpoints."""

from collections.abc import Iterator

from sealflow.tracing.ledger.anchors import Anchors
from sealflow.tracing.ledger.checks import ExportedRun, Finding


def misdated_events(run: ExportedRun, anchors: Anchors, size: int) -> Iterator[Finding]:
    """Find the first event that a stamped checkpoint should hold and lacks, or holds before its time.

    Kept checkpoints are no witnesses here, as those of the first release did not commit to open runs.
    """
    if not anchors.stamps:
        return
    pending = iter(run.commitments)
    commitment = next(pending, None)
    for event in run.events():
        while commitment and commitment.events <= event["seq"]:
            commitment = next(pending, None)
        at = str(event.get("timestamp"))
        if cause := anchors.contradiction(commitment.entry if commitment else size, at, stamps_only=True):
            yield Finding("time", f"event {event['seq']} {cause}", run.id)
            return
