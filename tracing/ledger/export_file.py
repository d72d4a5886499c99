"""An export as a ZIP file, and the check that its entries are a ledger's. See `docs/reference/trace-format.md`."""

import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO, Literal, cast

import msgspec

from sealflow.tracing.checkpoint import Checkpoint, Count, Hash
from sealflow.tracing.ledger.runs import LedgerRun
from sealflow.tracing.lines import InvalidTrace
from sealflow.tracing.merkle import MerkleTree, aligned_spans, entry_leaf, proves_consistency
from sealflow.tracing.verifier import read_lines

MANIFEST, ENTRIES, CARRIED = "manifest.json", "entries.jsonl", "carried.jsonl"
FIRST_DAY, LAST_DAY = "1970-01-01", "9000-01-01"
"""The bounds of a period for which none were given."""
_MAX_MANIFEST_BYTES = 1024 * 1024


def trace_name(run: LedgerRun) -> str:
    return f"{'traces' if run.seal_line else 'open'}/{run.index}.jsonl"


class Manifest(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    checkpoint: Checkpoint
    since: str
    before: str
    """The bounds of the period, as instants that compare as text."""
    first: Count
    """The index of the first entry."""
    peaks: list[Hash]
    """The roots of the complete subtrees between the last carried entry, or the ledger's start, and `first`."""
    consistency: dict[Count, list[Hash]] = {}
    """In the first format only: proofs by ledger size, for the end of the entries and for a kept checkpoint."""
    format: Literal["sealflow-export/1", "sealflow-export/2"] = "sealflow-export/1"
    lacks: dict[str, int] = {}
    """How many traces the exporter could not include, by cause. The verifier finds that out for itself."""

    @property
    def is_complete(self) -> bool:
        """The first format has only the runs that were sealed in the period, and one entry beyond each bound."""
        return self.format != "sealflow-export/1"


class Carried(msgspec.Struct, forbid_unknown_fields=True):
    """An entry from before `first` that is in force there."""

    index: Count
    entry: str
    skipped: list[Hash]
    """The roots of the complete subtrees since the last carried entry. Together these prove each one's inclusion."""


_decode_carried = msgspec.json.Decoder(Carried).decode


class ExportFile:
    def __init__(self, members: zipfile.ZipFile) -> None:
        self.members = members
        with members.open(MANIFEST) as file:
            self.manifest = msgspec.json.decode(file.read(_MAX_MANIFEST_BYTES), type=Manifest)

    def open(self, name: str) -> BinaryIO:
        return cast(BinaryIO, self.members.open(name))

    def lines(self, name: str) -> Iterator[bytes]:
        with self.open(name) as file:
            yield from read_lines(file)

    def carried(self) -> Iterator[Carried]:
        return map(_decode_carried, self.lines(CARRIED) if self.manifest.is_complete else ())

    def entries(self) -> Iterator[tuple[int, bytes]]:
        """Yield each entry with its index, the carried ones first."""
        yield from ((one.index, one.entry.encode()) for one in self.carried())
        yield from enumerate(self.lines(ENTRIES), self.manifest.first)

    def check_tree(self, kept: Sequence[Checkpoint], sizes: Collection[int]) -> tuple[int, dict[int, bytes]]:
        """Check the entries against the checkpoints. Returns the index after the last, and the roots at `sizes`."""
        manifest, signed, tree = self.manifest, self.manifest.checkpoint, MerkleTree()
        for one in self.carried():
            _skip(tree, one.index, one.skipped)
            tree.add(entry_leaf(one.entry.encode()))
        _skip(tree, manifest.first, manifest.peaks)
        roots, wanted = {tree.count: tree.root()}, {*sizes, *(old.size for old in kept)}
        for entry in self.lines(ENTRIES):
            tree.add(entry_leaf(entry))
            if tree.count in wanted:
                roots[tree.count] = tree.root()
        is_cut = tree.count != signed.size if manifest.is_complete else signed.size and tree.count == manifest.first
        if is_cut or not self._extends(tree.count, tree.root()):
            cause = "the entries do not give the checkpoint's root: one was altered, added or removed"
            raise InvalidTrace("ledger", cause)
        for old in kept:
            self._check_kept(old, roots)
        return tree.count, roots

    def _extends(self, size: int, root: bytes) -> bool:
        signed, proof = self.manifest.checkpoint, [*map(bytes.fromhex, self.manifest.consistency.get(size, ()))]
        return proves_consistency(proof, size, root, signed.size, bytes.fromhex(signed.root))

    def _check_kept(self, old: Checkpoint, roots: dict[int, bytes]) -> None:
        root, size = bytes.fromhex(old.root), self.manifest.checkpoint.size
        if old.size > size:
            cause = f"the ledger had {old.size} entries on {old.signed_at}, and this export has {size}"
            raise InvalidTrace("consistency", f"{cause}: some were removed, or the export is the older of the two")
        if old.size not in (0, size, *roots, *self.manifest.consistency):
            raise InvalidTrace("proof", "the kept checkpoint lies outside the period: export with --checkpoint")
        if not (roots[old.size] == root if old.size in roots else self._extends(old.size, root)):
            raise InvalidTrace("consistency", f"the ledger was rewritten since the checkpoint of {old.signed_at}")


def _skip(tree: MerkleTree, to: int, roots: list[str]) -> None:
    spans = aligned_spans(tree.count, to)
    if to < tree.count or len(spans) != len(roots):
        raise InvalidTrace("ledger", f"the hashes that lead to entry {to} do not fit its index")
    for (start, end), root in zip(spans, roots, strict=True):
        tree.add_subtree(bytes.fromhex(root), end - start)


@contextmanager
def reading_export() -> Iterator[None]:
    """Report any fault of the file as InvalidTrace."""
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InvalidTrace("archive", f"this is not a whole export of a ledger: {error}") from None


def open_export(archive: BinaryIO) -> ExportFile:
    """Read an export's directory and manifest. Nothing is verified yet."""
    with reading_export():
        members = zipfile.ZipFile(archive)
        if len(members.NameToInfo) != len(members.filelist):
            raise ValueError("two of its files have one name")
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members.filelist):
            raise ValueError("it is compressed by another method than deflate")
        return ExportFile(members)
