"""Tokens and cost, summed from `model_usage` events by node, run, flow, model and day."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from sealflow.flows.scheduler.state import Event
from sealflow.store.access.visibility import Visibility
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import SHARED, needs
from sealflow.store.runs.records import RunRecord

Grouping = Literal["flow", "model", "day"]


class Usage(NamedTuple):
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0
    unpriced: int = 0
    unmetered: int = 0

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


_SUMS = ", ".join(f"sum({name})" if name == "cost" else f"CAST(sum({name}) AS BIGINT)" for name in Usage._fields)
_BY_DAY = f"SELECT tenant, day, flow, model, {', '.join(Usage._fields)} FROM"
TENANT_USAGE = f"({_BY_DAY} tenant_usage UNION ALL {_BY_DAY} tenant_usage_shards) sums"
"""The rows that together hold what each tenant has used."""


def _add(transaction: Transaction, table: str, key: dict[str, Any], usage: Usage, *, is_sharded: bool = False) -> None:
    """Add to a sum. One that many runs add to is sharded, or each would hold its row through an fsync."""
    sums = ", ".join(f"{name} = {table}.{name} + excluded.{name}" for name in Usage._fields)
    blanks = ", ".join("?" * (len(key) + len(usage)))
    columns = ", ".join(key)
    if is_sharded:
        blanks, columns = f"{blanks}, {transaction.shard_sql}", f"{columns}, shard"
    sql = f"INSERT INTO {table} VALUES ({blanks}) ON CONFLICT ({columns}) DO UPDATE SET {sums}"
    transaction.execute(sql, (*key.values(), *usage))


@needs(SHARED)
def note_usage(run: RunRecord, event: Event, transaction: Transaction) -> None:
    counts, cost = event["usage"], event["cost"]
    usage = Usage(calls=1, unmetered=1)
    if counts:
        usage = Usage(1, counts["prompt_tokens"], counts["completion_tokens"], cost or 0.0, int(cost is None))
    _add(transaction, "run_usage", {"run": run.key, "node": event["nodeId"]}, usage)
    flow, model = run.workflow_id or run.flow_name, ":".join(filter(None, (event["provider"], event["model"])))
    key = {"tenant": run.tenant, "day": event["timestamp"][:10], "flow": flow, "model": model}
    _add(transaction, "tenant_usage_shards", key, usage, is_sharded=True)


class Usages:
    """Reads the sums of tokens and cost."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def _sums(self, table: str, by: str, where: str, parameters: Sequence[Any]) -> dict[Any, Usage]:
        sql = f"SELECT {by}, {_SUMS} FROM {table} WHERE {where} GROUP BY {by} ORDER BY {by}"
        return {name: Usage(*sums) for name, *sums in await self._database.read(sql, parameters)}

    async def by_node(self, run: RunRecord) -> dict[str, Usage]:
        return await self._sums("run_usage", "node", "run = ?", (run.key,))

    async def of_runs(self, runs: Sequence[RunRecord]) -> list[Usage]:
        keys = [run.key for run in runs]
        found = await self._sums("run_usage", "run", f"run IN ({', '.join('?' * len(keys))})", keys) if keys else {}
        return [found.get(key, Usage()) for key in keys]

    async def of_tenant(self, visibility: Visibility, by: Grouping, first_day: str, last_day: str) -> dict[str, Usage]:
        shown = await visibility.flows("flow")
        where = f"tenant = ? AND day BETWEEN ? AND ? AND {shown.sql}"
        return await self._sums(TENANT_USAGE, by, where, (visibility.tenant, first_day, last_day, *shown.values))
