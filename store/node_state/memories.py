"""Messages that flows keep from one run to the next."""

import hashlib
from typing import Any

from sealflow.flows.values import decode, encode
from sealflow.store.access.visibility import Clause, Visibility
from sealflow.store.db.database import Database, Write
from sealflow.store.db.locks import Locks, lock_on, needs
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import timestamp


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


class Memories:
    def __init__(self, database: Database, visibility: Visibility) -> None:
        """A user who sees only their own runs finds, counts and clears only the messages that those runs wrote."""
        self._database = database
        self._visibility = visibility

    def _lock(self, name: str) -> Locks:
        return lock_on("memory", self._visibility.tenant, _digest(name))

    def _under(self, name: str) -> Clause:
        sql, values = "tenant = ? AND memory = ?", (self._visibility.tenant, _digest(name))
        if self._visibility.own_only:
            return Clause(f"{sql} AND author = ?", (*values, self._visibility.user_id))
        return Clause(sql, values)

    def adding(self, run: RunRecord, node_id: str, name: str, message: dict[str, Any]) -> Write:
        sql = "INSERT INTO memory_messages (tenant, memory, author, run, node, message) VALUES (?, ?, ?, ?, ?, ?)"
        row = (
            run.tenant,
            _digest(name),
            run.started_by,
            run.key,
            node_id,
            encode(message | {"timestamp": timestamp()}),
        )
        return needs(self._lock(name))(lambda transaction: transaction.execute(sql, row))

    def clearing(self, name: str) -> Write:
        where, values = self._under(name)
        sql = f"DELETE FROM memory_messages WHERE {where}"
        return needs(self._lock(name))(lambda transaction: transaction.execute(sql, values))

    async def count(self, name: str) -> int:
        where, values = self._under(name)
        return int((await self._database.read(f"SELECT count(*) FROM memory_messages WHERE {where}", values))[0][0])

    async def latest(self, name: str, limit: int) -> list[dict[str, Any]]:
        return await self._newest_first(self._under(name), limit)

    async def own(self, limit: int) -> list[dict[str, Any]]:
        written = Clause("tenant = ? AND author = ?", (self._visibility.tenant, self._visibility.user_id))
        return await self._newest_first(written, limit)

    async def _newest_first(self, where: Clause, limit: int) -> list[dict[str, Any]]:
        sql = f"SELECT message FROM memory_messages WHERE {where.sql} ORDER BY key DESC LIMIT ?"
        return [decode(message) for (message,) in await self._database.read(sql, (*where.values, limit))]
