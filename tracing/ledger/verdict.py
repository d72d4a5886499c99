"""Says in words what the check of an export has shown, and what it has not."""

from collections.abc import Iterator

from msgspec import Struct

from sealflow.tracing.checkpoint import Checkpoint
from sealflow.tracing.ledger.export_file import FIRST_DAY, LAST_DAY
from sealflow.tracing.ledger.verified import VerifiedArchive

_OWN_WORD = "the server checked its own records: for proof, export the period and run `sealflow ledger query`"


class ExportVerdict(Struct, rename="camel"):
    valid: bool
    checkpoint: Checkpoint
    since: str
    before: str
    traces: int
    facts: list[str]
    limits: list[str]
    """What the check could not see or prove."""
    findings: list[str]
    open: list[str]
    """The runs that were open when the export was made."""
    ended_later: list[str]
    """The runs that were open at the period's end, and have ended since."""
    redacted: list[str]
    missing: list[str]

    def run_lists(self) -> dict[str, list[str]]:
        ended_later = "open at the period's end"
        return {"open": self.open, ended_later: self.ended_later, "redacted": self.redacted, "missing": self.missing}


def verdict_of(found: VerifiedArchive, *, by_server: bool = False) -> ExportVerdict:
    manifest = found.manifest
    return ExportVerdict(
        not found.findings,
        manifest.checkpoint,
        manifest.since,
        manifest.before,
        found.traces,
        list(_facts(found)),
        [*_unseen(found), *([_OWN_WORD] if by_server else _unanchored(found))],
        [str(finding) for finding in found.findings],
        found.open,
        found.ended_later,
        found.redacted,
        found.missing,
    )


def _facts(found: VerifiedArchive) -> Iterator[str]:
    manifest, signed, anchors = found.manifest, found.manifest.checkpoint, found.anchors
    yield f"tenant {signed.tenant_id}, {signed.size} entries on {signed.signed_at}, key {signed.key_id}"
    since = "the ledger's start" if manifest.since.startswith(FIRST_DAY) else manifest.since
    yield f"from {since} to {min(manifest.before, signed.signed_at)}: {found.entries} entries, {found.traces} traces"
    for old in found.kept:
        yield f"extends the checkpoint of {old.signed_at}, with {old.size} entries"
    if anchors.stamps:
        gap = f", at most {anchors.longest_gap} apart" if anchors.longest_gap else ""
        tolerance = f"times were checked with a tolerance of {anchors.tolerance.total_seconds():g} s"
        yield f"{anchors.stamps} time-stamp(s){gap}: {tolerance}"
    for entry in found.policies:
        digest = str(entry.fields.get("digest"))[:16]
        yield f"the tenant's policy from {entry.at}: version {entry.fields.get('version')}, {digest}"
    yield from found.summaries


def _unseen(found: VerifiedArchive) -> Iterator[str]:
    manifest = found.manifest
    yield from found.limits
    if manifest.checkpoint.signed_at < manifest.before < LAST_DAY:
        yield f"the export was made before its period ended on {manifest.before}, so the rest of that is not here"
    if found.missing:
        yield f"{len(found.missing)} run(s) have no trace here, so nothing is known of what they did"
    if found.redacted:
        yield f"{len(found.redacted)} run(s) have erased events"
    if found.open:
        yield f"{len(found.open)} run(s) were open when the export was made, and may have gone on"
    if not manifest.is_complete:
        yield "an export of release 0.1.0 has only the runs that were sealed in its period, and no open ones"
    elif found.unannounced:
        yield f"{found.unannounced} run(s) entered the ledger only when they ended, and count at that time"
    if manifest.is_complete and manifest.before <= manifest.checkpoint.signed_at:
        yield "a retry or an undo that began after the period is not here"


def _unanchored(found: VerifiedArchive) -> Iterator[str]:
    if found.unchecked_stamps:
        yield f"{found.unchecked_stamps} time-stamp(s) are of no authority that --timestamp-root names"
    if not (found.kept or found.anchors.stamps):
        yield "no --checkpoint was given, so a ledger that was rewritten as a whole would not show"
        return
    if found.unanchored_entries or found.unanchored_runs:
        late = f"{found.unanchored_entries} entries and {found.unanchored_runs} run(s)"
        yield f"not yet anchored: {late} go beyond every kept or stamped checkpoint, so they can still be rewritten"
    if not found.is_start_anchored:
        yield "no checkpoint from before the period was kept or stamped, so its start rests on the operator's clock"
