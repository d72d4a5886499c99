"""The export of a range of a ledger as one ZIP file, and its offline check.

`manifest.json` has a signed checkpoint, and the hashes that tie the range to it. `entries.jsonl` has the entries.
`traces/<index>.jsonl` is the trace of each entry that is a seal.
"""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO, cast

import msgspec

from sealflow.tracing.checkpoint import Checkpoint, Count, Hash
from sealflow.tracing.keys import Trusted
from sealflow.tracing.lines import InvalidTrace
from sealflow.tracing.merkle import MerkleTree, entry_leaf, proves_consistency
from sealflow.tracing.seal import SEAL_START, SignedExecutionTrace
from sealflow.tracing.verifier import parse_event, read_lines, verify

MANIFEST, ENTRIES = "manifest.json", "entries.jsonl"
_MAX_MANIFEST_BYTES = 1024 * 1024


def trace_name(index: int) -> str:
    return f"traces/{index}.jsonl"


class Manifest(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    checkpoint: Checkpoint
    since: str
    before: str
    """The bounds of the period, as instants that compare as text. The export also has one entry beyond each bound."""
    first: Count
    """The index of the first entry."""
    peaks: list[Hash]
    """The roots of the complete subtrees of all entries before `first`."""
    consistency: dict[Count, list[Hash]]
    """Consistency proofs by ledger size: for the end of the exported entries, and for a kept checkpoint."""


@dataclass
class VerifiedArchive:
    manifest: Manifest
    entries: int = 0
    """The number of entries within the period."""
    traces: int = 0
    redacted: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """The ids of runs whose seal is in the ledger, and whose trace is not in the archive."""


def verify_archive(
    archive: BinaryIO,
    trusted: Trusted,
    kept: Sequence[Checkpoint] = (),
    *,
    allow_redacted: bool = False,
    allow_missing: bool = False,
    tenant: str | None = None,
) -> VerifiedArchive:
    """Verify an export, or raise InvalidTrace. `kept` are earlier checkpoints, which the ledger must still extend."""
    with _opened(archive) as members:
        with members.open(MANIFEST) as file:
            manifest = msgspec.json.decode(file.read(_MAX_MANIFEST_BYTES), type=Manifest)
        for checkpoint in (manifest.checkpoint, *kept):
            checkpoint.check(trusted)
            if checkpoint.tenant_id != (tenant := tenant or checkpoint.tenant_id):
                raise InvalidTrace("tenant", f"a checkpoint is of tenant '{checkpoint.tenant_id}', not '{tenant}'")
        end = _check_tree(manifest, _entries(members), kept)
        found = VerifiedArchive(manifest)
        unclaimed = {name for name in members.namelist() if not name.endswith("/")} - {MANIFEST, ENTRIES}
        for index, entry in enumerate(_entries(members), manifest.first):
            seal = SignedExecutionTrace.parse(entry) if entry.startswith(SEAL_START) else None
            at = seal.signed_at if seal else parse_event(entry)["at"]
            cut_before = index == manifest.first > 0 and at >= manifest.since
            if cut_before or (index + 1 == end < manifest.checkpoint.size and at < manifest.before):
                raise InvalidTrace("period", f"the entries stop at {at}, inside the period: some may be left out")
            if manifest.since <= at < manifest.before:
                found.entries += 1
                if seal and trace_name(index) in unclaimed:
                    unclaimed.remove(trace_name(index))
                    _check_trace(members, trace_name(index), seal, trusted, found)
                elif seal:
                    found.missing.append(seal.execution_id)
    if unclaimed:
        raise InvalidTrace("archive", f"no entry of the period accounts for {min(unclaimed)!r}")
    _refuse_runs("deletion", found.missing, "in the ledger, and its trace is gone; --allow-missing", allow_missing)
    _refuse_runs("redaction", found.redacted, "redacted; --allow-redacted", allow_redacted)
    return found


@contextmanager
def _opened(archive: BinaryIO) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(archive) as members:
            if len(set(members.namelist())) != len(members.namelist()):
                raise ValueError("two of its files have one name")
            if any(
                member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members.filelist
            ):
                raise ValueError("it is compressed by another method than deflate")
            yield members
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InvalidTrace("archive", f"this is not a whole export of a ledger: {error}") from None


def _entries(members: zipfile.ZipFile) -> Iterator[bytes]:
    with members.open(ENTRIES) as file:
        yield from read_lines(cast(BinaryIO, file))


def _check_tree(manifest: Manifest, entries: Iterator[bytes], kept: Sequence[Checkpoint]) -> int:
    """Check the entries against the checkpoints. Returns the index after the last entry."""
    signed = manifest.checkpoint

    def extends(size: int, root: bytes) -> bool:
        proof = [bytes.fromhex(step) for step in manifest.consistency.get(size, ())]
        return proves_consistency(proof, size, root, signed.size, bytes.fromhex(signed.root))

    if len(manifest.peaks) != manifest.first.bit_count():
        raise InvalidTrace("ledger", "the manifest's peaks do not fit its first index")
    tree = MerkleTree(manifest.first, map(bytes.fromhex, manifest.peaks))
    roots = {tree.count: tree.root()}
    sizes = {checkpoint.size for checkpoint in kept}
    for entry in entries:
        tree.add(entry_leaf(entry))
        if tree.count in sizes:
            roots[tree.count] = tree.root()
    if not extends(tree.count, tree.root()) or (signed.size and tree.count == manifest.first):
        raise InvalidTrace("ledger", "the entries do not give the checkpoint's root: one was altered, added or removed")
    for old in kept:
        root = bytes.fromhex(old.root)
        if old.size > signed.size:
            cause = f"the ledger had {old.size} entries on {old.signed_at}, and this export has {signed.size}"
            raise InvalidTrace("consistency", f"{cause}: some were removed, or the export is the older of the two")
        if old.size not in (0, signed.size, *roots, *manifest.consistency):
            raise InvalidTrace("proof", "the kept checkpoint lies outside the period: export with --checkpoint")
        if not (roots[old.size] == root if old.size in roots else extends(old.size, root)):
            raise InvalidTrace("consistency", f"the ledger was rewritten since the checkpoint of {old.signed_at}")
    return tree.count


def _check_trace(
    members: zipfile.ZipFile, name: str, seal: SignedExecutionTrace, trusted: Trusted, found: VerifiedArchive
) -> None:
    tenant = found.manifest.checkpoint.tenant_id
    try:
        with members.open(name) as file:
            verified = verify(cast(BinaryIO, file), trusted, allow_redacted=True, tenant=tenant)
    except InvalidTrace as error:
        raise InvalidTrace("trace", f"run '{seal.execution_id}' in {name}: {error}") from None
    if verified.seal != seal:
        raise InvalidTrace("seal", f"run '{seal.execution_id}' has another seal than the ledger's: it was signed again")
    found.traces += 1
    if verified.redacted:
        found.redacted.append(seal.execution_id)


def _refuse_runs(check: str, run_ids: list[str], state: str, allowed: bool) -> None:
    if run_ids and not allowed:
        raise InvalidTrace(check, f"run '{run_ids[0]}', among {len(run_ids)} in all, is {state} accepts that")
