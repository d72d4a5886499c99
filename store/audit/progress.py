"""Enters in the ledger how far open runs have come."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from sealflow.flows.scheduler.codes import OPEN_STATUSES
from sealflow.store.audit.ledger import append_to_ledger
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import combined, run_lock
from sealflow.store.runs.records import SELECT_RUNS, RunRecord
from sealflow.tracing.ledger.entries import OPEN

_PAGE = 50
_AHEAD = f"""{SELECT_RUNS} WHERE key IN ({{}})
AND (SELECT end_seq FROM journal WHERE run = runs.key ORDER BY first_seq DESC LIMIT 1)
    > coalesce((SELECT event_count FROM ledger_progress WHERE run = runs.key), 0)"""
_ADVANCE = """INSERT INTO ledger_progress SELECT key, ? FROM runs WHERE key = ? AND seal IS NULL AND fault IS NULL
ON CONFLICT (run) DO UPDATE SET event_count = excluded.event_count
WHERE ledger_progress.event_count < excluded.event_count RETURNING run"""


class Progress(NamedTuple):
    run: RunRecord
    events: int
    root: bytes


async def runs_ahead(database: Database, tenant: str) -> AsyncIterator[list[RunRecord]]:
    """Yield, a page at a time, the open runs that have events to which the ledger does not yet commit."""
    # The keys come from one read, as a run that changed its status between two would be missed.
    sql = f"SELECT key FROM runs WHERE status IN ({', '.join('?' * len(OPEN_STATUSES))}) AND tenant = ?"
    keys = sorted(key for (key,) in await database.read(sql, (*OPEN_STATUSES, tenant)))
    for start in range(0, len(keys), _PAGE):
        page = keys[start : start + _PAGE]
        if rows := await database.read(_AHEAD.format(", ".join("?" * len(page))), page):
            yield [RunRecord(*row) for row in rows]


async def note_progress(database: Database, made: Sequence[Progress]) -> None:
    def commit(transaction: Transaction) -> None:
        for run, events, root in made:
            if transaction.execute(_ADVANCE, (events, run.key)):
                fields = {"executionId": run.id, "eventCount": events, "contentHash": root.hex()}
                append_to_ledger(transaction, run.tenant, OPEN, fields | {"startedAt": run.started_at})

    # The runs' locks keep such an entry from following its run's seal, where it would open the run again.
    await database.write(commit, locks=combined(run_lock(one.run.key) for one in made))
