"""The row that each run has beside its journal, for finding and listing it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, NamedTuple

from sealflow.flows.errors import NotFound
from sealflow.flows.scheduler.codes import OPEN_STATUSES
from sealflow.flows.scheduler.state import Event
from sealflow.flows.templates.rendering import read_json
from sealflow.store.access.visibility import ALWAYS, Clause, Visibility, joined
from sealflow.store.db.database import Database, Lookup, Transaction
from sealflow.store.db.locks import run_lock


@dataclass(slots=True)
class RunRecord:
    """A row of `runs`. The fields are named after its columns, so `workflow_id` is the id of the run's saved flow."""

    key: int
    tenant: str
    id: str
    flow_name: str
    flow_digest: str
    workflow_id: str | None
    version_id: str | None
    trigger_type: str
    started_by: str | None
    started_at: str
    queue: str
    status: str = "pending"
    due_at: str | None = None
    ended_at: str | None = None
    seal: bytes | None = None
    fault: str | None = None
    ending: Event | None = field(default=None, init=False)
    """The run's last event, if this process committed it. This field is not stored."""


_COLUMNS = [column.name for column in fields(RunRecord) if column.init]
SELECT_RUNS = f"SELECT {', '.join(_COLUMNS)} FROM runs"
_INSERT = f"INSERT INTO runs ({', '.join(_COLUMNS[1:])}) VALUES ({', '.join('?' * (len(_COLUMNS) - 1))}) RETURNING key"
_FILTERS = {
    **{column: f"{column} = ?" for column in ("workflow_id", "flow_name", "status", "started_by")},
    "since": "started_at >= ?",
    "until": "started_at < ?",
    "retried": "(SELECT count(*) FROM continuations c WHERE c.run = runs.key) = ?",
}
_Filters = dict[str, Clause]
_Plan = Callable[[Clause, int, bool], Clause]
"""Builds the SQL for some runs' keys, from a further condition, a limit, and whether they must be the newest."""
_TERM = "FROM run_terms t WHERE t.tenant = ? AND t.name = ? AND t.value = ?"
_HAS_TERM = f"EXISTS (SELECT 1 {_TERM} AND t.run = runs.key)"
_PERIOD = {"since", "until"}
_BY_KEY = ("key DESC", "key < ?")
_BY_START = ("started_at DESC, key DESC", "(started_at, key) < (SELECT started_at, key FROM runs WHERE key = ?)")
"""Each pair is an ORDER BY clause, and the condition for the rows that follow a cursor in that order."""
_MAX_SAMPLED = 100_000
_SHORTEST_PREFIX = 8
MAX_COUNTED = 10_000
"""Counting takes time in proportion to the count, so a list's total is capped here."""
SHOWN_BYTES = 16 * 1024
"""The longest event from which a list takes a run's input or outcome."""
_MAX_COMMIT_BYTES = 2 * 1024 * 1024
"""The database reads a whole commit to return part of it, so a list skips larger commits."""
_PIECE = (
    f"(SELECT CASE WHEN length(lines) <= {SHOWN_BYTES} THEN lines WHEN length(lines) <= {_MAX_COMMIT_BYTES} "
    "THEN {} END FROM journal WHERE run = runs.key ORDER BY first_seq {} LIMIT 1)"
)
FIRST_LINES = _PIECE.format(f"substr(lines, 1, {SHOWN_BYTES + 1})", "ASC")
_TAIL = _PIECE.format(f"substr(lines, length(lines) - {SHOWN_BYTES})", "DESC")


def insert_run(transaction: Transaction, run: RunRecord) -> None:
    run.key = transaction.execute(_INSERT, attrgetter(*_COLUMNS[1:])(run))[0][0]


def _event(line: bytes) -> Event:
    event = read_json(line) if len(line) <= SHOWN_BYTES else None
    return event if isinstance(event, dict) else {}


def first_event(lines: bytes | None) -> Event:
    """Read a run's first event from its `FIRST_LINES`."""
    return _event((lines or b"").partition(b"\n")[0])


def _where(tenant: str, filters: _Filters, unindexed: Collection[str] = ()) -> Clause:
    conditions = (Clause(f"{'+' * (name in unindexed)}{sql}", values) for name, (sql, values) in filters.items())
    return joined(" AND ", [Clause("tenant = ?", (tenant,)), *conditions])


def _filters_of(tenant: str, terms: Sequence[tuple[str, str]] = (), **wanted: Any) -> _Filters:
    """Return a condition for each term and each of `_FILTERS` that is given. A list means any of its values."""
    filters = {f"term {index}": Clause(_HAS_TERM, (tenant, *term)) for index, term in enumerate(terms)}
    for name, value in wanted.items():
        if isinstance(value, list):
            filters[name] = Clause(f"{name} IN ({', '.join('?' * len(value)) or 'NULL'})", tuple(value))
        elif value is not None:
            filters[name] = Clause(_FILTERS[name], (value,))
    return filters


class _Subquery(NamedTuple):
    """A subset of a tenant's runs that one index can find."""

    filters: _Filters
    rest: Clause = ALWAYS
    """A condition that has no index."""
    flows: Clause | None = None
    """A query for the ids of flows, whose runs are read flow by flow."""


class Runs:
    """Finds and lists the rows of runs."""

    def __init__(self, database: Database, visibility: Visibility | None = None) -> None:
        """With `visibility`, runs that are hidden from that user are neither found nor listed."""
        self._database = database
        self._visibility = visibility

    async def find(self, tenant: str, run_id: str) -> RunRecord | None:
        rows = await self._database.read(Lookup(f"{SELECT_RUNS} WHERE tenant = ? AND id = ?"), (tenant, run_id))
        return (
            RunRecord(*rows[0]) if rows and (not self._visibility or await self._visibility.sees_run(run_id)) else None
        )

    async def get(self, tenant: str, run_id: str) -> RunRecord:
        run = await self.find(tenant, run_id)
        if run is None:
            # The archive does not say whose a run was.
            if not (self._visibility and self._visibility.own_only) and (
                name := await self.archived_as(tenant, run_id)
            ):
                raise NotFound(f"run '{run_id}' was removed by retention: its trace is in the archive, as {name}")
            raise NotFound(f"there is no run '{run_id}'")
        return run

    async def archived_as(self, tenant: str, run_id: str) -> str | None:
        rows = await self._database.read("SELECT name FROM archived_runs WHERE tenant = ? AND id = ?", (tenant, run_id))
        return str(rows[0][0]) if rows else None

    async def ids_like(self, tenant: str, text: str) -> list[str]:
        """Return this id if a run has it, and if it is long enough, the first ids that begin so."""
        sql = "SELECT id FROM runs WHERE tenant = ? AND id >= ? ORDER BY id LIMIT ?"
        rows = await self._database.read(sql, (tenant, text, 100 if len(text) >= _SHORTEST_PREFIX else 1))
        return [one for (one,) in rows if one == text or (len(text) >= _SHORTEST_PREFIX and one.startswith(text))]

    async def count_open(self) -> dict[str, int]:
        """Count the open runs of all tenants, by status."""
        sql = (
            f"SELECT status, count(*) FROM runs WHERE status IN ({', '.join('?' * len(OPEN_STATUSES))}) GROUP BY status"
        )
        return dict(await self._database.read(sql, OPEN_STATUSES))

    async def refresh(self, run: RunRecord) -> None:
        """Bring a record up to date with what other processes have committed."""
        stored = await self.get(run.tenant, run.id)
        if not run.ended_at:
            run.status, run.due_at, run.queue = stored.status, stored.due_at, stored.queue
            run.ended_at, run.seal, run.fault = stored.ended_at, stored.seal, stored.fault

    async def page(self, tenant: str, *, limit: int, offset: int = 0, **wanted: Any) -> tuple[list[RunRecord], int]:
        """Return the runs that match, newest first, and their number up to MAX_COUNTED. See `_filters_of`.

        With a `cursor`, the page begins after the run of that key, whatever has started since. With `any_of`, a
        run must also match one of those further sets of filters.
        """
        cursor = wanted.pop("cursor", None)
        plans, (order, later) = await self._plans(tenant, wanted)
        if not plans:
            return [], 0
        after = ALWAYS if cursor is None else Clause(later, (cursor,))
        keys = joined(" UNION ", [select_keys(after, offset + limit, True) for select_keys in plans])
        counted = joined(" UNION ", [select_keys(ALWAYS, MAX_COUNTED, False) for select_keys in plans])
        sql = f"{SELECT_RUNS} WHERE key IN ({keys.sql}) ORDER BY {order} LIMIT ? OFFSET ?"
        rows = await self._database.read(sql, (*keys.values, limit, offset))
        return [RunRecord(*row) for row in rows], min(await self._count(counted), MAX_COUNTED)

    async def keys(self, tenant: str, *, limit: int, **wanted: Any) -> list[int]:
        """Return the keys of the newest runs that match, in one read, oldest first."""
        plans, _ = await self._plans(tenant, wanted)
        keys = joined(" UNION ", [select_keys(ALWAYS, limit, True) for select_keys in plans])
        return sorted(key for (key,) in (await self._database.read(*keys) if plans else ()))[-limit:]

    async def _plans(self, tenant: str, wanted: dict[str, Any]) -> tuple[list[_Plan], tuple[str, str]]:
        ways = [_filters_of(tenant, **(wanted | way)) for way in wanted.pop("any_of", [{}])]
        # A period is read in the order of its own index, or the query would scan every run outside it.
        order = _BY_START if any(map(wanted.get, _PERIOD)) else _BY_KEY
        subqueries = [one for filters in ways for one in await self._subqueries(tenant, filters)]
        return [await self._plan(tenant, one, order[0]) for one in subqueries], order

    async def _subqueries(self, tenant: str, filters: _Filters) -> list[_Subquery]:
        """Split the query into indexed subqueries that together cover the runs this user may see."""
        if self._visibility and self._visibility.own_only:
            mine = Clause(_FILTERS["started_by"], (self._visibility.user_id,))
            return [_Subquery({"started_by": mine} | filters)] if filters.get("started_by", mine) == mine else []
        if not (self._visibility and (hidden_filter := await self._visibility.hidden_flows_filter())):
            return [_Subquery(filters)]
        mine = Clause(_FILTERS["started_by"], (hidden_filter.user_id,))
        if filters.get("started_by") == mine:
            return [_Subquery(filters)]
        own = (
            [] if "started_by" in filters or not hidden_filter.user_id else [_Subquery({"started_by": mine} | filters)]
        )
        held, shown = hidden_filter.shows_held("runs"), hidden_filter.shows_flow("id")
        if "workflow_id" in filters:
            is_hidden = await self._visibility.hidden_among(filters["workflow_id"].values)
            return own if is_hidden else [*own, _Subquery(filters, held)]
        flows = Clause(f"SELECT id FROM workflows WHERE tenant = ? AND {shown.sql}", (tenant, *shown.values))
        return [
            *own,
            _Subquery({"unsaved": Clause("workflow_id IS NULL")} | filters, held),
            _Subquery(filters, held, flows),
        ]

    async def _plan(self, tenant: str, subquery: _Subquery, order: str) -> _Plan:
        filters, rest, flows = subquery
        is_sqlite, table = self._database.dialect == "sqlite", "runs"
        if flows:
            among = Clause(f"workflow_id IN ({flows.sql})", flows.values) if is_sqlite else Clause("workflow_id = f.id")
            filters = {"workflow_id": among} | filters
        unindexed = await self._less_selective_filters(tenant, filters)
        if flows and is_sqlite and "workflow_id" not in unindexed:
            by = "_by_start" if filters.keys() & _PERIOD else "_by_starter" * ("started_by" in filters)
            table += f" INDEXED BY runs_of_workflow{by}"
        # To save itself the sorting of several values' runs, SQLite would read all of the tenant's in order.
        is_sorted_after = is_sqlite and any(
            " IN (?, " in filters[name].sql for name in filters.keys() - unindexed - {"workflow_id"}
        )
        ordered = f"ORDER BY {'+' * bool(unindexed & _PERIOD or is_sorted_after)}{order}"
        term: tuple[Any, ...] = ()
        if is_sqlite and (rarest := [name for name in filters.keys() - unindexed if filters[name].sql == _HAS_TERM]):
            # SQLite never starts from an EXISTS, and it joins the tables of a CROSS JOIN in the order given.
            filters = dict(filters)
            term, table = filters.pop(rarest[0]).values, f"(SELECT run {_TERM}) CROSS JOIN runs ON key = run"
            ordered = ordered.replace("key", "run")

        def select_keys(further: Clause, limit: int, newest: bool) -> Clause:
            where = joined(" AND ", [_where(tenant, filters, unindexed), rest, further])
            # Even for a count, the order keeps a planner on the index.
            inner = ordered if newest or not (unindexed or (flows and is_sqlite)) else ""
            found = (
                f"(SELECT key{', started_at' * newest} FROM {table} WHERE {where.sql} {inner} LIMIT {limit:d}) found"
            )
            if is_sqlite or not flows:
                return Clause(f"SELECT key FROM {found}", term + where.values)
            merged = f"SELECT key FROM ({flows.sql}) f, LATERAL {found} {ordered * newest} LIMIT {limit:d}"
            return Clause(f"({merged})", flows.values + where.values)

        return select_keys

    async def _count(self, rows: Clause) -> int:
        return int((await self._database.read(f"SELECT count(*) FROM ({rows.sql}) counted", rows.values))[0][0])

    async def _less_selective_filters(self, tenant: str, filters: _Filters) -> set[str]:
        """Return the filters whose indexes SQLite should ignore, as it has no statistics to choose the best by.

        A `+` before a column keeps SQLite from using its index.
        """
        # These filters share an index, which is preferred because it also gives the order.
        sharing = (*_PERIOD, "workflow_id") if filters.keys() & _PERIOD else ("workflow_id", "started_by")
        together = [name for name in filters if name in sharing]
        groups = ([together] if together else []) + [[name] for name in filters if name not in (*together, "retried")]
        if len(groups) < 2 or self._database.dialect != "sqlite":
            return set()
        rarest, fewest = groups[0], _MAX_SAMPLED
        for names in groups:
            sql, values = _where(tenant, {name: filters[name] for name in names})
            is_term = filters[names[0]].sql == _HAS_TERM
            rows, values = (_TERM, values[1:]) if is_term else (f"FROM runs WHERE {sql}", values)
            if (count := await self._count(Clause(f"SELECT 1 {rows} LIMIT {fewest}", values))) < fewest:
                rarest, fewest = names, count
        return filters.keys() - rarest

    async def first_and_last_events(self, tenant: str, runs: Sequence[RunRecord]) -> dict[int, tuple[Event, Event]]:
        """Return each run's first and latest event, by run key. An event that is too long or damaged is empty."""
        keys = [run.key for run in runs]
        sql = f"SELECT key, {FIRST_LINES}, {_TAIL}, tenant FROM runs WHERE key IN ({', '.join('?' * len(keys))})"
        return {
            key: (first_event(head), _event((tail or b"").rpartition(b"\n")[2]))
            # The tenant is checked here, as in the query it could make the planner scan all its runs.
            for key, head, tail, owner in (await self._database.read(sql, keys) if keys else ())
            if owner == tenant
        }

    async def move_to_queue(self, run: RunRecord, queue: str) -> None:
        await self._database.execute(
            "UPDATE runs SET queue = ? WHERE key = ?", (queue, run.key), locks=run_lock(run.key)
        )
        run.queue = queue
