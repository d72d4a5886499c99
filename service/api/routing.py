"""How a route is declared. The server and its OpenAPI description are both built from these."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, RootModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from sealflow.activities.services import Services
from sealflow.flows.documents import parse_json
from sealflow.flows.errors import Invalid, Problem
from sealflow.flows.limits import Limits
from sealflow.flows.validation import describe_invalid
from sealflow.flows.values import encode
from sealflow.service.callers import Caller, Role
from sealflow.service.runtime import Runtime
from sealflow.store.runs import Runs
from sealflow.store.sight import Sight

M = TypeVar("M", bound=BaseModel)


class Model(BaseModel):
    """The base of request bodies and queries."""

    model_config = ConfigDict(defer_build=True, validate_by_name=True)


class Page(Model):
    limit: int = Field(20, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)


@dataclass(frozen=True)
class Call:
    """One request, from a caller who has the route's role."""

    request: Request
    runtime: Runtime
    caller: Caller

    @property
    def services(self) -> Services:
        return self.runtime.services

    @property
    def tenant(self) -> str:
        return self.caller.tenant

    @property
    def sight(self) -> Sight:
        return self.caller.sight(self.services.database)

    @property
    def runs(self) -> Runs:
        """The runs that the caller sees. Routes find runs only here."""
        return Runs(self.services.database, self.sight)

    def path(self, name: str) -> str:
        return str(self.request.path_params[name])

    def query(self, model: type[M]) -> M:
        return validated(model, dict(self.request.query_params))

    async def body(self, model: type[M]) -> M:
        data = await self.raw_body()
        limits = self.services.limits
        members = parse_json(data, "the request", limits) if data else {}
        if not isinstance(members, dict) and not issubclass(model, RootModel):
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


def validated(model: type[M], data: Any, limits: Limits | None = None) -> M:
    try:
        return model.model_validate(data, context=limits)
    except ValidationError as error:
        raise Invalid(*describe_invalid(None, error)) from None


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(content), status, headers, "application/json")


Handler = Callable[[Call], Awaitable[Response]]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    role: Role | None
    """None for the few routes that need no credentials."""
    body: type[BaseModel] | None = None
    query: type[BaseModel] | None = None
    replies: Mapping[int, str] = field(default_factory=lambda: {200: "Done"})
    revokes: bool = False
    """It can take access away, so the requests that are open are checked again before it replies."""


ROUTES: list[Route] = []


def route(method: str, path: str, role: Role | None, **described: Any) -> Callable[[Handler], Handler]:
    """Declare a route. The handler's docstring is its description."""

    def register(handler: Handler) -> Handler:
        ROUTES.append(Route(method, path, handler, role, **described))
        return handler

    return register
