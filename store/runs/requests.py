"""Requests to people: a projection that finds them by id, by run, and by whom they wait for."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sealflow.flows.scheduler.approvals import ESCALATIONS, Ballot
from sealflow.flows.scheduler.state import Event
from sealflow.flows.scheduler.waits import REQUESTS
from sealflow.flows.values import decode, encode
from sealflow.store.access.visibility import ALWAYS, Clause, Visibility, joined
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import SHARED, needs
from sealflow.store.runs.notices import KINDS, queue_notices
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import timestamp

_ANYONE = "*"
_NEVER = "9999-12-31T23:59:59.999Z"
_CALL = ("toolName", "arguments")
"""The fields that describe a tool call which awaits sign-off, or which the client is to make."""
_ACTIONS = {
    "input_received": "answered",
    "request_delegated": "delegated",
    "request_reminded": "reminded",
    **dict.fromkeys(ESCALATIONS, "escalated"),
}
_STATUS = "CASE WHEN q.status = 'pending' AND r.ended_at IS NOT NULL THEN 'cancelled' ELSE q.status END"
_OPEN = "q.tenant = ? AND q.status = 'pending' AND r.ended_at IS NULL"
_FROM = "FROM requests q JOIN runs r ON r.key = q.run"
_NAMED = "EXISTS (SELECT 1 FROM request_parties p WHERE p.run = q.run AND p.request = q.id AND p.party"
_SELECT = f"SELECT q.id, q.kind, {_STATUS}, q.run, r.id, r.workflow_id, r.flow_name, r.started_by {_FROM}"


def _parties(kind: str, names: Iterable[str | None]) -> list[str]:
    return [hashlib.sha256(f"{kind} {name}".encode()).hexdigest() for name in names if name]


def _naming(parties: Sequence[str]) -> Clause:
    return Clause(f"{_NAMED} IN ({', '.join('?' * len(parties))}))", tuple(parties))


class Reader(NamedTuple):
    """A user who lists or looks up requests."""

    visibility: Visibility
    groups: Sequence[str]
    decides: Sequence[str]
    """The kinds of request that the user's roles may decide, if the request names nobody."""

    @property
    def parties(self) -> list[str]:
        return _parties("user", [self.visibility.user_id]) + _parties("group", self.groups)

    async def sees(self) -> Clause:
        """Return the SQL condition for requests that belong to a visible run, or are addressed to the user."""
        if (run := await self.visibility.runs("r")) == ALWAYS:
            return run
        ways = [run, _naming(self.parties)] if self.parties else [run]
        if self.visibility.own_only and self.decides:
            # A request that names nobody is still hidden with its flow.
            kind = Clause(f"q.kind IN ({', '.join('?' * len(self.decides))})", tuple(self.decides))
            ways.append(joined(" AND ", [kind, _naming([_ANYONE]), await self.visibility.as_viewer().runs("r")]))
        either = joined(" OR ", ways)
        return Clause(f"({either.sql})", either.values)


def _place(event: Event) -> tuple[str, str]:
    return event.get("path", ""), event["nodeId"]


def _id(event: Event) -> str:
    request_id: str = event.get("approvalId") or event["requestId"]
    return request_id


def _add_parties(transaction: Transaction, run: RunRecord, event: Event, parties: list[str], *, waits: bool) -> None:
    transaction.execute_many(
        "INSERT INTO request_parties VALUES (?, ?, ?, ?) ON CONFLICT (run, request, party) "
        "DO UPDATE SET waits = request_parties.waits * excluded.waits",
        [(run.key, _id(event), party, int(waits)) for party in parties],
    )


def _note_event(run: RunRecord, event: Event, transaction: Transaction) -> None:
    transaction.execute("INSERT INTO request_events VALUES (?, ?, ?)", (run.key, _id(event), event["seq"]))
    if event["type"] in KINDS:
        queue_notices(run, _id(event), event, transaction)


def _hand_over(run: RunRecord, event: Event, transaction: Transaction) -> None:
    _add_parties(transaction, run, event, _parties("user", [event["by"]["userId"]]), waits=False)
    # The delegate's row goes too, as it says that they are not waited for if they are taking the request back.
    transaction.execute_many(
        "DELETE FROM request_parties WHERE run = ? AND request = ? AND party = ?",
        [(run.key, _id(event), party) for party in _parties("user", [event["withdrawnFrom"], event["to"]])],
    )
    _add_parties(transaction, run, event, _parties("user", [event["to"]]), waits=True)


@needs(SHARED)
def note_request_opened(run: RunRecord, event: Event, transaction: Transaction) -> None:
    channels = encode(event["notify"]).decode() if "notify" in event else None
    row = run.tenant, _id(event), run.key, event["type"], *_place(event), event["unit"], event["timestamp"]
    transaction.execute(
        "INSERT INTO requests (tenant, id, run, kind, path, node, unit, created_at, channels, overdue_at, status) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending') ON CONFLICT DO NOTHING",
        (*row, channels, Ballot(event, ()).due_at or _NEVER),
    )
    _note_event(run, event, transaction)
    users = event.get("approvers") if "approvalId" in event else event.get("assignTo") or [run.started_by]
    parties = _parties("user", users or ()) + _parties("group", event.get("approverGroups", ()))
    _add_parties(transaction, run, event, parties or [_ANYONE], waits=True)
    _add_parties(transaction, run, event, _parties("user", event.get("notBy", ())), waits=False)


@needs(SHARED)
def note_reply(run: RunRecord, event: Event, transaction: Transaction) -> None:
    _note_event(run, event, transaction)
    if event["type"] in ESCALATIONS:
        added = _parties("user", event["escalateTo"]) + _parties("group", event.get("groups", ()))
        _add_parties(transaction, run, event, added, waits=True)
    elif event["type"] == "request_delegated":
        _hand_over(run, event, transaction)
    elif event.get("partial"):
        _add_parties(transaction, run, event, _parties("user", [event["by"]["userId"]]), waits=False)
    elif event["type"] != "request_reminded":
        key = run.tenant, _id(event)
        status = {True: "approved", False: "rejected", None: "provided"}[event.get("approved")]
        transaction.execute("UPDATE requests SET status = ? WHERE tenant = ? AND id = ?", (status, *key))


@needs(SHARED)
def note_request_closed(run: RunRecord, event: Event, transaction: Transaction) -> None:
    """Close a request that has expired, or whose node has ended without an answer."""
    transaction.execute(
        "UPDATE requests SET status = ? WHERE run = ? AND status = 'pending' "
        "AND path = ? AND node = ? AND unit = coalesce(?, unit)",
        ("expired" if "unit" in event else "cancelled", run.key, *_place(event), event.get("unit")),
    )


@dataclass(frozen=True)
class Request:
    """An approval or a request for input, with its events from the journal."""

    id: str
    kind: str
    status: str
    run_id: str
    flow_id: str | None
    flow_name: str
    events: Sequence[Event]
    started_by: str | None

    @property
    def ballot(self) -> Ballot:
        return Ballot(self.events[0], self.events[1:])

    def describe(self) -> dict[str, Any]:
        opened, last, ballot = self.events[0], self.events[-1], self.ballot
        described = {
            "id": self.id,
            "kind": "approval" if self.kind == "approval_required" else "input",
            REQUESTS[self.kind][0]: self.id,
            "workflowId": self.flow_id,
            "workflowName": self.flow_name,
            "executionId": self.run_id,
            "nodeId": opened["nodeId"],
            "path": opened.get("path", ""),
            "status": self.status,
            "startedBy": self.started_by,
            "createdAt": opened["timestamp"],
            "expiresAt": opened.get("expiresAt"),
            "dueAt": ballot.due_at,
            "escalatesAt": ballot.escalates_at,
            "escalationLevel": ballot.level,
            "escalatedTo": [name for one in ballot.escalations for name in one.get("escalateTo", ())],
            "reminders": len(ballot.reminders),
            "history": [*map(_history_entry, ballot.events)],
            "allowDelegation": opened.get("allowDelegation", True),
            "delegations": ballot.delegates,
            "waitingForUsers": ballot.awaited if self.status == "pending" else [],
            "waitingForGroups": ballot.groups if self.status == "pending" else [],
        }
        if self.kind != "approval_required":
            shown = {
                name: opened.get(name)
                for name in ("title", "description", "schema", "fields", "assignTo", "channel", *_CALL)
            }
            answer = last if last["type"] == "input_received" else {}
            return described | shown | {"values": answer.get("values"), "providedBy": _user(answer)}
        rejection = ballot.rejection or {}
        names = ("message", *_CALL, "digest", "approverGroups", "notBy", "timeoutAction", "channels")
        return described | {
            **{name: opened.get(name) for name in names},
            "requiredApprovers": ballot.approvers,
            "requiredCount": ballot.required,
            "openToAll": ballot.open_to_all,
            "signed": bool(opened.get("signed")),
            "signedBy": [_user(vote) for vote in ballot.votes if "signature" in vote],
            "approvedBy": [_user(vote) for vote in ballot.approvals],
            "approvalProgress": f"{len(ballot.approvals)}/{ballot.required}",
            "isFullyApproved": ballot.approved,
            "rejectedBy": _user(rejection),
            "reason": rejection.get("comment"),
            "comments": [
                {"userId": _user(one), "comment": one["comment"]} for one in ballot.events if one.get("comment")
            ],
        }


def _user(event: Event) -> str | None:
    user_id: str | None = event.get("by", {}).get("userId")
    return user_id


def _history_entry(event: Event) -> dict[str, Any]:
    return {
        "action": _ACTIONS.get(event["type"]) or ("approved" if event["approved"] else "rejected"),
        "at": event["timestamp"],
        "userId": _user(event),
        "to": [event["to"]] if "to" in event else event.get("escalateTo", []),
        "groups": event.get("groups", []),
        "comment": event.get("comment"),
    }


def _set_overdue_times(tenant: str, requests: Sequence[Request], transaction: Transaction) -> None:
    rows = [(request.ballot.due_at or _NEVER, tenant, request.id) for request in requests]
    transaction.execute_many("UPDATE requests SET overdue_at = ? WHERE tenant = ? AND id = ?", rows)


class Requests:
    """Finds approvals and requests for input."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def _select(self, where: str, parameters: Sequence[Any]) -> list[Request]:
        found = []
        for request_id, kind, status, run_key, *run in await self._database.read(
            f"{_SELECT} WHERE {where}", parameters
        ):
            commits = await self._database.read(
                "SELECT e.seq - j.first_seq, j.lines FROM request_events e JOIN journal j ON j.run = e.run AND "
                "j.first_seq = (SELECT max(first_seq) FROM journal WHERE run = e.run AND first_seq <= e.seq) "
                "WHERE e.run = ? AND e.request = ? ORDER BY e.seq",
                (run_key, request_id),
            )
            events = [decode(lines.split(b"\n", index + 1)[index]) for index, lines in commits]
            found.append(Request(request_id, kind, status, run[0], run[1], run[2], events, run[3]))
        return found

    async def find(self, tenant: str, request_id: str) -> Request | None:
        return next(iter(await self._select("q.tenant = ? AND q.id = ?", (tenant, request_id))), None)

    async def open_in(self, run: RunRecord, wanted: str | None, reader: Reader | None = None) -> list[Request]:
        shown = await reader.sees() if reader else ALWAYS
        where = "q.run = ? AND q.status = 'pending' AND r.ended_at IS NULL AND coalesce(?, q.id) IN (q.id, q.node)"
        order = "ORDER BY q.created_at, q.path, q.node LIMIT 100"
        return await self._select(f"{where} AND {shown.sql} {order}", (run.key, wanted, *shown.values))

    async def answered_in(self, run: RunRecord) -> list[Request]:
        return await self._select("q.run = ? AND q.status = 'provided'", (run.key,))

    async def seen_by(self, reader: Reader, request_id: str) -> Request | None:
        visibility, shown = reader.visibility, await reader.sees()
        where, values = f"q.tenant = ? AND q.id = ? AND {shown.sql}", (visibility.tenant, request_id, *shown.values)
        return next(iter(await self._select(where, values)), None)

    async def inbox(
        self, reader: Reader, kind: str, status: str, limit: int, offset: int, *, oldest_first: bool
    ) -> tuple[list[Request], int]:
        """Return a page of a user's requests, and the total.

        A pending request is left out if they may not vote on it.
        """
        visibility, shown = reader.visibility, await reader.sees()
        me, named = _parties("user", [visibility.user_id]), _naming([_ANYONE, *reader.parties])
        where = f"q.tenant = ? AND q.kind = ? AND {_STATUS} = ? AND {named.sql} AND {shown.sql}"
        parameters = [visibility.tenant, kind, status, *named.values, *shown.values]
        if status == "pending":
            where += f" AND q.status = 'pending' AND NOT {_NAMED} = ? AND p.waits = 0)"
            parameters.append(me[0] if me else "")
        ((total,),) = await self._database.read(f"SELECT count(*) {_FROM} WHERE {where}", parameters)
        order = f"ORDER BY q.created_at {'ASC' if oldest_first else 'DESC'}, q.id LIMIT ? OFFSET ?"
        return await self._select(f"{where} {order}", (*parameters, limit, offset)), total

    async def history(self, reader: Reader, since: str, limit: int, offset: int) -> list[Request]:
        """Return the requests that were put to a user and no longer wait for them, newest first."""
        visibility, shown = reader.visibility, await reader.sees()
        me, named = _parties("user", [visibility.user_id]), _naming([_ANYONE, *reader.parties])
        is_over = f"({_STATUS} <> 'pending' OR {_NAMED} = ? AND p.waits = 0))"
        kind = "1 = 1" if "approval_required" in reader.decides else "q.kind <> 'approval_required'"
        where = f"q.tenant = ? AND q.created_at >= ? AND {kind} AND {named.sql} AND {is_over} AND {shown.sql}"
        values = visibility.tenant, since, *named.values, me[0] if me else "", *shown.values, limit, offset
        return await self._select(f"{where} ORDER BY q.created_at DESC, q.id DESC LIMIT ? OFFSET ?", values)

    async def overdue(
        self, reader: Reader, older_than: float | None, limit: int, offset: int
    ) -> tuple[list[Request], int]:
        """Return a page of the open requests that are overdue or older than some seconds, and the total."""
        tenant, shown = reader.visibility.tenant, await reader.sees()
        await self._fill_in_overdue_times(tenant)
        late, times = "q.overdue_at <= ?", [timestamp()]
        if older_than is not None:
            late, times = f"({late} OR q.created_at <= ?)", [*times, timestamp(-older_than)]
        where, values = f"{_OPEN} AND {late} AND {shown.sql}", (tenant, *times, *shown.values)
        ((total,),) = await self._database.read(f"SELECT count(*) {_FROM} WHERE {where}", values)
        order = "ORDER BY q.overdue_at, q.created_at, q.id LIMIT ? OFFSET ?"
        return await self._select(f"{where} {order}", (*values, limit, offset)), total

    async def _fill_in_overdue_times(self, tenant: str) -> None:
        """Requests that were opened by an earlier release have their deadline only in the journal."""
        while found := await self._select(f"{_OPEN} AND q.overdue_at IS NULL LIMIT 500", (tenant,)):
            await self._database.write(partial(_set_overdue_times, tenant, found))
