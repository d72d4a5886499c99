"""Bulk jobs, and what each has done to each of its runs."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from typing import Literal

from sealflow.store.access.visibility import ALWAYS, Clause, Visibility, joined
from sealflow.store.db.database import Database, Row, Transaction, Write
from sealflow.store.db.locks import Locks, lock_on, needs
from sealflow.tracing.lines import timestamp

Outcome = Literal["done", "skipped", "failed"]


@dataclass
class BulkJob:
    """A row of `bulk_jobs`."""

    key: int
    tenant: str
    id: str
    action: str
    rate: float
    created_by: str | None
    created_at: str
    caller: str
    worker: str
    total: int
    status: str = "running"
    done: int = 0
    skipped: int = 0
    failed: int = 0
    ended_at: str | None = None

    @property
    def lock(self) -> Locks:
        return lock_on("bulk job", self.key)

    def insert(self, run_keys: Sequence[int], transaction: Transaction) -> None:
        sql = f"INSERT INTO bulk_jobs ({', '.join(_COLUMNS[1:])}) VALUES ({', '.join('?' * len(_COLUMNS[1:]))})"
        ((self.key,),) = transaction.execute(f"{sql} RETURNING key", astuple(self)[1:])
        sql = "INSERT INTO bulk_items SELECT ?, key, 'pending', NULL, NULL FROM runs WHERE key = ?"
        transaction.execute_many(sql, [(self.key, run_key) for run_key in run_keys])

    def settle(
        self, run_key: int, outcome: Outcome, new_run_id: str | None = None, message: str | None = None
    ) -> Write:
        """Return the write that records what became of one run. Only the first such write counts."""

        @needs(self.lock)
        def write(transaction: Transaction) -> None:
            sql = (
                "UPDATE bulk_items SET outcome = ?, new_run_id = ?, message = ? "
                "WHERE job = ? AND run = ? AND outcome = 'pending' RETURNING run"
            )
            if transaction.execute(sql, (outcome, new_run_id, message, self.key, run_key)):
                transaction.execute(f"UPDATE bulk_jobs SET {outcome} = {outcome} + 1 WHERE key = ?", (self.key,))

        return write

    def end(self, status: Literal["completed", "stopped"]) -> Write:
        @needs(self.lock)
        def write(transaction: Transaction) -> None:
            # The runs that retention has removed from a completed job count as skipped.
            skipped = "total - done - failed" if status == "completed" else "skipped"
            sql = (
                f"UPDATE bulk_jobs SET status = ?, ended_at = ?, skipped = {skipped} WHERE key = ? AND ended_at IS NULL"
            )
            transaction.execute(sql, (status, timestamp(), self.key))

        return write


_COLUMNS = [column.name for column in fields(BulkJob)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM bulk_jobs"


class BulkJobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def _where(self, sql: str, *values: object) -> list[BulkJob]:
        return [BulkJob(*row) for row in await self._database.read(f"{_SELECT} WHERE {sql}", values)]

    async def find(self, tenant: str, job_id: str) -> BulkJob | None:
        return next(iter(await self._where("tenant = ? AND id = ?", tenant, job_id)), None)

    async def page(self, tenant: str, created_by: str | None, *, limit: int, offset: int) -> list[BulkJob]:
        """Return one user's jobs, or everyone's, newest first."""
        whose = ALWAYS if created_by is None else Clause("created_by = ?", (created_by,))
        sql = f"tenant = ? AND {whose.sql} ORDER BY key DESC LIMIT ? OFFSET ?"
        return await self._where(sql, tenant, *whose.values, limit, offset)

    async def running(self) -> list[BulkJob]:
        return await self._where("status = 'running'")

    async def take_over(self, job: BulkJob, worker: str) -> bool:
        """Make a job this worker's, unless another has just taken it."""
        sql = "UPDATE bulk_jobs SET worker = ? WHERE key = ? AND worker IN (?, ?) RETURNING key"
        return bool(await self._database.execute(sql, (worker, job.key, job.worker, worker), locks=job.lock))

    async def next_run(self, job: BulkJob) -> tuple[int, str] | None:
        """Return the key and the id of the oldest run that the job has yet to act on."""
        sql = (
            "SELECT run, (SELECT id FROM runs WHERE key = run) FROM bulk_items "
            "WHERE job = ? AND outcome = 'pending' ORDER BY run LIMIT 1"
        )
        return next(((key, run_id) for key, run_id in await self._database.read(sql, (job.key,))), None)

    async def items(
        self, job: BulkJob, visibility: Visibility, outcome: str | None, *, limit: int, cursor: int
    ) -> list[Row]:
        """Return the key, the id, the outcome, the new run and the message of the visible runs after a key."""
        where = joined(
            " AND ",
            [
                Clause("job = ? AND run > ?", (job.key, cursor)),
                ALWAYS if outcome is None else Clause("outcome = ?", (outcome,)),
                await visibility.runs("r"),
            ],
        )
        sql = "SELECT run, r.id, outcome, new_run_id, message FROM bulk_items JOIN runs r ON r.key = run"
        return await self._database.read(f"{sql} WHERE {where.sql} ORDER BY run LIMIT ?", (*where.values, limit))
