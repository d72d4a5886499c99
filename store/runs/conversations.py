"""The order of each conversation's turns. A turn's number is taken in the commit that accepts its run."""

from typing import Any, NamedTuple

from sealflow.flows.errors import Conflict
from sealflow.store.db.database import Database, Transaction, Write
from sealflow.store.db.locks import Locks, lock_on, needs

_OWNED = "tenant = ? AND workflow_id = ? AND owner = ?"
_SELECT = """SELECT conversation, number, (SELECT id FROM runs WHERE key = t.run), context_cleared, variables_cleared
FROM turns t"""
_IS_LAST = """NOT EXISTS (SELECT 1 FROM turns u WHERE (u.tenant, u.workflow_id, u.owner, u.conversation)
= (t.tenant, t.workflow_id, t.owner, t.conversation) AND u.number > t.number)"""


class TurnTaken(Conflict):
    """Another turn of the conversation was accepted first."""


class Turn(NamedTuple):
    conversation: str
    number: int
    run_id: str
    context_cleared: int
    variables_cleared: int


class Conversations:
    """One owner's conversations with one flow. Other owners' conversations cannot be reached through this object."""

    def __init__(self, database: Database, tenant: str, flow_id: str, owner: str) -> None:
        self._database = database
        self.key = tenant, flow_id, owner

    def _lock(self, conversation: str) -> Locks:
        return lock_on("conversation", *self.key, conversation)

    async def _where(self, condition: str, *values: Any) -> list[Turn]:
        rows = await self._database.read(f"{_SELECT} WHERE {_OWNED} AND {condition}", (*self.key, *values))
        return [Turn(*row) for row in rows]

    async def turns(self, conversation: str, *, limit: int, offset: int = 0) -> list[Turn]:
        """Return a conversation's turns, newest first."""
        return await self._where("conversation = ? ORDER BY number DESC LIMIT ? OFFSET ?", conversation, limit, offset)

    async def last(self, conversation: str) -> Turn | None:
        return next(iter(await self.turns(conversation, limit=1)), None)

    async def page(self, *, limit: int, offset: int) -> list[Turn]:
        """Return the last turn of each conversation, newest first."""
        return await self._where(f"{_IS_LAST} ORDER BY run DESC LIMIT ? OFFSET ?", limit, offset)

    async def of_run(self, run_key: int) -> Turn | None:
        return next(iter(await self._where("run = ?", run_key)), None)

    async def with_transcript(self, digest: str) -> list[Turn]:
        """Return the latest turns that answered this transcript. Turns that end their conversation come first."""
        return await self._where(f"transcript = ? ORDER BY {_IS_LAST} DESC, run DESC LIMIT 20", digest)

    def add(self, conversation: str, number: int, run_id: str, transcript: str | None) -> Write:
        """Return the write that adds a turn. The write raises TurnTaken if the number is in use."""

        @needs(self._lock(conversation))
        def write(transaction: Transaction) -> None:
            if not transaction.execute(
                "INSERT INTO turns VALUES (?, ?, ?, ?, ?, (SELECT key FROM runs WHERE tenant = ? AND id = ?), ?, 0, 0) "
                "ON CONFLICT DO NOTHING RETURNING number",
                (*self.key, conversation, number, self.key[0], run_id, transcript),
            ):
                raise TurnTaken(f"turn {number} is taken")

        return write

    async def clear(self, turn: Turn, *, context: bool, variables: bool) -> None:
        await self._database.execute(
            "UPDATE turns SET context_cleared = context_cleared | ?, variables_cleared = variables_cleared | ? "
            f"WHERE {_OWNED} AND conversation = ? AND number >= ?",
            (int(context), int(variables), *self.key, turn.conversation, turn.number),
            locks=self._lock(turn.conversation),
        )

    async def delete(self, conversation: str) -> None:
        await self._database.execute(
            f"DELETE FROM turns WHERE {_OWNED} AND conversation = ?",
            (*self.key, conversation),
            locks=self._lock(conversation),
        )
