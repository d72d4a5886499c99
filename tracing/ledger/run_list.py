"""Lists an export's runs as CSV, each with the latest time at which it can have been sealed."""

from collections.abc import Iterable
from typing import BinaryIO

from sealflow.tracing.ledger.anchors import Anchors
from sealflow.tracing.ledger.answers import csv_lines, write_text
from sealflow.tracing.ledger.checks import Check, ExportedRun, Finding


class RunList(Check):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def begin(self, anchors: Anchors) -> None:
        self._anchors = anchors
        write_text(
            csv_lines([("runId", "state", "events", "startedAt", "sealedAt", "stampedBy", "keptBy")]), self._file
        )

    def run(self, run: ExportedRun) -> Iterable[Finding]:
        state, sealed_at = ("open", None) if run.is_open else ("sealed", run.seal.signed_at)
        anchored = self._anchors.stamped_by(run.index), self._anchors.kept_by(run.index)
        write_text(csv_lines([(run.id, state, run.seal.event_count, run.active[0], sealed_at, *anchored)]), self._file)
        return ()
