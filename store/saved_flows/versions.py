"""Saved flows, as their authors wrote them. Every save is a new version, and no version's definition changes."""

import re
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sealflow.flows.errors import Conflict, NotFound
from sealflow.flows.triggers.config import Rule
from sealflow.flows.values import decode, encode
from sealflow.store.access.visibility import ALWAYS, Visibility, audience_of, set_audience
from sealflow.store.db.database import Database, Duplicate, Lookup, Row, Transaction, Write
from sealflow.store.triggers.firings import subscribe
from sealflow.store.triggers.schedules import declare_schedules, remove_schedules, retime_schedules
from sealflow.tracing.lines import timestamp

COLUMNS = """w.tenant, w.id, w.slug, w.name, w.details, w.is_active, w.beside, w.version, w.latest, w.revision,
w.created_by, w.owner_email, w.created_at, w.updated_at, v.version, v.id, v.definition, v.changelog, v.created_by,
v.created_at, v.published_at"""
VERSIONS = "workflows w JOIN workflow_versions v ON v.tenant = w.tenant AND v.workflow_id = w.id"
_SELECT = f"SELECT {COLUMNS} FROM {VERSIONS} WHERE w.tenant = ? AND w.deleted_at IS NULL"


class ConcurrentChange(Conflict):
    """The flow was changed after it was read."""


@dataclass(frozen=True)
class SavedFlow:
    """A saved flow, at one of its versions."""

    tenant: str
    id: str
    slug: str
    name: str
    details_json: str
    is_active: bool
    beside: str
    active_version: int
    latest_version: int
    revision: int
    created_by: str | None
    owner_email: str | None
    created_at: str
    updated_at: str
    version: int
    version_id: str
    definition_json: str
    changelog: str | None
    saved_by: str | None
    saved_at: str
    published_at: str | None

    @cached_property
    def details(self) -> dict[str, Any]:
        """The metadata that does not affect a run, such as the description, tags and icon."""
        return dict(decode(self.details_json))

    @cached_property
    def definition(self) -> dict[str, Any]:
        return dict(decode(self.definition_json))

    @classmethod
    def from_row(cls, row: Row) -> "SavedFlow":
        return cls(*row[: len(cls.__dataclass_fields__)])


@dataclass(frozen=True)
class Heading:
    """The fields of a saved flow that belong to no version."""

    name: str
    slug: str | None
    details: dict[str, Any]
    is_active: bool
    beside: Collection[str]

    def columns(self) -> tuple[Any, ...]:
        details = self.details
        labels = [("category", details.get("category")), ("template", bool(details.get("is_template")))]
        labels += [("tag", tag) for tag in details.get("tags", ())]
        facets = "".join(_facet(*label) for label in labels) + f"\t{self.name} {details.get('description') or ''}"
        return (
            self.name,
            encode(details).decode(),
            facets.casefold(),
            int(self.is_active),
            " ".join(sorted(self.beside)),
        )


@dataclass(frozen=True)
class Snapshot:
    """A new version that is about to be saved."""

    definition: dict[str, Any]
    changelog: str | None
    saved_by: str | None


Rules = Sequence[tuple[str, Rule]]
"""The triggers of a version that is being published."""


def _facet(kind: str, value: object) -> str:
    return f"\n{kind}={encode(value).decode()}\n"


def _containing(text: str, start: str = "") -> str:
    return f"%{start}" + re.sub(r"[!%_]", r"!\g<0>", text.casefold()) + "%"


def slug_of(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower())[:60].strip("-") or "flow"


class SavedFlows:
    """Finds, lists and changes saved flows. Their tables keep the API's word for a saved flow, `workflow`."""

    def __init__(self, database: Database, visibility: Visibility | None = None) -> None:
        """With `visibility`, flows that are hidden from that user are neither found nor listed."""
        self._database = database
        self._visibility = visibility

    async def find(self, tenant: str, name: str) -> SavedFlow | None:
        """Find a flow by its id or its slug, at its active version."""
        sql = f"{_SELECT} AND v.version = w.version AND"
        rows = await self._database.read(Lookup(f"{sql} w.id = ?"), (tenant, name))
        rows = rows or await self._database.read(Lookup(f"{sql} w.slug = ?"), (tenant, name))
        found = SavedFlow.from_row(rows[0]) if rows else None
        if found and self._visibility and audience_of(found.details) is not None:
            return None if await self._visibility.hidden_among([found.id]) else found
        return found

    async def get(self, tenant: str, name: str) -> SavedFlow:
        if saved_flow := await self.find(tenant, name):
            return saved_flow
        raise NotFound(f"there is no flow '{name}'")

    async def published(self, tenant: str, name: str) -> SavedFlow:
        if (saved_flow := await self.get(tenant, name)).published_at:
            return saved_flow
        raise NotFound(f"flow '{name}' is a draft: publish it first")

    async def at(self, saved_flow: SavedFlow, version: str | int) -> SavedFlow:
        """Return the flow at another version, given by its id or its number."""
        number = int(version) if re.fullmatch(r"[0-9]{1,9}", str(version)) else 0
        sql = f"{_SELECT} AND w.id = ? AND (v.id = ? OR v.version = ?)"
        if rows := await self._database.read(sql, (saved_flow.tenant, saved_flow.id, str(version), number)):
            return SavedFlow.from_row(rows[0])
        raise NotFound(f"flow '{saved_flow.id}' has no version '{version}'")

    async def versions(self, saved_flow: SavedFlow, *, limit: int, offset: int) -> list[SavedFlow]:
        sql = f"{_SELECT} AND w.id = ? ORDER BY v.version DESC LIMIT ? OFFSET ?"
        return [
            *map(SavedFlow.from_row, await self._database.read(sql, (saved_flow.tenant, saved_flow.id, limit, offset)))
        ]

    async def page(
        self,
        tenant: str,
        *,
        limit: int,
        offset: int = 0,
        search: str | None = None,
        category: str | None = None,
        tags: Sequence[str] = (),
        is_active: bool | None = None,
        is_template: bool | None = None,
    ) -> tuple[list[SavedFlow], int]:
        """Return a page of flows, the last changed first, and the total. A flow needs only one of `tags`."""
        labels = {"tag": tags, "category": [category], "template": [is_template]}
        groups = [[_containing(_facet(kind, one)) for one in some if one is not None] for kind, some in labels.items()]
        groups = [group for group in (*groups, [_containing(search, "\t%")] if search else []) if group]
        where = "".join(" AND (" + " OR ".join(["w.facets LIKE ? ESCAPE '!'"] * len(group)) + ")" for group in groups)
        where += "" if is_active is None else f" AND w.is_active = {int(is_active)}"
        shown = await self._visibility.flows("w.id") if self._visibility else ALWAYS
        where += f" AND {shown.sql}"
        values = (tenant, *(pattern for group in groups for pattern in group), *shown.values)
        sql = f"{_SELECT} AND v.version = w.version{where} ORDER BY w.updated_at DESC, w.id LIMIT ? OFFSET ?"
        rows = await self._database.read(sql, (*values, limit, offset))
        sql = f"SELECT count(*) FROM workflows w WHERE w.tenant = ? AND w.deleted_at IS NULL{where}"
        return [SavedFlow.from_row(row) for row in rows], (await self._database.read(sql, values))[0][0]

    async def usage(self, saved_flow: SavedFlow) -> tuple[int, str | None]:
        """Return a flow's number of runs and its latest start.

        A user who sees only their own runs counts only those.
        """
        shown = await self._visibility.runs("runs") if self._visibility and self._visibility.own_only else ALWAYS
        runs = f"FROM runs WHERE tenant = ? AND workflow_id = ? AND {shown.sql}"
        sql = f"SELECT (SELECT count(*) {runs}), (SELECT started_at {runs} ORDER BY key DESC LIMIT 1)"
        ((count, last),) = await self._database.read(sql, (saved_flow.tenant, saved_flow.id, *shown.values) * 2)
        return count, last

    async def create(
        self,
        tenant: str,
        flow_id: str,
        heading: Heading,
        snapshot: Snapshot,
        publish: Rules | None,
        owner_email: str | None,
        writes: Sequence[Write] = (),
    ) -> SavedFlow:
        """Save a flow as version 1, together with `writes`. Without a slug it gets one from its name."""
        now, plain = timestamp(), slug_of(heading.name)

        def commit(transaction: Transaction) -> SavedFlow:
            sql = "INSERT INTO workflows VALUES (?, ?, ?, ?, ?, ?, ?, ?, 1, 1, 1, ?, ?, ?, ?, NULL)"
            for slug in [heading.slug] if heading.slug else [plain, f"{plain}-{flow_id[:8]}"]:
                row = (tenant, flow_id, slug, *heading.columns(), snapshot.saved_by, owner_email, now, now)
                if transaction.execute(f"{sql} ON CONFLICT DO NOTHING RETURNING id", row):
                    set_audience(transaction, tenant, flow_id, heading.details)
                    return _record(transaction, tenant, flow_id, 1, snapshot, publish, writes)
            raise _slug_taken(heading)

        return await self._database.write(commit)

    async def update(
        self,
        old: SavedFlow,
        heading: Heading,
        snapshot: Snapshot | None,
        publish: Rules | None,
        writes: Sequence[Write],
    ) -> SavedFlow:
        """Add `snapshot` as a version, which `publish` activates. Without a snapshot, activate `old`'s version.

        Raises ConcurrentChange if the flow has changed since `old` was read.
        """
        latest = old.latest_version + bool(snapshot)
        version = latest if snapshot else old.version
        # A flow that has never been published stands at its newest draft.
        active = old.active_version if publish is None and old.published_at else version

        def commit(transaction: Transaction) -> SavedFlow:
            if not transaction.execute(
                "UPDATE workflows SET name = ?, details = ?, facets = ?, is_active = ?, beside = ?, slug = ?, "
                "version = ?, latest = ?, updated_at = ?, revision = revision + 1 "
                "WHERE tenant = ? AND id = ? AND revision = ? RETURNING id",
                (*heading.columns(), heading.slug, active, latest, timestamp(), old.tenant, old.id, old.revision),
            ):
                raise ConcurrentChange(f"flow '{old.name}' was changed at the same moment: read it again")
            set_audience(transaction, old.tenant, old.id, heading.details)
            return _record(transaction, old.tenant, old.id, version, snapshot, publish, writes)

        try:
            return await self._database.write(commit)
        except Duplicate:
            raise _slug_taken(heading) from None

    async def delete(self, saved_flow: SavedFlow, record: Write) -> None:
        """Delete a flow and its triggers. Its versions, runs and traces stay."""
        owner = saved_flow.tenant, saved_flow.id

        def commit(transaction: Transaction) -> None:
            sql = "UPDATE workflows SET deleted_at = ?, is_active = 0, revision = revision + 1"
            transaction.execute(f"{sql} WHERE tenant = ? AND id = ?", (timestamp(), *owner))
            subscribe(transaction, *owner, ())
            remove_schedules(transaction, *owner)
            record(transaction)

        await self._database.write(commit)


def _slug_taken(heading: Heading) -> Conflict:
    return Conflict(f"another flow has the slug '{heading.slug}': choose a different one")


def _record(
    transaction: Transaction,
    tenant: str,
    flow_id: str,
    version: int,
    snapshot: Snapshot | None,
    publish: Rules | None,
    writes: Sequence[Write],
) -> SavedFlow:
    """A version and its triggers change in one transaction, so no tick or event falls between them."""
    key, now = (tenant, flow_id, version), timestamp()
    if snapshot:
        content = encode(snapshot.definition).decode(), snapshot.changelog, snapshot.saved_by
        sql = "INSERT INTO workflow_versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)"
        transaction.execute(sql, (*key, str(uuid.uuid4()), *content, now))
    if publish is not None:
        sql = "UPDATE workflow_versions SET published_at = coalesce(published_at, ?)"
        transaction.execute(f"{sql} WHERE tenant = ? AND workflow_id = ? AND version = ?", (now, *key))
        subscribe(transaction, tenant, flow_id, [rule for _, rule in publish])
        declare_schedules(transaction, tenant, flow_id, publish)
    retime_schedules(transaction, tenant, flow_id)
    for write in writes:
        write(transaction)
    return SavedFlow.from_row(transaction.execute(f"{_SELECT} AND w.id = ? AND v.version = ?", key)[0])
