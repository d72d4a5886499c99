"""Reads the runs that are overdue, a bounded page at a time, for the reconciler."""

from collections.abc import Callable

from sealflow.store.db.database import Database
from sealflow.store.runs.records import SELECT_RUNS, RunRecord

PAGE_RUNS = 256
PAGE_TENANTS = 8

_NEXT_TENANT = "SELECT tenant FROM runs WHERE due_at IS NOT NULL AND tenant > {} ORDER BY tenant, due_at LIMIT 1"
_TENANTS = (
    f"WITH RECURSIVE due (name) AS (SELECT ({_NEXT_TENANT.format('?')}) "
    f"UNION ALL SELECT ({_NEXT_TENANT.format('due.name')}) FROM due WHERE name IS NOT NULL) "
    "SELECT name FROM due WHERE (SELECT min(due_at) FROM runs WHERE due_at IS NOT NULL AND tenant = due.name) <= ? "
    f"LIMIT {PAGE_TENANTS}"
)
"""The query skips from one tenant to the next in the index, so it reads two entries of each."""
_PAGE = (
    f"{SELECT_RUNS} WHERE tenant = ? AND due_at <= ? AND (due_at, key) > (?, ?) ORDER BY due_at, key LIMIT {PAGE_RUNS}"
)


class OverdueRuns:
    """Goes round the tenants, and round each tenant's overdue runs, so that every run has its turn."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._last_tenant = ""
        self._positions: dict[str, tuple[str, str, int]] = {}
        """For each tenant, where its round ends and how far it has come. The end is fixed, so every round does end."""

    @property
    def is_at_start(self) -> bool:
        """Whether no tenant's runs are only partly read."""
        return not (self._last_tenant or self._positions)

    async def take(self, before: str, most: int, is_wanted: Callable[[RunRecord], bool]) -> list[RunRecord]:
        """Return the next runs that were due `before` a time and are wanted: `most` in all, in equal shares."""
        tenants = [name for (name,) in await self._database.read(_TENANTS, (self._last_tenant, before))]
        if self._last_tenant == "" and len(tenants) < PAGE_TENANTS:
            self._positions = {name: self._positions[name] for name in tenants if name in self._positions}
        self._last_tenant = tenants[-1] if len(tenants) == PAGE_TENANTS else ""
        taken = []
        for tenant in tenants:
            taken += await self._take_of(tenant, before, max(most // len(tenants), 1), is_wanted)
        return taken

    async def _take_of(
        self, tenant: str, before: str, most: int, is_wanted: Callable[[RunRecord], bool]
    ) -> list[RunRecord]:
        before, due_at, key = self._positions.pop(tenant, (before, "", 0))
        rows = await self._database.read(_PAGE, (tenant, before, due_at, key))
        page = [RunRecord(*row) for row in rows]
        wanted = list(filter(is_wanted, page))
        if len(wanted) > most or len(page) == PAGE_RUNS:
            last = wanted[most - 1] if len(wanted) > most else page[-1]
            self._positions[tenant] = before, last.due_at or "", last.key
        return wanted[:most]
