"""Finds out whether anything still uses an upload, so that an erasure can delete the unused ones.

A node can be given a file in any value, so an upload counts as used if an event, a flow or a schedule contains its id.
"""

from collections.abc import Collection

from sealflow.store.access.visibility import Clause, joined
from sealflow.store.db.database import Database, Transaction

_ID_LENGTH = 32
_HEX_AS_ONES = bytes(byte in b"0123456789abcdef" for byte in range(256))
_LONE_ID = b"\0" + b"\1" * _ID_LENGTH + b"\0"
_UPLOAD = "FROM files WHERE tenant = ? AND id = ? AND run IS NULL"


def file_ids_in(text: bytes) -> set[str]:
    """Return every substring that has the form of a file id."""
    # A regular expression would hold the GIL many times as long.
    marks, found, start = b"\0%b\0" % text.translate(_HEX_AS_ONES), set(), -1
    while (start := marks.find(_LONE_ID, start + 1)) >= 0:
        if not text.endswith(b'"salt":"', 0, start):
            found.add(text[start : start + _ID_LENGTH].decode())
    return found


def note_archived_uploads(tenant: str, run_id: str, file_ids: Collection[str], transaction: Transaction) -> None:
    sql = f"INSERT INTO archived_uploads SELECT tenant, id, ? {_UPLOAD}"
    transaction.execute_many(sql, [(run_id, tenant, file_id) for file_id in file_ids])


def release_uploads(tenant: str, run_id: str, file_ids: Collection[str], transaction: Transaction) -> None:
    sql = f"INSERT INTO released_uploads SELECT tenant, id, ?, 1 {_UPLOAD} ON CONFLICT DO NOTHING"
    transaction.execute_many(sql, [(run_id, tenant, file_id) for file_id in file_ids])


class ReleasedUploads:
    """The uploads that erased runs have released, and that may be deleted if nothing else uses them."""

    def __init__(self, database: Database, tenant: str) -> None:
        self._database = database
        self._tenant = tenant

    async def pending(self) -> list[str]:
        sql = "SELECT DISTINCT file_id FROM released_uploads WHERE tenant = ? AND pending = 1 ORDER BY file_id"
        return [file_id for (file_id,) in await self._database.read(sql, (self._tenant,))]

    async def is_used(self, file_id: str, since: str) -> bool:
        """Search for a use of the upload.

        This is slow, as it reads the journal of every run open at or after `since`.
        """
        return bool(await self._database.read(*self._uses(file_id, since)))

    def settle(self, file_id: str, transaction: Transaction) -> None:
        sql = "UPDATE released_uploads SET pending = 0 WHERE tenant = ? AND file_id = ?"
        transaction.execute(sql, (self._tenant, file_id))

    def _uses(self, file_id: str, since: str) -> Clause:
        holds = "instr({}, ?) > 0" if self._database.dialect == "sqlite" else "position(? in {}) > 0"
        key, as_bytes = (self._tenant, file_id), file_id.encode()
        another = "NOT IN (SELECT run_id FROM released_uploads WHERE tenant = ? AND file_id = ?)"
        has_pending_firing = "receipt IN (SELECT cause FROM firings WHERE error IS NULL)"
        in_journal = f"EXISTS (SELECT 1 FROM journal WHERE run = runs.key AND {holds.format('lines')})"
        places = {
            "archived_uploads": Clause(f"file_id = ? AND run_id {another}", (file_id, *key)),
            "flows": Clause(holds.format("attachment"), (as_bytes,)),
            "workflow_versions": Clause(holds.format("definition"), (file_id,)),
            "schedules": Clause(holds.format("plan"), (file_id,)),
            "events": Clause(f"{has_pending_firing} AND {holds.format('data')}", (as_bytes,)),
            "runs": Clause(
                f"coalesce(ended_at, ?) >= ? AND id {another} AND {in_journal}", (since, since, *key, as_bytes)
            ),
        }
        queries = [
            Clause(f"SELECT 1 FROM {table} WHERE tenant = ? AND {sql}", (self._tenant, *values))
            for table, (sql, values) in places.items()
        ]
        anywhere = joined(" UNION ALL ", queries)
        return Clause(f"{anywhere.sql} LIMIT 1", anywhere.values)
