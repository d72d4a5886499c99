"""Firings: the runs that must be started for events and for finished runs. Each is committed with its cause."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sealflow.flows.scheduler.run_state import OUTCOMES
from sealflow.flows.scheduler.state import Event
from sealflow.flows.triggers.config import TRIAL, EventRule, FinishedRule, Rule
from sealflow.flows.values import encode
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import SHARED, lock_on, needs
from sealflow.store.runs.records import RunRecord

LISTENERS = "subscriptions s JOIN workflows w ON w.tenant = s.tenant AND w.id = s.workflow_id AND w.is_active = 1"
_SELECT = "SELECT tenant, cause, workflow_id, run, created_at, error FROM firings"
_ONE = "tenant = ? AND cause = ? AND workflow_id = ?"


class Firing(NamedTuple):
    """A run of one flow that must be started for one cause. If the flow refuses it, `error` says why."""

    tenant: str
    cause: str
    """An event's receipt, or the id of a finished run."""
    flow_id: str
    run: int | None
    created_at: str
    error: str | None = None


def subscribe(transaction: Transaction, tenant: str, flow_id: str, rules: Iterable[Rule]) -> None:
    """Replace what a flow listens for."""
    rows = []
    for rule in rules:
        if isinstance(rule, EventRule) and rule.event:
            rows.append((tenant, "event", rule.event, flow_id, encode(rule.filter).decode()))
        elif isinstance(rule, FinishedRule) and (source := rule.source_workflow_id or rule.source_workflow_slug):
            rows += [(tenant, status, source, flow_id, "{}") for status in rule.statuses]
    transaction.execute("DELETE FROM subscriptions WHERE tenant = ? AND workflow_id = ?", (tenant, flow_id))
    transaction.execute_many("INSERT INTO subscriptions VALUES (?, ?, ?, ?, ?)", rows)


@needs(SHARED)
def note_finished_run(run: RunRecord, seal: Event, transaction: Transaction) -> None:
    """Add a firing for each flow that listens for this run's outcome. With no listeners, this is one index lookup."""
    if run.workflow_id and run.trigger_type != TRIAL:
        ending, source = seal["ending"], run.workflow_id
        listeners = transaction.execute(
            f"SELECT DISTINCT s.workflow_id FROM {LISTENERS} WHERE s.tenant = ? AND s.kind = ? "
            "AND s.subject IN (?, '*', (SELECT slug FROM workflows WHERE tenant = ? AND id = ?))",
            (run.tenant, OUTCOMES[ending["type"]], source, run.tenant, source),
        )
        for (listener,) in listeners:
            if listener != source:
                insert_firing(transaction, Firing(run.tenant, run.id, listener, run.key, ending["timestamp"]))


def insert_firing(transaction: Transaction, firing: Firing) -> None:
    transaction.execute("INSERT INTO firings VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", firing)


class Firings:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def pending(self, limit: int, without: Collection[str] = ()) -> list[Firing]:
        """Return the oldest pending firings, across all tenants except those in `without`."""
        sql = f"{_SELECT} WHERE error IS NULL{' AND tenant <> ?' * len(without)} ORDER BY created_at LIMIT ?"
        rows = await self._database.read(sql, (*without, limit))
        return [Firing(*row) for row in rows]

    async def refused(self, tenant: str, flow_id: str, *, limit: int, offset: int) -> list[Firing]:
        sql = f"{_SELECT} WHERE tenant = ? AND workflow_id = ? AND error IS NOT NULL ORDER BY created_at DESC"
        rows = await self._database.read(f"{sql} LIMIT ? OFFSET ?", (tenant, flow_id, limit, offset))
        return [Firing(*row) for row in rows]

    async def settle(self, firing: Firing, error: str | None = None) -> None:
        lock = lock_on("firing", *firing[:3])
        if error is None:
            await self._database.execute(f"DELETE FROM firings WHERE {_ONE}", firing[:3], locks=lock)
        else:
            # An erasure may have refused the firing meanwhile, and this error may quote what it erased.
            sql = f"UPDATE firings SET error = ? WHERE {_ONE} AND error IS NULL"
            await self._database.execute(sql, (error, *firing[:3]), locks=lock)
