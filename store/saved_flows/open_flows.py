"""Which flows are in use, in one tenant or in all."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass

from sealflow.flows.scheduler.codes import OPEN_STATUSES
from sealflow.store.access.visibility import ALWAYS, Clause
from sealflow.store.db.database import Database
from sealflow.store.runs.records import SELECT_RUNS, RunRecord
from sealflow.store.saved_flows.versions import COLUMNS, VERSIONS, SavedFlow

_PAGE = 500


@dataclass(frozen=True)
class OpenFlows:
    database: Database
    tenant: str | None

    def _in_tenant(self, table: str) -> Clause:
        return ALWAYS if self.tenant is None else Clause(f"{table}.tenant = ?", (self.tenant,))

    def _is_open(self) -> Clause:
        sql, values = self._in_tenant("runs")
        return Clause(f"status IN ({', '.join('?' * len(OPEN_STATUSES))}) AND {sql}", (*OPEN_STATUSES, *values))

    async def published(self) -> list[SavedFlow]:
        sql, values = self._in_tenant("w")
        active = "w.deleted_at IS NULL AND v.version = w.version AND v.published_at IS NOT NULL"
        query = f"SELECT {COLUMNS} FROM {VERSIONS} WHERE {active} AND {sql} ORDER BY w.tenant, w.slug"
        return [*map(SavedFlow.from_row, await self.database.read(query, values))]

    async def count_runs(self) -> int:
        sql, values = self._is_open()
        return int((await self.database.read(f"SELECT count(*) FROM runs WHERE {sql}", values))[0][0])

    async def entered(self) -> list[tuple[str, str]]:
        """Return the tenant and digest of each flow that an open run has begun."""
        sql, values = self._is_open()
        query = f"SELECT DISTINCT tenant, digest FROM runs JOIN run_flows ON run = key WHERE {sql}"
        return [(tenant, digest) for tenant, digest in await self.database.read(query, values)]

    async def called(self, tenant: str) -> list[str]:
        """Return the digests of the flows that were stored to be called. Only a run's journal says which it pinned."""
        position = "instr(attachment, ?)" if self.database.dialect == "sqlite" else "position(? IN attachment)"
        query = f"SELECT digest FROM flows WHERE tenant = ? AND {position} > 0"
        return [digest for (digest,) in await self.database.read(query, (tenant, b'"calledAs":'))]

    async def runs_of(self, flows: Collection[tuple[str, str]]) -> AsyncIterator[RunRecord]:
        """Yield the open runs that have begun one of these flows, oldest first."""
        sql, values = self._is_open()
        query = f"SELECT key, tenant, digest FROM runs JOIN run_flows ON run = key WHERE {sql}"
        keys = sorted({key for key, *flow in await self.database.read(query, values) if tuple(flow) in flows})
        for start in range(0, len(keys), _PAGE):
            page = keys[start : start + _PAGE]
            query = f"{SELECT_RUNS} WHERE key IN ({', '.join('?' * len(page))}) ORDER BY key"
            for row in await self.database.read(query, page):
                yield RunRecord(*row)
