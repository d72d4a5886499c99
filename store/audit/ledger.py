"""Each tenant's append-only Merkle log.

An append is one insert in the caller's transaction, and the entries without an index are an outbox. They get their
index and their hashes in batches: in the background, and before each checkpoint, where every reader begins.
"""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import encode
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import SHARED, brief_lock_on, needs
from sealflow.store.errors import IntegrityError
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.ledger.entries import OPEN, RUN_TYPES, Entry
from sealflow.tracing.lines import leaf_of, timestamp
from sealflow.tracing.merkle import MerkleTree, Span, entry_leaf, peak_spans, root_of

_INSERT = "INSERT INTO ledger (tenant, at, sealed_run, kind, entry) VALUES (?, ?, ?, ?, ?)"
_OF_KIND = "SELECT leaf_index, entry FROM ledger WHERE tenant = ? AND kind = ?"
_LATEST = f"{_OF_KIND} ORDER BY key DESC LIMIT 1"
_BATCH = 2000
_HASH_BYTES = 32


def append_to_ledger(transaction: Transaction, tenant: str, kind: str, fields: Mapping[str, Any]) -> None:
    """Append `{"type": kind, "at": now, **fields}`. An entry can never be erased, so it must hold nothing private.

    One with a `subject` stays in force, and later exports carry it. `tracing/ledger/entries.py` says until when.
    """
    entry = {"type": kind, "at": timestamp(), **fields}
    transaction.execute(_INSERT, (tenant, entry["at"], None, None if kind in RUN_TYPES else kind, encode(entry)))


def note_opened(transaction: Transaction, run: RunRecord, lines: bytes) -> None:
    """Enter a run with the hash of its first event, in the commit that accepts it."""
    first = {"eventCount": 1, "contentHash": leaf_of(lines.partition(b"\n")[0]).hex()}
    append_to_ledger(transaction, run.tenant, OPEN, {"at": run.started_at, "executionId": run.id, **first})


@needs(SHARED)
def note_seal(run: RunRecord, sealed: Event, transaction: Transaction) -> None:
    """Append a run's seal to the ledger, byte for byte and with the seal's own time."""
    at = sealed["line"].partition(b'"signedAt":"')[2].partition(b'"')[0].decode()
    transaction.execute(_INSERT, (run.tenant, at, run.id, None, sealed["line"]))


class Ledger:
    """Reads a tenant's ledger: its entries, and the subtree roots from which proofs are made."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def tenants_behind(self) -> list[str]:
        sql = "SELECT DISTINCT tenant FROM ledger WHERE leaf_index IS NULL"
        return [tenant for (tenant,) in await self._database.read(sql)]

    async def size(self, tenant: str) -> int:
        """Add every committed entry to the Merkle tree, and return the number of entries."""
        while True:
            size, added = await self._database.write(partial(_extend, tenant), locks=brief_lock_on("ledger", tenant))
            if added < _BATCH:
                return size

    async def roots(self, tenant: str, spans: Sequence[Span]) -> list[bytes]:
        """Return the root hash of each span's subtree."""
        peaks = [peak_spans(*span) for span in spans]
        wanted, hashes = [peak for group in peaks for peak in group], dict[int, bytes]()
        for start in range(0, len(wanted), _BATCH):
            hashes.update(await self._database.read(*_hashes_query(tenant, wanted[start : start + _BATCH])))
        return [root_of(_pick(hashes, group)) for group in peaks]

    async def entries(self, tenant: str, start: int, end: int) -> AsyncIterator[bytes]:
        sql = "SELECT entry FROM ledger WHERE tenant = ? AND leaf_index >= ? AND leaf_index < ? ORDER BY leaf_index"
        for first in range(start, end, _BATCH):
            for (entry,) in await self._database.read(sql, (tenant, first, min(first + _BATCH, end))):
                yield entry

    async def find_seal(self, tenant: str, run_id: str, size: int) -> tuple[int, bytes] | None:
        """Return the index and the entry of a run's seal, if it is among the first `size` entries."""
        sql = (
            "SELECT leaf_index, entry FROM ledger WHERE tenant = ? AND sealed_run = ? AND leaf_index < ? "
            "ORDER BY leaf_index DESC LIMIT 1"
        )
        rows = await self._database.read(sql, (tenant, run_id, size))
        return (rows[0][0], rows[0][1]) if rows else None

    async def entries_at(self, tenant: str, indexes: Sequence[int]) -> AsyncIterator[list[tuple[int, bytes]]]:
        """Yield the entries at these ascending indexes, a page at a time."""
        for start in range(0, len(indexes), _BATCH):
            page = indexes[start : start + _BATCH]
            among = f"leaf_index IN ({', '.join('?' * len(page))})"
            sql = f"SELECT leaf_index, entry FROM ledger WHERE tenant = ? AND {among} ORDER BY leaf_index"
            yield [(index, entry) for index, entry in await self._database.read(sql, (tenant, *page))]

    async def first_since(self, tenant: str, since: str, size: int) -> int:
        """Return the index of the first entry from this time or later, or else `size`."""
        sql = "SELECT min(leaf_index) FROM ledger WHERE tenant = ? AND leaf_index < ? AND at >= ?"
        ((first,),) = await self._database.read(sql, (tenant, size, since))
        return size if first is None else int(first)

    async def latest(self, tenant: str, kind: str) -> bytes | None:
        """Return the last entry of a type that is not a run's."""
        rows = await self._database.read(_LATEST, (tenant, kind))
        return rows[0][1] if rows else None

    async def last_before(self, tenant: str, kind: str, index: int) -> Entry | None:
        """Return the last entry of a type that is not a run's, among those before an index."""
        # The plus keeps SQLite on the index by type.
        sql = f"{_OF_KIND} AND +leaf_index < ? ORDER BY key DESC LIMIT 1"
        rows = await self._database.read(sql, (tenant, kind, index))
        return Entry.parse(*rows[0]) if rows else None

    async def append(self, tenant: str, kind: str, fields: Mapping[str, Any]) -> None:
        commit = partial(append_to_ledger, tenant=tenant, kind=kind, fields=fields)
        await self._database.write(commit, locks=brief_lock_on("ledger", tenant))

    async def append_after(self, tenant: str, previous: bytes | None, kind: str, fields: Mapping[str, Any]) -> None:
        """Append an entry, unless another process has added one of its type since `previous`."""

        def commit(transaction: Transaction) -> None:
            if next((entry for _, entry in transaction.execute(_LATEST, (tenant, kind))), None) == previous:
                append_to_ledger(transaction, tenant, kind, fields)

        await self._database.write(commit, locks=brief_lock_on("ledger", tenant))

    async def tenants(self) -> list[str]:
        sql = "SELECT tenant FROM ledger_sizes UNION SELECT tenant FROM ledger WHERE leaf_index IS NULL"
        return [tenant for (tenant,) in await self._database.read(sql)]


def _extend(tenant: str, transaction: Transaction) -> tuple[int, int]:
    lock = (
        "INSERT INTO ledger_sizes VALUES (?, 0) ON CONFLICT (tenant) DO UPDATE SET size = ledger_sizes.size "
        "RETURNING size"
    )
    ((size,),) = transaction.execute(lock, (tenant,))
    peaks = peak_spans(0, size)
    tree = MerkleTree(size, _pick(dict(transaction.execute(*_hashes_query(tenant, peaks))), peaks))
    placed = []
    sql = f"SELECT key, entry FROM ledger WHERE tenant = ? AND leaf_index IS NULL ORDER BY key LIMIT {_BATCH}"
    for key, entry in transaction.execute(sql, (tenant,)):
        hashes = [entry_leaf(entry)]
        tree.add(hashes[0], hashes)
        placed.append((tree.count - 1, b"".join(hashes), key))
    transaction.execute_many("UPDATE ledger SET leaf_index = ?, hashes = ? WHERE key = ?", placed)
    transaction.execute("UPDATE ledger_sizes SET size = ? WHERE tenant = ?", (tree.count, tenant))
    return tree.count, len(placed)


def _hashes_query(tenant: str, complete: Iterable[Span]) -> tuple[str, list[Any]]:
    # -1 matches nothing, and keeps the list from being empty.
    lasts = [-1, *{end - 1 for _, end in complete}]
    sql = f"SELECT leaf_index, hashes FROM ledger WHERE tenant = ? AND leaf_index IN ({', '.join('?' * len(lasts))})"
    return sql, [tenant, *lasts]


def _pick(hashes: Mapping[int, bytes], complete: Iterable[Span]) -> list[bytes]:
    """Return the root of each complete subtree, which is stored in the row of its last leaf."""
    roots = []
    for start, end in complete:
        if end - 1 not in hashes:
            raise IntegrityError(f"integrity error: entry {end - 1} of the ledger was removed")
        offset = ((end - start).bit_length() - 1) * _HASH_BYTES
        roots.append(hashes[end - 1][offset : offset + _HASH_BYTES])
    return roots
