"""A client for a sealflow server."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Iterable
from datetime import timedelta
from http import HTTPStatus
from typing import Any, Self, cast
from urllib.parse import quote

import aiohttp

from sealflow.flows.backoff import Backoff
from sealflow.flows.errors import SealflowError, Unavailable
from sealflow.flows.labels import label_pairs
from sealflow.flows.scheduler.codes import WAITS_FOR_A_PERSON
from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import decode
from sealflow.service.client.api import Api, job_path, lines_in, parameters_of, run_path
from sealflow.service.client.bodies import Happened, bulk_request, outcomes_of
from sealflow.service.client.bulk import JOBS, items_of
from sealflow.service.replies.bulk import (
    POLL_SECONDS,
    BulkAction,
    BulkItem,
    BulkJobInfo,
    BulkOutcome,
    BulkPreview,
)
from sealflow.service.replies.chat import ChatTurn
from sealflow.service.replies.flows import FlowInfo, FlowSaved
from sealflow.service.replies.requests import AnyRequest
from sealflow.service.replies.runs import Forked, ListedRun, OneRun, RunAccepted, RunList, RunSummary
from sealflow.service.replies.triggers import EventAccepted
from sealflow.service.runs.choosing import choose_request

_STREAM_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)
"""A stream carries keep-alives, so one that is silent for this long is dead."""


class Client:
    """An async context manager. `token` is a user's, or the service key together with `tenant`.

    A request that is safe to repeat is tried again while the server is away, for up to `patience` seconds. Refusals
    are raised as SealflowError: NotFound, Forbidden, Conflict and Unavailable are among its kinds.
    """

    def __init__(
        self, url: str, token: str, *, tenant: str | None = None, user_id: str | None = None, patience: float = 60
    ) -> None:
        headers = {"Authorization": f"Bearer {token}", "X-Tenant-Id": tenant, "X-User-Id": user_id}
        self._headers = {name: value for name, value in headers.items() if value}
        self._url, self._patience = url, patience

    async def __aenter__(self) -> Self:
        limits = aiohttp.ClientTimeout(sock_connect=10)
        self._session = aiohttp.ClientSession(self._url, headers=self._headers, timeout=limits)
        self._api = Api(self._session, is_own=False)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def request(self, method: str, path: str, body: Any = None, *, key: str | None = None, **query: Any) -> Any:
        """Call any route that replies with JSON. A GET is retried, and so is a request with an idempotency `key`."""
        headers = {"Accept": "application/json"} | ({"Idempotency-Key": key} if key else {})
        params = parameters_of(query)
        outage = _Outage(self._patience if key or method == "GET" else 0)
        while True:
            try:
                async with self._api.open(method, path, body, params=params, headers=headers) as response:
                    return decode(await response.read())
            except Unavailable as error:
                await outage.wait_out(error)

    async def save(self, name: str, definition: dict[str, Any], *, flow: str | None = None, **fields: Any) -> FlowInfo:
        """Save a new flow, or a new version of `flow`. Returns the flow."""
        method, path = ("PUT", _flow_path(flow)) if flow else ("POST", "/api/workflows")
        saved: FlowSaved = await self.request(method, path, {"name": name, "definition": definition, **fields})
        return saved["workflow"]

    async def start(self, flow: str, input: Any = None, *, key: str | None = None, **fields: Any) -> str:
        """Start a saved flow, by its id or slug, and return the run's id. The same `key` again joins that run.

        `fields` may hold `labels`, `priority`, and `delay` or `start_at`.
        """
        fields = {name: _as_json(value) for name, value in fields.items()}
        body, path = {"input": {} if input is None else input, **fields}, _flow_path(flow, "execute")
        accepted: RunAccepted = await self.request(
            "POST", path, body, key=key or str(uuid.uuid4()), **{"async": "true"}
        )
        return accepted["executionId"]

    async def run(self, flow: str, input: Any = None, *, key: str | None = None, **fields: Any) -> RunSummary:
        """Start a run, and return it once it has ended or waits for a person."""
        return await self.wait(await self.start(flow, input, key=key, **fields))

    async def wait(self, run_id: str) -> RunSummary:
        async for _ in self.events(run_id, until="waiting"):
            pass
        return await self.get(run_id)

    async def get(self, run_id: str) -> RunSummary:
        found: OneRun = await self.request("GET", run_path(run_id))
        return found["execution"]

    async def list_runs(self, **filters: Any) -> list[ListedRun]:
        """Return a page of runs, newest first. `filters` are those of the route, and `label` may be a dict."""
        if filters.get("id") in ([], ()):
            return []  # A query cannot hold an empty list.
        if isinstance(labels := filters.get("label"), dict):
            try:
                filters["label"] = label_pairs(labels)
            except ValueError as error:
                raise SealflowError(f"'label': {error}") from None
        found: RunList = await self.request("GET", "/api/workflows/executions", **filters)
        return found["executions"]

    async def events(self, run_id: str, *, after: int = -1, until: str = "sealed") -> AsyncIterator[Event]:
        """Yield a run's events, each once and in order, however often the connection drops. The seal is last."""
        outage = _Outage(self._patience)
        while True:
            try:
                options: dict[str, Any] = {
                    "headers": {"Last-Event-ID": str(after)} if after >= 0 else {},
                    "timeout": _STREAM_TIMEOUT,
                }
                async with self._api.open(
                    "GET", run_path(run_id, "stream"), params={"until": until}, **options
                ) as sent:
                    if sent.status == HTTPStatus.NO_CONTENT:
                        return
                    outage = _Outage(self._patience)
                    async for line in lines_in(sent.content.iter_any()):
                        yield (event := decode(line))
                        if event["type"] == "seal":
                            return
                        after = event["seq"]
                if until == "waiting" and (await self.get(run_id))["status"] in WAITS_FOR_A_PERSON:
                    return
                raise Unavailable("the stream ended before the run did")
            except Unavailable as error:
                await outage.wait_out(error)

    async def trace(self, run_id: str) -> bytes:
        return b"".join([piece async for piece in self._api.download(run_path(run_id, "trace"))])

    async def cancel(self, run_id: str) -> None:
        await self.request("POST", run_path(run_id, "cancel"))

    async def pause(self, run_id: str) -> None:
        await self.request("POST", run_path(run_id, "pause"), key=str(uuid.uuid4()))

    async def resume(self, run_id: str) -> None:
        await self.request("POST", run_path(run_id, "resume"), key=str(uuid.uuid4()))

    async def retry(
        self, run_id: str, *, happened: Happened = (), not_happened: Iterable[str] = (), despite_forks: bool = False
    ) -> str:
        """Start a run that continues a failed or cancelled one, or join the one that does. Returns its id."""
        body = {"outcomes": outcomes_of(happened, not_happened), "despiteForks": despite_forks}
        return await self._continue(run_id, "retry", body)

    async def undo(self, run_id: str, *, despite_forks: bool = False) -> str:
        """Start a run that undoes the effects which this one has left standing, or join it. Returns its id."""
        return await self._continue(run_id, "undo", {"despiteForks": despite_forks})

    async def _continue(self, run_id: str, action: str, body: dict[str, Any]) -> str:
        started: Forked = await self.request("POST", run_path(run_id, action), body, key=str(uuid.uuid4()))
        return started["executionId"]

    async def preview_job(self, action: BulkAction, **filters: Any) -> BulkPreview:
        """Say which runs `start_job` would act on."""
        return cast(BulkPreview, await self.request("POST", JOBS, bulk_request(action, filters), dryRun="true"))

    async def start_job(self, action: BulkAction, **filters: Any) -> BulkJobInfo:
        """Begin to act on all runs that match. `filters` are those of `list_runs`, and a `rate` per second."""
        return await self._job("POST", JOBS, bulk_request(action, filters))

    async def get_job(self, job_id: str) -> BulkJobInfo:
        return await self._job("GET", job_path(job_id))

    async def wait_for_job(self, job_id: str) -> BulkJobInfo:
        while (job := await self.get_job(job_id))["status"] == "running":
            await asyncio.sleep(POLL_SECONDS)
        return job

    async def stop_job(self, job_id: str) -> BulkJobInfo:
        return await self._job("POST", job_path(job_id, "stop"))

    async def _job(self, method: str, path: str, body: Any = None) -> BulkJobInfo:
        return cast(BulkJobInfo, (await self.request(method, path, body, key=str(uuid.uuid4())))["job"])

    async def job_runs(self, job_id: str, outcome: BulkOutcome | None = None) -> list[BulkItem]:
        """Return what a job has done to each of its runs."""
        return [item async for item in items_of(self.request, job_id, outcome)]

    async def delegate(
        self, run_id: str, to: str, comment: str | None = None, *, request: str | None = None
    ) -> AnyRequest:
        """Hand your part in a run's approval or request for input to another user. Returns the request."""
        waiting = (await self.request("GET", run_path(run_id, "requests"), request=request))["requests"]
        path = f"/api/workflows/requests/{choose_request(waiting, None, request)}/delegate"
        handed = await self.request("POST", path, {"to": to, "comment": comment}, key=str(uuid.uuid4()))
        return cast(AnyRequest, handed["request"])

    async def overdue(
        self, *, older_than: float | str | timedelta | None = None, limit: int = 50, offset: int = 0
    ) -> list[AnyRequest]:
        """Return the tenant's overdue requests, longest overdue first."""
        query = {"olderThan": _as_json(older_than), "limit": limit, "offset": offset}
        return cast(
            list[AnyRequest], (await self.request("GET", "/api/workflows/requests/overdue", **query))["requests"]
        )

    async def publish(self, name: str, data: Any = None, *, id: str | None = None, **fields: Any) -> EventAccepted:
        """Publish an event. `fields` may hold `correlation_key` and `source`."""
        event = {"name": name, "data": data, "id": id, **fields}
        return cast(EventAccepted, await self.request("POST", "/api/events", event, key=str(uuid.uuid4())))

    async def chat(self, flow: str, message: str, *, conversation_id: str | None = None, **fields: Any) -> ChatTurn:
        """Take a turn. The result has the `reply`, and the `conversation_id` to go on with."""
        said = {"message": message, "conversation_id": conversation_id, **fields}
        return cast(ChatTurn, await self.request("POST", _flow_path(flow, "chat"), said, key=str(uuid.uuid4())))


def _as_json(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, timedelta) else value


def _flow_path(flow: str, *rest: str) -> str:
    return "/".join(("/api/workflows", quote(flow, safe=""), *rest))


class _Outage:
    """Backs off between retries, until `patience` seconds have passed since the first failure."""

    def __init__(self, patience: float) -> None:
        self._patience, self._delays = patience, Backoff(0.05, 2).delays()
        self._since: float | None = None

    async def wait_out(self, error: Unavailable) -> None:
        self._since = self._since or time.monotonic()
        if time.monotonic() - self._since >= self._patience:
            raise error
        await asyncio.sleep(next(self._delays))
