"""The Merkle tree of RFC 9162, built incrementally in logarithmic memory, with inclusion and consistency proofs."""

from collections.abc import Iterable, Sequence
from hashlib import sha256

Span = tuple[int, int]
"""A half-open range of leaf indexes."""


class MerkleTree:
    __slots__ = ("_peaks", "count")

    def __init__(self, count: int = 0, peaks: Iterable[bytes] = ()) -> None:
        self.count = count
        self._peaks = list(peaks)
        """The roots of the complete subtrees, one for each set bit of `count`, largest first."""

    def add(self, leaf: bytes, completed: list[bytes] | None = None) -> None:
        """Add a leaf. `completed` receives the roots of the subtrees that this leaf completes, smallest first."""
        carry = self.count
        while carry & 1:
            leaf = sha256(b"\x01" + self._peaks.pop() + leaf).digest()
            if completed is not None:
                completed.append(leaf)
            carry >>= 1
        self._peaks.append(leaf)
        self.count += 1

    def add_subtree(self, root: bytes, width: int) -> None:
        """Add `width` leaves by their root. It is a power of two that divides the count, as `aligned_spans` gives."""
        carry = self.count // width
        while carry & 1:
            root = _parent(self._peaks.pop(), root)
            carry >>= 1
        self._peaks.append(root)
        self.count += width

    def root(self) -> bytes:
        return root_of(self._peaks)


def root_of(peaks: Sequence[bytes]) -> bytes:
    if not peaks:
        return sha256().digest()
    root = peaks[-1]
    for peak in peaks[-2::-1]:
        root = _parent(peak, root)
    return root


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def peak_spans(start: int, end: int) -> list[Span]:
    """Return the complete subtrees that make up a subtree, largest first."""
    spans = []
    while start < end:
        width = 1 << ((end - start).bit_length() - 1)
        spans.append((start, start + width))
        start += width
    return spans


def aligned_spans(start: int, end: int) -> list[Span]:
    """Return the fewest complete subtrees that make up any range of leaves, in order."""
    spans = []
    while start < end:
        width = min(1 << ((end - start).bit_length() - 1), start & -start or end)
        spans.append((start, start + width))
        start += width
    return spans


def _descend(index: int, size: int, *, until_end: int | None = None) -> tuple[Span, list[Span]]:
    """Walk from the root towards a leaf. Gives where the walk stopped, and the siblings on its way, lowest first."""
    start, end, siblings = 0, size, []
    while end - start > 1 and end != until_end:
        split = start + (1 << ((end - start - 1).bit_length() - 1))
        siblings.append((split, end) if index < split else (start, split))
        start, end = (start, split) if index < split else (split, end)
    return (start, end), siblings[::-1]


def inclusion_spans(index: int, size: int) -> list[Span]:
    """Return the subtrees whose roots prove that a leaf is in a tree (RFC 9162, 2.1.3)."""
    return _descend(index, size)[1]


def consistency_spans(old_size: int, size: int) -> list[Span]:
    """Return the subtrees whose roots prove that a tree only grew (RFC 9162, 2.1.4)."""
    if old_size == 0:
        return []
    last, siblings = _descend(old_size - 1, size, until_end=old_size)
    return [last, *siblings] if last[0] else siblings


def proves_inclusion(proof: Sequence[bytes], leaf: bytes, index: int, size: int, root: bytes) -> bool:
    if not 0 <= index < size or len(proof) != len(spans := inclusion_spans(index, size)):
        return False
    for sibling, (start, _) in zip(proof, spans, strict=True):
        leaf = _parent(leaf, sibling) if start > index else _parent(sibling, leaf)
    return leaf == root


def proves_consistency(proof: Sequence[bytes], old_size: int, old_root: bytes, size: int, root: bytes) -> bool:
    if not 0 <= old_size <= size or len(proof) != len(consistency_spans(old_size, size)):
        return False
    if old_size == 0:
        return old_root == root_of([])
    last, siblings = _descend(old_size - 1, size, until_end=old_size)
    old, *rest = proof if last[0] else [old_root, *proof]
    new = old
    for sibling, (start, _) in zip(rest, siblings, strict=True):
        if start < old_size:
            old, new = _parent(sibling, old), _parent(sibling, new)
        else:
            new = _parent(new, sibling)
    return (old, new) == (old_root, root)


def entry_leaf(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()
