"""The rules for which of a tenant's flows, runs and files a user may see."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sealflow.flows.scheduler.state import Event
from sealflow.store.access.users import Users
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import SHARED, needs

LIMITED = "limitedSight"
"""The field of `execution_start` that records the starter's visibility.

The value is true, or `own` if the starter sees only their own runs. An administrator's runs do not have the field.
"""


class Clause(NamedTuple):
    """A piece of SQL with its parameters."""

    sql: str
    values: tuple[Any, ...] = ()


ALWAYS = Clause("1 = 1")


def joined(word: str, clauses: Sequence[Clause]) -> Clause:
    return Clause(word.join(sql for sql, _ in clauses), tuple(value for _, values in clauses for value in values))


def audience_of(details: dict[str, Any]) -> str | None:
    """Return the group that may see a flow: None for the whole tenant, and the empty string for a private flow."""
    visibility = details.get("visibility")
    if visibility == "private":
        return ""
    return None if visibility == "public" else details.get("group_id") or None


def set_audience(transaction: Transaction, tenant: str, flow_id: str, details: dict[str, Any]) -> None:
    transaction.execute("DELETE FROM hidden_flows WHERE tenant = ? AND workflow_id = ?", (tenant, flow_id))
    if (group := audience_of(details)) is not None:
        sql = "INSERT INTO hidden_flows SELECT tenant, id, coalesce(created_by, ''), ? FROM workflows"
        transaction.execute(f"{sql} WHERE tenant = ? AND id = ?", (group, tenant, flow_id))


@needs(SHARED)
def hold_flows(tenant: str, run_id: str, flow_ids: Iterable[str], transaction: Transaction) -> None:
    """Record that a run holds data of these saved flows, so that it is hidden whenever one of them is."""
    sql = "INSERT INTO held_flows SELECT key, ? FROM runs WHERE tenant = ? AND id = ? ON CONFLICT DO NOTHING"
    transaction.execute_many(sql, [(flow_id, tenant, run_id) for flow_id in flow_ids])


@needs(SHARED)
def use_uploads(tenant: str, run_id: str, file_ids: Iterable[str], transaction: Transaction) -> None:
    """Record that a run was given these uploads.

    Each is then hidden with any flow that the run runs or holds data of.
    """
    sql = (
        "INSERT INTO upload_flows SELECT f.tenant, f.id, used.workflow_id FROM files f, ("
        "SELECT workflow_id FROM runs WHERE tenant = ? AND id = ? UNION "
        "SELECT h.workflow_id FROM runs r JOIN held_flows h ON h.run = r.key WHERE r.tenant = ? AND r.id = ?) used "
        "WHERE f.tenant = ? AND f.id = ? AND f.run IS NULL AND used.workflow_id IS NOT NULL ON CONFLICT DO NOTHING"
    )
    transaction.execute_many(sql, [(tenant, run_id, tenant, run_id, tenant, file_id) for file_id in file_ids])


async def flows_in(database: Database, run: int) -> list[str]:
    """Return the ids of a run's own saved flow and of the saved flows whose data it holds."""
    sql = "SELECT workflow_id FROM held_flows WHERE run = ? UNION SELECT workflow_id FROM runs WHERE key = ?"
    return [flow_id for (flow_id,) in await database.read(sql, (run, run)) if flow_id]


@dataclass(frozen=True)
class HiddenFlowsFilter:
    """SQL conditions that leave out the flows hidden from one user, and those flows' runs and files."""

    hidden: Clause
    """A query for the ids of the hidden flows."""
    user_id: str | None

    def shows_flow(self, column: str) -> Clause:
        return Clause(f"{column} NOT IN ({self.hidden.sql})", self.hidden.values)

    def shows_held(self, table: str) -> Clause:
        held = f"SELECT 1 FROM held_flows h WHERE h.run = {table}.key AND h.workflow_id IN"
        return Clause(f"NOT EXISTS ({held} ({self.hidden.sql}))", self.hidden.values)

    def shows_run(self, table: str) -> Clause:
        own, held = self.shows_flow(f"coalesce({table}.workflow_id, '')"), self.shows_held(table)
        sql = f"({table}.started_by = ? OR ({own.sql} AND {held.sql}))"
        return Clause(sql, (self.user_id, *own.values, *held.values))

    def shows_file(self) -> Clause:
        run = self.shows_run("r")
        saved = f"EXISTS (SELECT 1 FROM runs r WHERE r.key = files.run AND {run.sql})"
        used = "SELECT 1 FROM upload_flows u WHERE u.tenant = files.tenant AND u.file = files.id AND u.workflow_id IN"
        uploaded = f"files.run IS NULL AND NOT EXISTS ({used} ({self.hidden.sql}))"
        return Clause(f"(files.owner = ? OR ({uploaded}) OR {saved})", (self.user_id, *self.hidden.values, *run.values))


@dataclass(frozen=True)
class Visibility:
    """What one user may see in a tenant. Nothing is cached, so a change to a flow or a group applies at once."""

    database: Database
    tenant: str
    user_id: str | None = None
    groups: Sequence[str] = ()
    """The groups that an identity provider claims for the user."""
    sees_all: bool = False
    own_only: bool = False
    """Whether the user sees only the runs that they started, and the files that they or those runs stored."""

    @classmethod
    def of_starter(cls, database: Database, tenant: str, start: Event) -> "Visibility":
        """Return the visibility of the user who started a run, with the roles that they had then."""
        starter, limit = start.get("startedBy", {}), start.get(LIMITED)
        return cls(database, tenant, starter.get("userId"), starter.get("groups", ()), not limit, limit == "own")

    def for_trace(self) -> dict[str, Any]:
        return {} if self.sees_all else {LIMITED: "own" if self.own_only else True}

    async def hidden_flows_filter(self) -> HiddenFlowsFilter | None:
        """Return the filter for this user, or None if no flow is hidden from them.

        An administrator needs no query, and other users need one index lookup.
        """
        hidden = Clause("SELECT workflow_id FROM hidden_flows WHERE tenant = ?", (self.tenant,))
        if self.user_id:
            hidden = Clause(f"{hidden.sql} AND creator <> ?", (*hidden.values, self.user_id))
        if self.sees_all or not await self.database.read(f"{hidden.sql} LIMIT 1", hidden.values):
            return None
        if groups := [*filter(None, await Users(self.database).groups_of(self.tenant, self.user_id, self.groups))]:
            sql = f"{hidden.sql} AND group_id NOT IN ({', '.join('?' * len(groups))})"
            hidden = Clause(sql, (*hidden.values, *groups))
        return HiddenFlowsFilter(hidden, self.user_id)

    async def flows(self, column: str) -> Clause:
        """Return the SQL condition that `column` holds the id of a visible flow."""
        return hidden_filter.shows_flow(column) if (hidden_filter := await self.hidden_flows_filter()) else ALWAYS

    async def runs(self, table: str) -> Clause:
        """Return the SQL condition that a row of `runs`, under the alias `table`, is visible."""
        if self.own_only:
            return Clause(f"{table}.started_by = ?", (self.user_id,))
        return hidden_filter.shows_run(table) if (hidden_filter := await self.hidden_flows_filter()) else ALWAYS

    async def files(self) -> Clause:
        """Return the SQL condition that a row of `files` is visible."""
        if self.own_only:
            return Clause("files.owner = ?", (self.user_id,))
        return hidden_filter.shows_file() if (hidden_filter := await self.hidden_flows_filter()) else ALWAYS

    def as_viewer(self) -> "Visibility":
        """Return the visibility that the user would have with the role `viewer`."""
        return replace(self, own_only=False)

    async def hidden_among(self, flow_ids: Iterable[str | None]) -> set[str]:
        wanted = set(filter(None, flow_ids))
        if not (wanted and (hidden_filter := await self.hidden_flows_filter())):
            return set()
        sql = f"{hidden_filter.hidden.sql} AND workflow_id IN ({', '.join('?' * len(wanted))})"
        return {found for (found,) in await self.database.read(sql, (*hidden_filter.hidden.values, *wanted))}

    async def sees_run(self, run_id: str) -> bool:
        """Return False only for a run that exists and is hidden."""
        if (shown := await self.runs("runs")) == ALWAYS:
            return True
        sql = f"SELECT CASE WHEN {shown.sql} THEN 1 ELSE 0 END FROM runs WHERE tenant = ? AND id = ?"
        return all(seen for (seen,) in await self.database.read(sql, (*shown.values, self.tenant, run_id)))
