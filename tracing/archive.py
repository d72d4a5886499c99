"""The offline check of an export: a period of a ledger, with the trace of every run that was active in it.

1. The checkpoints are signed, and the entries give their roots.
2. The entries begin at the ledger's start, or where a `standing` entry from before the period says what was in force.
3. Time-stamps are an authority's, and no entry's time contradicts an anchor.
4. Each run that the entries put in the period has its trace, which agrees with every entry about it.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from hashlib import sha256
from itertools import starmap
from typing import TYPE_CHECKING, BinaryIO

from sealflow.tracing.checkpoint import Checkpoint
from sealflow.tracing.keys import SigningKeys, Trusted
from sealflow.tracing.ledger.anchors import DEFAULT_TOLERANCE, Anchor, Anchors
from sealflow.tracing.ledger.checks import Check, ExportedRun, Finding
from sealflow.tracing.ledger.dating import misdated_events
from sealflow.tracing.ledger.entries import OPEN, POLICY, STANDING, TIMESTAMP, Entry, InForce, other_entries
from sealflow.tracing.ledger.export_file import (
    CARRIED,
    ENTRIES,
    MANIFEST,
    ExportFile,
    open_export,
    reading_export,
    trace_name,
)
from sealflow.tracing.ledger.pool import checked_in_pool
from sealflow.tracing.ledger.run_traces import HELD_BYTES, RunTrace
from sealflow.tracing.ledger.runs import LedgerRun, PeriodRuns
from sealflow.tracing.ledger.timestamps import stamped_time
from sealflow.tracing.ledger.verified import VerifiedArchive
from sealflow.tracing.lines import InvalidTrace
from sealflow.tracing.verifier import Verified

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

_FEWEST_FOR_POOL = 2000


def verify_archive(
    archive: BinaryIO | ExportFile,
    trusted: Trusted,
    kept: Sequence[Checkpoint] = (),
    *,
    allow_redacted: bool = False,
    allow_missing: bool = False,
    tenant: str | None = None,
    authorities: "Sequence[Certificate]" = (),
    tolerance: timedelta = DEFAULT_TOLERANCE,
    checks: Sequence[Check] = (),
    in_parallel: bool = False,
) -> VerifiedArchive:
    """Verify an export, or raise InvalidTrace. One that is whole has passed only if it has no `findings`.

    `kept` are earlier checkpoints, which the ledger must still extend. `authorities` are the root certificates of the
    time-stamping authorities to trust. With `in_parallel`, a large export is checked with `multiprocessing`.
    """
    export = archive if isinstance(archive, ExportFile) else open_export(archive)
    for checkpoint in (export.manifest.checkpoint, *kept):
        checkpoint.check(trusted)
        if checkpoint.tenant_id != (tenant := tenant or checkpoint.tenant_id):
            raise InvalidTrace("tenant", f"a checkpoint is of tenant '{checkpoint.tenant_id}', not '{tenant}'")
    verification = _Verification(export, trusted, kept)
    found = verification.found
    with reading_export():
        verification.check_entries(authorities, tolerance)
    # The checks are called outside `reading_export`, which would take a fault of theirs for damage to the file.
    for check in checks:
        check.begin(found.anchors)
    for entry in other_entries(export.entries()) if checks else ():
        found.findings += (finding for check in checks for finding in check.entry(entry))
    for run in verification.runs(in_parallel=in_parallel):
        found.findings += (finding for check in checks for finding in check.run(run))
    found.findings += (finding for check in checks for finding in check.end())
    found.summaries = [line for check in checks if (line := check.summary())]
    found.limits = [line for check in checks for line in check.limits()]
    _refuse_runs("deletion", found.missing, "in the ledger, and its trace is gone; --allow-missing", allow_missing)
    _refuse_runs("redaction", found.redacted, "redacted; --allow-redacted", allow_redacted)
    return found


class _Verification:
    def __init__(self, export: ExportFile, trusted: Trusted, kept: Sequence[Checkpoint]) -> None:
        self._export, self._manifest, self._trusted = export, export.manifest, trusted
        self._tenant = export.manifest.checkpoint.tenant_id
        self._standings: dict[int, list[tuple[int, str, int]]] = {}
        """The index, the time and a hash of the list of each `standing` entry, by the size that it describes."""
        self._end = 0
        self._entries_since: datetime | None = None
        self._unclaimed = {name for name in export.members.NameToInfo if not name.endswith("/")}
        self._unclaimed -= {MANIFEST, ENTRIES, CARRIED}
        self.found = VerifiedArchive(export.manifest, kept)

    def check_entries(self, authorities: "Sequence[Certificate]", tolerance: timedelta) -> None:
        found, stamps, refusal = self.found, list[tuple[Anchor, str]](), None
        for entry in other_entries(self._export.entries()):
            if entry.type == STANDING:
                described = entry.index, entry.at, _digest(entry.field("indexes", list[int]))
                self._standings.setdefault(size := entry.field("size", int), []).append(described)
                if size == self._manifest.first > 0:
                    self._entries_since = self._entries_since or entry.field("at", datetime)
            elif entry.type == TIMESTAMP and not authorities:
                found.unchecked_stamps += 1
            elif entry.type == TIMESTAMP:
                try:
                    at = stamped_time(entry, self._tenant, authorities)
                    stamps.append((Anchor(entry.field("size", int), at), entry.field("root", str)))
                except ValueError as error:
                    found.unchecked_stamps, refusal = found.unchecked_stamps + 1, error
        self._end, roots = self._export.check_tree(found.kept, {anchor.size for anchor, _ in stamps})
        if refusal and not stamps:
            raise InvalidTrace("timestamp", f"no time-stamp is of an authority that you trust: {refusal}")
        stamps = [(anchor, root) for anchor, root in stamps if anchor.size >= self._manifest.first]
        for anchor, root in stamps:
            if roots.get(anchor.size, b"").hex() != root:
                raise InvalidTrace("consistency", f"the ledger was rewritten since it was stamped on {anchor.at}")
        kept = [Anchor(old.size, datetime.fromisoformat(old.signed_at)) for old in found.kept]
        found.anchors = Anchors((anchor for anchor, _ in stamps), kept, tolerance)
        if self._manifest.is_complete and self._manifest.first:
            self._check_start()

    def _check_start(self) -> None:
        first, since, anchors = self._manifest.first, self._manifest.since, self.found.anchors
        earlier = [index for index, at, _ in self._standings.get(first, ()) if at < since]
        if not earlier:
            raise InvalidTrace("period", "the entries do not begin before the period: some may be left out")
        # Otherwise the list could have been written after the checkpoint, without a run that was open then.
        if any(0 < old.size <= earlier[0] for old in self.found.kept):
            raise InvalidTrace("proof", "the kept checkpoint lies outside the period: export with --checkpoint")
        times = anchors.stamped_by(earlier[0]), anchors.kept_by(earlier[0])
        self.found.is_start_anchored = any(at and at <= since for at in times)

    def runs(self, *, in_parallel: bool) -> Iterator[ExportedRun]:
        trusted, tenant = self._trusted, self._tenant
        # A signing secret is not handed to other processes.
        if in_parallel and len(self._unclaimed) >= _FEWEST_FOR_POOL and not isinstance(trusted, SigningKeys):
            checked = checked_in_pool(self._traces(), trusted, tenant)
        else:
            checked = ((trace, trace.check(trusted, tenant)) for trace in self._traces())
        yield from starmap(self._note, checked)
        if self._unclaimed:
            raise InvalidTrace("archive", f"no entry of the period accounts for {min(self._unclaimed)!r}")

    def _traces(self) -> Iterator[RunTrace]:
        members = self._export.members
        with reading_export():
            for run in self._period_runs():
                if (name := trace_name(run)) not in self._unclaimed:
                    self.found.missing.append(run.id)
                    continue
                self._unclaimed.remove(name)
                is_held = members.getinfo(name).file_size <= HELD_BYTES
                yield RunTrace(run, members.read(name) if is_held else partial(self._export.open, name))

    def _period_runs(self) -> Iterator[LedgerRun]:
        manifest, found = self._manifest, self.found
        in_force, period = InForce(), PeriodRuns(manifest.since, manifest.before)
        for index, line in self._export.entries():
            entry = Entry.parse(index, line)
            if not manifest.is_complete:
                self._check_bounds(entry)
            for place, at, listed in self._standings.get(index, ()) if index >= manifest.first else ():
                if _digest(in_force.indexes(at)) != listed:
                    raise InvalidTrace("ledger", f"entry {place} does not list what was in force: one was dropped")
            in_force.add(entry)
            found.entries += manifest.since <= entry.at < manifest.before
            found.unanchored_entries += index >= found.anchors.size and entry.type not in (STANDING, TIMESTAMP)
            if entry.type == POLICY and entry.at < manifest.before:
                found.policies = [*(found.policies if entry.at >= manifest.since else ()), entry]
            if cause := found.anchors.contradiction(index, entry.at):
                found.findings.append(Finding("time", f"entry {index} {cause}", entry.fields.get("executionId")))
            if run := period.add(entry):
                yield run
        yield from period.still_open()
        found.unannounced = period.unannounced

    def _check_bounds(self, entry: Entry) -> None:
        """The first format shows a period to be whole by one entry beyond each of its bounds."""
        manifest = self._manifest
        if entry.type in (OPEN, STANDING):
            raise InvalidTrace("archive", "this ledger records open runs, and the export's format leaves them out")
        cut_before = entry.index == manifest.first > 0 and entry.at >= manifest.since
        if cut_before or (entry.index + 1 == self._end < manifest.checkpoint.size and entry.at < manifest.before):
            raise InvalidTrace("period", f"the entries stop at {entry.at}, inside the period: some may be left out")

    def _note(self, trace: RunTrace, verified: Verified) -> ExportedRun:
        run, found, manifest = trace.run, self.found, self._manifest
        active = run.started_at, max(run.last_at, manifest.checkpoint.signed_at) if run.is_open else run.last_at
        period, seal, start = (manifest.since, manifest.before), verified.seal, self._entries_since
        exported = ExportedRun(
            run.id, run.index, seal, run.is_open, run.commitments, trace.events, active, period, start
        )
        if verified.redacted:
            found.redacted.append(run.id)
        found.traces += 1
        if run.is_open:
            found.open.append(run.id)
        elif run.last_at >= self._manifest.before:
            found.ended_later.append(run.id)
        last = exported.entry_of(exported.seal.event_count - 1)
        found.unanchored_runs += last is None or run.index >= found.anchors.size
        found.findings += misdated_events(exported, found.anchors, manifest.checkpoint.size)
        return exported


def _digest(indexes: list[int]) -> int:
    return int.from_bytes(sha256(repr(indexes).encode()).digest())


def _refuse_runs(check: str, run_ids: list[str], state: str, allowed: bool) -> None:
    if run_ids and not allowed:
        raise InvalidTrace(check, f"run '{run_ids[0]}', among {len(run_ids)} in all, is {state} accepts that")
