"""The queue of runs that wait for their start time, or under a concurrency limit.

A run's row goes through these stages, and skips those that do not apply to it.

    arriving   Its start time has not come, or no pass over the queue has seen its key yet.
    blocked    Its key is at its limit. No pass reads these rows, but for the first ones of a key that has a free place.
    waiting    It waits for room under the limits of its flow and its tenant.
    chosen     A process is about to admit it.
    admitted   It has started, and counts against its flow and its key until it ends.

Only the holder of the tenant's lock changes a row. So the commit that ends a run just leaves a note of that.
"""

from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import encode
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import SHARED, Locks, brief_lock_on, needs
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import timestamp

_COUNT_ACTIVE = "SELECT count(CASE WHEN tenant = ? THEN 1 END) FROM runs WHERE due_at <= ?"
"""Written this way, the query reads only the runs that need a worker, however many the tenant has had."""
_ROWS = "FROM run_queue q JOIN runs r ON r.key = q.run WHERE q.tenant = ? AND q.stage"
_DUE = "FROM run_queue {} WHERE stage = 'arriving' AND start_at <= ?"
_OF_KEY = "FROM run_queue WHERE key_digest = ? AND stage"
_IN_ORDER = "ORDER BY priority DESC, run"
_BATCH_SIZE = 100


class Place(NamedTuple):
    """What a queued run waits for. The fields are named after the columns, and `lane` stands for the run's flow."""

    lane: str
    lane_limit: int | None
    priority: int
    start_at: str
    key_digest: str | None
    key_limit: int | None

    @classmethod
    def of(cls, run: RunRecord, start: Event, lane_limit: int | None, key_limit: int | None) -> "Place":
        lane, key = run.workflow_id or f"name {run.flow_name}", start.get("concurrencyKey")
        digest = None if key is None else sha256(encode([run.tenant, lane, key])).hexdigest()
        return cls(lane, lane_limit, start.get("priority", 0), start.get("startAt", ""), digest, key_limit)


def queue_lock(tenant: str) -> Locks:
    return brief_lock_on("queue", tenant)


@needs(SHARED)
def enqueue(run: RunRecord, place: Place, transaction: Transaction) -> None:
    stage = "arriving" if place.start_at or place.key_digest else "waiting"
    sql = f"INSERT INTO run_queue (run, tenant, stage, {', '.join(Place._fields)}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    transaction.execute(sql, (run.key, run.tenant, stage, *place))


@needs(SHARED)
def note_queued_run_ended(run: RunRecord, sealed: Event, transaction: Transaction) -> None:
    if sealed["queued"]:
        transaction.execute("INSERT INTO run_queue_endings VALUES (?, ?) ON CONFLICT DO NOTHING", (run.key, run.tenant))


def leave_queue(run_key: int, transaction: Transaction) -> None:
    """Give the place of a run that has ended to the next of its key. The caller holds the `queue_lock`."""
    transaction.execute("DELETE FROM run_queue_endings WHERE run = ?", (run_key,))
    for (digest,) in transaction.execute("DELETE FROM run_queue WHERE run = ? RETURNING key_digest", (run_key,)):
        if digest:
            _unblock(transaction, digest)


class RunQueue:
    """Chooses which queued runs may start, within the limits of their tenant, their flow and their key."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # SQLite has no statistics, and might read all the runs whose start is still far off.
        self._due = _DUE.format("INDEXED BY run_queue_by_start" * (database.dialect == "sqlite"))

    async def active_runs(self, tenant: str) -> int:
        count: int = (await self._database.read(_COUNT_ACTIVE, (tenant, timestamp())))[0][0]
        return count

    async def full_part(self, tenant: str, place: Place, count: int) -> str | None:
        """Name a part of the queue that the run would pass through, and that holds `count` runs already.

        The parts are counted apart, so that one key's backlog, or next week's runs, keep no other run out.
        """
        parts = {"the tenant's queue of runs": ("q.tenant = ? AND stage = 'waiting'", tenant)}
        if place.start_at:
            parts["the tenant's queue of delayed runs"] = "q.tenant = ? AND stage = 'arriving'", tenant
        if place.key_digest:
            parts["the queue of runs with this key"] = "key_digest = ? AND stage = 'blocked'", place.key_digest
        for name, (condition, value) in parts.items():
            # The first query needs only the index. A cancelled run keeps its row until the next pass.
            for join in ("", "JOIN runs r ON r.key = q.run AND r.ended_at IS NULL"):
                sql = f"SELECT 1 FROM run_queue q {join} WHERE {condition} LIMIT 1 OFFSET ?"
                if not await self._database.read(sql, (value, count - 1)):
                    break
            else:
                return name
        return None

    async def tenants(self) -> list[str]:
        """Return the tenants in whose queues a pass may find work."""
        sql = (
            "SELECT tenant FROM run_queue WHERE stage IN ('waiting', 'chosen') "
            f"UNION SELECT tenant {self._due} UNION SELECT tenant FROM run_queue_endings"
        )
        return [tenant for (tenant,) in await self._database.read(sql, (timestamp(),))]

    async def has_blocked(self) -> bool:
        # The order keeps PostgreSQL on the index.
        sql = "SELECT 1 FROM run_queue WHERE stage = 'blocked' ORDER BY tenant, lane LIMIT 1"
        return bool(await self._database.read(sql))

    async def note_unsealed_endings(self) -> None:
        """Find the queued runs that ended and left no note, as one with a corrupt journal does."""
        sql = "SELECT run, q.tenant FROM run_queue q WHERE (SELECT ended_at FROM runs WHERE key = run) IS NOT NULL"
        if ended := await self._database.read(sql):
            sql = "INSERT INTO run_queue_endings VALUES (?, ?) ON CONFLICT DO NOTHING"
            await self._database.write(lambda transaction: transaction.execute_many(sql, ended))

    async def choose(
        self, tenant: str, limit: int, is_ours: Callable[[str], bool]
    ) -> tuple[list[tuple[int, str]], bool]:
        """Reserve slots for the first runs that fit, on this process's task queues.

        Returns their keys and ids, and whether another pass has more to do at once. Runs that were chosen before a
        crash and never admitted are returned again.
        """

        def reserve(transaction: Transaction) -> tuple[list[tuple[int, str]], bool]:
            ended = transaction.execute(
                "SELECT run FROM run_queue_endings WHERE tenant = ? ORDER BY run LIMIT ?", (tenant, _BATCH_SIZE)
            )
            for (key,) in ended:
                leave_queue(key, transaction)
            arrived = self._take_arrivals(transaction, tenant)
            keys = _admissible(transaction, tenant, limit, is_ours)
            transaction.execute_many("UPDATE run_queue SET stage = 'chosen' WHERE run = ?", zip(keys))
            chosen = transaction.execute(f"SELECT r.key, r.id, r.queue {_ROWS} = 'chosen' {_IN_ORDER}", (tenant,))
            ours = [(key, run_id) for key, run_id, queue in chosen if is_ours(queue)]
            return ours, _BATCH_SIZE in (len(ended), arrived)

        return await self._database.write(reserve, locks=queue_lock(tenant))

    def _take_arrivals(self, transaction: Transaction, tenant: str) -> int:
        sql = f"SELECT run, key_digest {self._due} AND tenant = ? ORDER BY start_at, run LIMIT ?"
        arrivals = transaction.execute(sql, (timestamp(), tenant, _BATCH_SIZE))
        stages = [("blocked" if digest else "waiting", key) for key, digest in arrivals]
        transaction.execute_many("UPDATE run_queue SET stage = ? WHERE run = ?", stages)
        for digest in {digest for _, digest in arrivals if digest}:
            _unblock(transaction, digest)
        return len(arrivals)

    async def mark_admitted(self, tenant: str, key: int) -> None:
        def mark(transaction: Transaction) -> None:
            # Only the limits of a flow and of a key need to know of a run that has started.
            sql = "DELETE FROM run_queue WHERE run = ? AND lane_limit IS NULL AND key_digest IS NULL"
            transaction.execute(sql, (key,))
            transaction.execute("UPDATE run_queue SET stage = 'admitted' WHERE run = ?", (key,))

        await self._database.write(mark, locks=queue_lock(tenant))


def _unblock(transaction: Transaction, digest: str) -> None:
    """Give a key's free places to the first runs of its backlog."""
    blocked = f"{_OF_KEY} = 'blocked' {_IN_ORDER} LIMIT"
    for priority, limit in transaction.execute(f"SELECT priority, key_limit {blocked} 1", (digest,)):
        # A run that has a place, and has not yet started, yields it to a more urgent one.
        sql = "UPDATE run_queue SET stage = 'blocked' WHERE key_digest = ? AND stage = 'waiting' AND priority < ?"
        transaction.execute(sql, (digest, priority))
        ((held,),) = transaction.execute(f"SELECT count(*) {_OF_KEY} IN ('waiting', 'chosen', 'admitted')", (digest,))
        if held < limit:
            sql = f"UPDATE run_queue SET stage = 'waiting' WHERE run IN (SELECT run {blocked} ?)"
            transaction.execute(sql, (digest, limit - held))


def _admissible(transaction: Transaction, tenant: str, limit: int, is_ours: Callable[[str], bool]) -> list[int]:
    ((chosen,),) = transaction.execute(f"SELECT count(*) {_ROWS} = 'chosen'", (tenant,))
    ((active_runs,),) = transaction.execute(_COUNT_ACTIVE, (tenant, timestamp()))
    room = min(limit - active_runs - chosen, _BATCH_SIZE)
    if room <= 0:
        return []

    first: list[tuple[int, int, str, int | None]] = []
    for lane, queue in transaction.execute(f"SELECT DISTINCT q.lane, r.queue {_ROWS} = 'waiting'", (tenant,)):
        if is_ours(queue):
            sql = f"SELECT -priority, run, lane, lane_limit {_ROWS} = 'waiting' AND lane = ? AND queue = ? {_IN_ORDER}"
            first += transaction.execute(f"{sql} LIMIT ?", (tenant, lane, queue, room))

    sql = "SELECT count(*) FROM run_queue WHERE stage IN ('chosen', 'admitted') AND tenant = ? AND lane = ?"
    limited = {lane for _, _, lane, lane_limit in first if lane_limit}
    held = {lane: transaction.execute(sql, (tenant, lane))[0][0] for lane in limited}
    admissible: list[int] = []
    full: set[str] = set()
    for _, key, lane, lane_limit in sorted(first):
        if lane_limit and held[lane] >= lane_limit:
            full.add(lane)
        if lane not in full:
            held[lane] = held.get(lane, 0) + 1
            admissible.append(key)
    return admissible[:room]
