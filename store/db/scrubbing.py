"""Clears deleted data out of the database's files, while commits go on.

The work is queued in the table `scrubs`, in the transaction that deletes the data. So it survives a restart, and any
process may do it.
"""

from collections.abc import Collection

from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import SHARED, needs

FREE_PAGES = "(free pages)"
LOG = "(log)"
_EVERY_TABLE = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name <> 'scrubs'"
"""Only a SQLite database from an earlier release has a scrub that is `held`."""


@needs(SHARED)
def queue_scrub(tables: Collection[str], transaction: Transaction) -> None:
    targets = [*tables, LOG]
    if transaction.execute("DELETE FROM scrubs WHERE stage = 'held' RETURNING key"):
        # The free pages come first, as a table may take one of them, with its old content, until they are cleared.
        targets = [FREE_PAGES, *(table for (table,) in transaction.execute(_EVERY_TABLE)), LOG]
    rows = ", ".join(["(?, 'due')"] * len(targets))
    transaction.execute(f"INSERT INTO scrubs (target, stage) VALUES {rows}", targets)


async def finish_scrubs(database: Database) -> None:
    """Do all the work that has been queued so far."""
    [(last,)] = await database.read("SELECT max(key) FROM scrubs WHERE stage <> 'held'")
    while last and await database.read("SELECT 1 FROM scrubs WHERE key <= ? LIMIT 1", (last,)):
        await database.scrub_step()
