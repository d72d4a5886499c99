"""Checks the trace of one run of an export: by itself, and against what the ledger says of the run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from typing import Any, BinaryIO

from sealflow.tracing.keys import Trusted
from sealflow.tracing.ledger.export_file import reading_export, trace_name
from sealflow.tracing.ledger.runs import LedgerRun
from sealflow.tracing.lines import InvalidTrace, leaf_of
from sealflow.tracing.merkle import MerkleTree
from sealflow.tracing.seal import SignedExecutionTrace
from sealflow.tracing.verifier import Verified, parse_event, read_lines, verify

HELD_BYTES = 4 * 1024 * 1024
"""A trace up to this size is unpacked and parsed once. A larger one is read again for each check."""


@dataclass(slots=True)
class RunTrace:
    run: LedgerRun
    source: bytes | Callable[[], BinaryIO]
    _events: list[dict[str, Any]] | None = None

    def _opened(self) -> BinaryIO:
        return BytesIO(self.source) if isinstance(self.source, bytes) else self.source()

    def _event_lines(self) -> Iterator[bytes]:
        with self._opened() as file:
            yield from (line for line in read_lines(file) if b"\t" in line)

    def events(self) -> Iterator[dict[str, Any]]:
        if self._events is None and isinstance(self.source, bytes):
            self._events = list(map(parse_event, self._event_lines()))
        return map(parse_event, self._event_lines()) if self._events is None else iter(self._events)

    def check(self, trusted: Trusted, tenant: str) -> Verified:
        run = self.run
        try:
            with reading_export(), self._opened() as file:
                verified = verify(file, trusted, allow_redacted=True, allow_open=True, tenant=tenant)
            if verified.seal.execution_id != run.id:
                raise InvalidTrace("run", f"it is the trace of run '{verified.seal.execution_id}'")
        except InvalidTrace as error:
            raise InvalidTrace("trace", f"run '{run.id}' in {trace_name(run)}: {error}") from None
        self._check_commitments()
        if run.seal_line and verified.seal != SignedExecutionTrace.parse(run.seal_line):
            raise InvalidTrace("seal", f"run '{run.id}' has another seal than the ledger's: it was signed again")
        return verified

    def _check_commitments(self) -> None:
        """Check that the trace begins with the events that the ledger committed to while the run was open."""
        run, tree, lines = self.run, MerkleTree(), self._event_lines()
        while_open = run.commitments[:-1] if run.seal_line else run.commitments
        for entry, count, content_hash in sorted(while_open, key=lambda one: one.events):
            for line in islice(lines, max(count - tree.count, 0)):
                tree.add(leaf_of(line))
            if (tree.count, tree.root().hex()) != (count, content_hash):
                cause = f"run '{run.id}' does not begin with the {count} events that entry {entry} committed to"
                raise InvalidTrace("commitment", f"{cause}: it was changed while it was open")
