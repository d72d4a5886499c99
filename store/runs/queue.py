"""The queue of runs that wait under a concurrency limit."""

from collections.abc import Callable

from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import SHARED, brief_lock_on, needs
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import timestamp

_COUNT_ACTIVE = "SELECT count(CASE WHEN tenant = ? THEN 1 END) FROM runs WHERE due_at <= ?"
"""Written this way, the query reads only the runs that need a worker, however many the tenant has had."""
_ROWS = "FROM run_queue q JOIN runs r ON r.key = q.run WHERE q.tenant = ? AND q.stage"
_BATCH_SIZE = 100


@needs(SHARED)
def enqueue(run: RunRecord, lane_limit: int | None, transaction: Transaction) -> None:
    lane = run.workflow_id or f"name {run.flow_name}"
    sql = "INSERT INTO run_queue VALUES (?, ?, ?, ?, 'waiting')"
    transaction.execute(sql, (run.key, run.tenant, lane, lane_limit))


class RunQueue:
    """Chooses which queued runs may start, within the limits of their tenant and their flow."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def active_runs(self, tenant: str) -> int:
        count: int = (await self._database.read(_COUNT_ACTIVE, (tenant, timestamp())))[0][0]
        return count

    async def has_waiting(self, tenant: str, count: int) -> bool:
        """Whether at least this many of a tenant's runs wait. It reads no more than that many, and the cancelled."""
        # The first query needs only the index. A cancelled run keeps its row until its turn comes.
        in_index = "FROM run_queue WHERE tenant = ? AND stage = 'waiting'"
        for rows in (in_index, f"{_ROWS} = 'waiting' AND r.ended_at IS NULL"):
            if not await self._database.read(f"SELECT 1 {rows} LIMIT 1 OFFSET ?", (tenant, count - 1)):
                return False
        return True

    async def tenants(self) -> list[str]:
        """Return the tenants that have queued runs."""
        sql = "SELECT DISTINCT tenant FROM run_queue WHERE stage IN ('waiting', 'chosen')"
        return [tenant for (tenant,) in await self._database.read(sql)]

    async def choose(self, tenant: str, limit: int, is_ours: Callable[[str], bool]) -> list[tuple[int, str]]:
        """Reserve slots for the oldest runs that fit, on this process's task queues. Returns their keys and ids.

        Runs that were chosen before a crash and never admitted are returned again.
        """

        def reserve(transaction: Transaction) -> list[tuple[int, str]]:
            keys = _admissible(transaction, tenant, limit, is_ours)
            transaction.execute_many("UPDATE run_queue SET stage = 'chosen' WHERE run = ?", zip(keys))
            chosen = transaction.execute(f"SELECT r.key, r.id, r.queue {_ROWS} = 'chosen' ORDER BY q.run", (tenant,))
            return [(key, run_id) for key, run_id, queue in chosen if is_ours(queue)]

        return await self._database.write(reserve, locks=brief_lock_on("queue", tenant))

    async def mark_admitted(self, tenant: str, key: int) -> None:
        def mark(transaction: Transaction) -> None:
            # Only a flow's limit needs to know of a run that has started.
            transaction.execute("DELETE FROM run_queue WHERE run = ? AND lane_limit IS NULL", (key,))
            transaction.execute("UPDATE run_queue SET stage = 'admitted' WHERE tenant = ? AND run = ?", (tenant, key))

        await self._database.write(mark, locks=brief_lock_on("queue", tenant))


def _admissible(transaction: Transaction, tenant: str, limit: int, is_ours: Callable[[str], bool]) -> list[int]:
    ended = f"SELECT q.run {_ROWS} = 'admitted' AND r.ended_at IS NOT NULL"
    transaction.execute(f"DELETE FROM run_queue WHERE run IN ({ended})", (tenant,))
    ((chosen,),) = transaction.execute(f"SELECT count(*) {_ROWS} = 'chosen'", (tenant,))
    ((active_runs,),) = transaction.execute(_COUNT_ACTIVE, (tenant, timestamp()))
    room = min(limit - active_runs - chosen, _BATCH_SIZE)
    if room <= 0:
        return []
    admissible: list[int] = []
    sql = f"SELECT q.lane, count(*) {_ROWS} IN ('chosen', 'admitted') GROUP BY q.lane"
    held: dict[str, int] = dict(transaction.execute(sql, (tenant,)))
    for lane, queue in transaction.execute(f"SELECT DISTINCT q.lane, r.queue {_ROWS} = 'waiting'", (tenant,)):
        sql = f"SELECT q.run, q.lane_limit {_ROWS} = 'waiting' AND q.lane = ? AND r.queue = ? ORDER BY q.run LIMIT ?"
        for key, lane_limit in transaction.execute(sql, (tenant, lane, queue, room)) if is_ours(queue) else ():
            if lane_limit is not None and held.get(lane, 0) >= lane_limit:
                break
            held[lane] = held.get(lane, 0) + 1
            admissible.append(key)
    return sorted(admissible)[:room]
