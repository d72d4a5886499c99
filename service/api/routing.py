"""How a route is declared. The server and its OpenAPI description are both built from these."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, RootModel
from starlette.requests import Request
from starlette.responses import Response

from sealflow.activities.services import Services
from sealflow.flows.documents import parse_json
from sealflow.flows.errors import Invalid, NotFound, Problem
from sealflow.flows.spelling import spellings
from sealflow.flows.values import encode
from sealflow.service.access.callers import Caller, Need
from sealflow.service.api.fields import M, check_parameters, validated
from sealflow.service.runs.runtime import Runtime
from sealflow.store.access.visibility import Visibility
from sealflow.store.files.contents import Files
from sealflow.store.runs.records import RunRecord, Runs


class Model(BaseModel):
    """The base of request bodies and queries."""

    model_config = ConfigDict(defer_build=True, validate_by_name=True, extra="forbid")


class Page(Model):
    limit: int = Field(20, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)


class ShortList(Page):
    """A page of a list that is read whole."""

    limit: int = Field(10**9, ge=1, le=10**9, description="By default, all of it.")

    def of(self, member: str, items: Sequence[Any]) -> dict[str, Any]:
        shown = items[self.offset : self.offset + self.limit]
        return {member: shown, "total": len(items), "limit": self.limit, "offset": self.offset}


@dataclass(frozen=True)
class Call:
    """One request, from a caller who has the route's role."""

    request: Request
    runtime: Runtime
    caller: Caller
    shown_runs: set[str] = field(default_factory=set)
    shown_files: set[str] = field(default_factory=set)
    """What its reply shows. If one of them is hidden from the caller before the reply has ended, that is cut."""
    run_id: str | None = None
    """The id that its `Idempotency-Key` gives to the run that it starts."""

    @property
    def services(self) -> Services:
        return self.runtime.services

    @property
    def tenant(self) -> str:
        return self.caller.tenant

    @property
    def sight(self) -> Visibility:
        return self.caller.sight(self.services.database)

    @property
    def runs(self) -> Runs:
        """The runs that the caller sees. Routes find runs only here."""
        return Runs(self.services.database, self.sight)

    @property
    def files(self) -> Files:
        """The files that the caller sees."""
        return Files(self.services.database, self.tenant, self.sight)

    def will_show(self, run: RunRecord) -> RunRecord:
        if run.started_by != self.caller.user_id:
            self.shown_runs.add(run.id)
        return run

    async def check_shown(self) -> None:
        """Raises NotFound if the caller no longer sees all that the reply shows."""
        for run_id in tuple(self.shown_runs):
            if not await self.sight.sees_run(run_id):
                raise NotFound(f"there is no run '{run_id}'")
        for file_id in tuple(self.shown_files):
            await self.files.get(file_id)

    async def wait_for(self, run: RunRecord) -> RunRecord:
        """Until a run that the reply will show has ended or waits for a person. It may call a hidden flow meanwhile."""
        await self.runtime.wait(self.will_show(run))
        await self.check_shown()
        return run

    def path(self, name: str) -> str:
        return str(self.request.path_params[name])

    def query(self, model: type[M]) -> M:
        """The model may be a part of the route's `query`, against which all parameters were checked."""
        known = spellings(model)
        return validated(model, {name: value for name, value in self.request.query_params.items() if name in known})

    async def body(self, model: type[M], read_only: Collection[str] = ()) -> M:
        """`read_only` names the fields that a GET of the same object adds. They may be sent back, and are ignored."""
        data = await self.raw_body()
        limits = self.services.limits
        members = parse_json(data, "the request", limits) if data else {}
        if isinstance(members, dict):
            members = {name: value for name, value in members.items() if name not in read_only}
        elif not issubclass(model, RootModel):
            raise Invalid(Problem("INVALID_REQUEST", "the request is not a JSON object", 'send {"name": value, ...}'))
        return validated(model, members, limits)

    async def raw_body(self, limit: str = "value_bytes") -> bytes:
        return b"".join([piece async for piece in self.pieces(limit)])

    async def pieces(self, limit: str) -> AsyncIterator[bytes]:
        """The request's bytes, refused as soon as they are known to be past the named limit."""
        limits, subject, size = self.services.limits, "the size in bytes of the request", 0
        limits.check(limit, int(self.request.headers.get("content-length", 0)), subject)
        async for piece in self.request.stream():
            size += len(piece)
            limits.check(limit, size, subject)
            yield piece


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(content), status, headers, "application/json")


Handler = Callable[[Call], Awaitable[Response]]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    role: Need | None
    """None for the few routes that need no credentials."""
    body: type[BaseModel] | None = None
    query: type[BaseModel] | None = None
    replies: Mapping[int, str] = field(default_factory=lambda: {200: "Done"})
    revokes: bool = False
    """It can take access away, so the requests that are open are checked again before it replies."""
    raw_body: bool = False
    """Its body is bytes that the handler reads, and has no fields."""
    lenient: bool = False
    """Others decide what its requests look like, so what it does not know is ignored."""
    idempotent: bool = False
    """It changes nothing, or its handler joins a repeat to the first request. So no reply is kept for a repeat."""

    async def refuse_unknown(self, call: Call) -> None:
        """Refuse undeclared query parameters, and fields where no body is declared. `Call.body` checks the rest."""
        if self.lenient:
            return
        check_parameters(self.query or Model, call.request.query_params.multi_items())
        if not (self.body or self.raw_body):
            await call.body(Model)


ROUTES: list[Route] = []


def route(method: str, path: str, role: Need | None, **described: Any) -> Callable[[Handler], Handler]:
    """Declare a route. The handler's docstring is its description."""

    def register(handler: Handler) -> Handler:
        ROUTES.append(Route(method, path, handler, role, **described))
        return handler

    return register
