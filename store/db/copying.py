"""Copies one whole store into another, of either kind, whatever tables they have."""

from collections.abc import Callable, Iterable, Iterator

from sealflow.flows.errors import Invalid, SealflowError
from sealflow.store.db.database import Database, Row, Transaction

_PROCESS_TABLES = ("migrations", "workers", "knocks", "scrubs")
"""These tables describe one database and its processes, so they are not copied."""
_BATCH_BYTES = 4 * 1024 * 1024


def require_empty(target: Database, transaction: Transaction) -> None:
    for table in sorted(target.tables().keys() - set(_PROCESS_TABLES)):
        if transaction.execute(f'SELECT 1 FROM "{table}" LIMIT 1'):
            raise SealflowError(
                f"the destination is in use (its table '{table}' has rows), and is never overwritten: "
                "give a new data folder or an empty database"
            )


def copy_store(source: Database, target: Database, finish: Callable[[Transaction], None] | None = None) -> int:
    """Copy a snapshot of `source` in one transaction, with the writes of `finish`. Returns the number of runs.

    A table that only one kind of database has is an index, which that database rebuilds from the other tables.
    """
    offered, wanted = source.tables(), target.tables()

    def copy(transaction: Transaction) -> int:
        require_empty(target, transaction)
        with source.snapshot() as rows_of:
            for table in sorted(offered.keys() & wanted.keys() - set(_PROCESS_TABLES)):
                columns = [f'"{column}"' for column in wanted[table] if column in offered[table]]
                insert = f'INSERT INTO "{table}" ({", ".join(columns)}) VALUES ({", ".join("?" * len(columns))})'
                try:
                    for batch in _batches(rows_of(f'SELECT {", ".join(columns)} FROM "{table}"')):
                        transaction.execute_many(insert, batch)
                        transaction.execute("SELECT 1")  # This flushes buffered statements, which bounds memory.
                except Invalid as error:
                    raise SealflowError(f"cannot copy the table '{table}': {error}") from None
        target.reset_key_sequences(transaction)
        if finish:
            finish(transaction)
        return int(transaction.execute("SELECT count(*) FROM runs")[0][0])

    return target.transact(copy)


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += sum(len(value) if isinstance(value, str | bytes) else 8 for value in row)
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
