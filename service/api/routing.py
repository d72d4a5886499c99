"""How a route is declared. The server, its OpenAPI description and the dashboard's types are built from these.

A handler's signature names its models: `(call: Call[Body, Query]) -> Reply[Model]`. One that replies with a stream or
a file returns a plain `Response`, and its route names the `media` types.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from types import UnionType
from typing import Any, Generic, Union, cast, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, RootModel
from starlette.requests import Request
from starlette.responses import Response
from typing_extensions import TypeVar, is_typeddict

from sealflow.activities.services import Services
from sealflow.flows.documents import parse_json
from sealflow.flows.errors import Invalid, NotFound, Problem
from sealflow.flows.values import LARGE_BYTES
from sealflow.service.access.callers import Caller, Need
from sealflow.service.api.fields import check_parameters, query_members, validated
from sealflow.service.api.responses import JSON, Refused, Reply
from sealflow.service.replies.common import Window
from sealflow.service.runs.runtime import Runtime
from sealflow.store.access.visibility import Visibility
from sealflow.store.files.contents import Files
from sealflow.store.runs.records import RunRecord, Runs
from sealflow.supervision.large_values import aside_if

Body = TypeVar("Body", covariant=True, default=object)
Query = TypeVar("Query", covariant=True, default=object)
Item = TypeVar("Item")


class Model(BaseModel):
    """The base of request bodies and queries."""

    model_config = ConfigDict(defer_build=True, validate_by_name=True, extra="forbid")


class Page(Model):
    limit: int = Field(20, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)

    @property
    def window(self) -> Window:
        return {"limit": self.limit, "offset": self.offset}


class ShortList(Page):
    """A page of a list that is read whole from the store, and then sliced."""

    limit: int = Field(10**9, ge=1, le=10**9, description="By default, all of it.")

    def of(self, items: list[Item]) -> list[Item]:
        return items[self.offset : self.offset + self.limit]


@dataclass(frozen=True)
class Call(Generic[Body, Query]):
    """One request, from a caller who has the route's role. `Body` is None for a route that takes only a query."""

    route: "Route"
    request: Request
    runtime: Runtime
    caller: Caller
    shown_runs: set[str] = field(default_factory=set)
    shown_files: set[str] = field(default_factory=set)
    """The runs and files that the reply shows. The reply is aborted if one of them becomes hidden from the caller."""
    run_id: str | None = None
    """The id that the request's `Idempotency-Key` gives to the run that it starts."""

    @property
    def services(self) -> Services:
        return self.runtime.services

    @property
    def tenant(self) -> str:
        return self.caller.tenant

    @property
    def visibility(self) -> Visibility:
        return self.caller.visibility(self.services.database)

    @property
    def runs(self) -> Runs:
        """The runs that the caller sees. Routes find runs only here."""
        return Runs(self.services.database, self.visibility)

    @property
    def files(self) -> Files:
        """The files that the caller sees."""
        return Files(self.services.database, self.tenant, self.visibility)

    def will_show(self, run: RunRecord) -> RunRecord:
        if run.started_by != self.caller.user_id:
            self.shown_runs.add(run.id)
        return run

    async def check_shown(self) -> None:
        """Raises NotFound if the caller no longer sees all that the reply shows."""
        for run_id in tuple(self.shown_runs):
            if not await self.visibility.sees_run(run_id):
                raise NotFound(f"there is no run '{run_id}'")
        for file_id in tuple(self.shown_files):
            await self.files.get(file_id)

    async def wait_for(self, run: RunRecord) -> RunRecord:
        """Wait until a run has ended or waits for a person. Raises NotFound if it has become hidden meanwhile."""
        await self.runtime.wait(self.will_show(run))
        await self.check_shown()
        return run

    def path(self, name: str) -> str:
        return str(self.request.path_params[name])

    def query(self) -> Query:
        model = self.route.query or Model
        return cast(Query, validated(model, query_members(model, self.request.query_params.multi_items())))

    async def body(self, read_only: Collection[str] = ()) -> Body:
        """Parse the body.

        `read_only` names fields that a GET of the same object adds, which are ignored if sent back.
        """
        data = await self.raw_body()
        return await aside_if(len(data) > LARGE_BYTES, self._parse, data, read_only)

    def _parse(self, data: bytes, read_only: Collection[str]) -> Body:
        model, limits = self.route.body or Model, self.services.limits
        members = parse_json(data, "the request", limits) if data else {}
        if isinstance(members, dict):
            members = {name: value for name, value in members.items() if name not in read_only}
        elif not issubclass(model, RootModel):
            raise Invalid(Problem("INVALID_REQUEST", "the request is not a JSON object", 'send {"name": value, ...}'))
        return cast(Body, validated(model, members, limits))

    async def raw_body(self, limit: str = "value_bytes") -> bytes:
        return b"".join([piece async for piece in self.pieces(limit)])

    async def pieces(self, limit: str) -> AsyncIterator[bytes]:
        """Yield the request's bytes, and raise as soon as they are known to exceed the named limit."""
        limits, subject, size = self.services.limits, "the size in bytes of the request", 0
        limits.check(limit, int(self.request.headers.get("content-length", 0)), subject)
        async for piece in self.request.stream():
            size += len(piece)
            limits.check(limit, size, subject)
            yield piece


Handler = Callable[[Call[Any, Any]], Awaitable[Response]]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True)
class Route:
    """One declared route: its handler, the role that it requires, and its models."""

    method: str
    path: str
    handler: Handler
    role: Need | None
    """None for the few routes that need no credentials."""
    body: type[BaseModel] | None
    query: type[BaseModel] | None
    models: Sequence[type]
    """The models of the JSON reply on success."""
    refusals: Sequence[type]
    """The models of the JSON reply on failure, besides `Error`."""
    media: Sequence[str] = ()
    """The media types of the route's streams and files."""
    replies: Mapping[int, str] = field(default_factory=lambda: {200: "Done"})
    revokes: bool = False
    """Whether the route can revoke access, so that open requests are checked again before it replies."""
    raw_body: bool = False
    """Whether the body is raw bytes that the handler reads."""
    lenient: bool = False
    """Whether unknown fields and parameters are ignored, because a third party defines the requests."""
    idempotent: bool = False
    """Whether the route is read-only or deduplicates repeats itself, so that no reply is stored for a repeat."""

    async def refuse_unknown(self, call: Call) -> None:
        """Refuse undeclared query parameters, and fields where no body is declared. `Call.body` checks the rest."""
        if self.lenient:
            return
        check_parameters(self.query or Model, call.request.query_params.multi_items())
        if not (self.body or self.raw_body):
            await call.body()


ROUTES: list[Route] = []


def _members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _models(returned: Sequence[Any], kind: type) -> list[type]:
    return [model for one in returned if get_origin(one) is kind for model in _members(get_args(one)[0])]


def route(method: str, path: str, role: Need | None, **described: Any) -> Callable[[H], H]:
    """Declare a route. The handler's docstring is its description."""

    def register(handler: H) -> H:
        annotations = handler.__annotations__
        taken = get_args(annotations.get("call")) or (None, None)
        body, query = (model if model and issubclass(model, BaseModel) else None for model in taken)
        returned = _members(annotations.get("return"))
        models, refusals = _models(returned, Reply), _models(returned, Refused)
        declared = Route(method, path, handler, role, body, query, models, refusals, **described)
        is_plain = any(get_origin(one) not in (Reply, Refused) for one in returned)
        if JSON in declared.media or (is_plain and not declared.media) or not all(map(_is_model, models + refusals)):
            raise TypeError(f"{method} {path} has no response model: return `Reply[Model]`, or name a stream's `media`")
        ROUTES.append(declared)
        return handler

    return register


def _is_model(annotation: Any) -> bool:
    return is_typeddict(annotation) or hasattr(annotation, "__struct_fields__")
