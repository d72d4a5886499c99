"""Builds the Starlette application from the declared routes."""

import importlib
import pkgutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route as StarletteRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from sealflow.flows.errors import (
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    QueueFull,
    SealflowError,
    TooLarge,
    Unavailable,
)
from sealflow.service.access.callers import Caller
from sealflow.service.api import routes
from sealflow.service.api.auth import Unauthenticated, authenticate, credentials_of
from sealflow.service.api.idempotency import serve_once
from sealflow.service.api.open_requests import OpenRequest, OpenRequests
from sealflow.service.api.responses import Refused, refuse
from sealflow.service.api.routes.server.mcp import MCP_PATH, sign_in_challenge
from sealflow.service.api.routing import ROUTES, Call, Route
from sealflow.service.api.shortlisting import ShortlistingRouter
from sealflow.service.replies.chat import CompletionError, CompletionFailure
from sealflow.service.replies.common import Error
from sealflow.service.runs.runtime import Runtime
from sealflow.settings.config import Config
from sealflow.store.errors import IntegrityError
from sealflow.supervision.fair_share import TENANT

_STATUSES = {
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    IntegrityError: 409,
    TooLarge: 413,
    QueueFull: 429,
    Unavailable: 503,
}
_OPENAI_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


def declared_routes() -> list[Route]:
    for module in pkgutil.walk_packages(routes.__path__, f"{routes.__name__}."):
        importlib.import_module(module.name)
    return ROUTES


@dataclass(frozen=True)
class _Endpoint:
    """Serves one route to callers who have its role, and aborts the reply if they lose that role."""

    route: Route
    runtime: Runtime
    local_key: str
    open_requests: OpenRequests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, role = Request(scope, receive, send), self.route.role
        if role is None:
            await self._serve(Call(self.route, request, self.runtime, Caller(roles=())), send)
            return
        check = partial(authenticate, request, self.runtime, self.local_key, role)
        call: Call = Call(self.route, request, self.runtime, await check())
        TENANT.set(call.caller.tenant)
        # A caller who revokes their own access still gets the reply, so such requests are not watched.
        if call.caller.is_operator or self.route.revokes:
            await self._serve(call, send)
            return
        opened = OpenRequest(call, credentials_of(request), role, check)
        with self.open_requests.watch(opened):
            await opened.send(partial(await self._answer(call), scope, receive, send))

    async def _serve(self, call: Call, send: Send) -> None:
        response = await self._answer(call)
        await response(call.request.scope, call.request.receive, send)

    async def _answer(self, call: Call) -> Response:
        await self.route.refuse_unknown(call)
        response = await serve_once(call)
        response.headers.setdefault("X-Content-Type-Options", "nosniff")
        if self.route.revokes and self.route.role:
            await self.open_requests.review(lambda opened: opened.tenant == call.tenant)
        elif self.route.revokes:
            await self.open_requests.review(lambda opened: opened.credentials == credentials_of(call.request))
        return response


def build_application(
    runtime: Runtime, local_key: str, open_requests: OpenRequests, only: Collection[str] = ()
) -> Starlette:
    """Build the application with every route, or with `only` the routes of these paths."""
    # A fixed segment comes before a parameter, so `/executions/mine` is not taken for a flow's id.
    ordered = sorted(
        declared_routes(), key=lambda route: [segment.startswith("{") for segment in route.path.split("/")]
    )
    ordered = [route for route in ordered if not only or route.path in only]
    application = Starlette(
        middleware=[Middleware(_ignoring_final_slash)],
        exception_handlers=dict.fromkeys(
            (SealflowError, HTTPException, ClientDisconnect, Exception), partial(_explain, runtime.config)
        ),
    )
    application.router = ShortlistingRouter(
        [
            StarletteRoute(route.path, _Endpoint(route, runtime, local_key, open_requests), methods=[route.method])
            for route in ordered
        ]
    )
    return application


def _ignoring_final_slash(app: ASGIApp) -> ASGIApp:
    """Strip a trailing slash. Starlette would redirect, which curl and many clients do not follow."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = scope["path"].rstrip("/") or "/"
        await app(scope, receive, send)

    return serve


async def _explain(config: Config, request: Request, error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=HTTPStatus.BAD_REQUEST)
    body, status, headers = _refusal(error)
    path = request.scope["path"]
    if path.startswith("/v1/"):
        # OpenAI's clients read the cause from an object.
        cause: CompletionError = {
            "message": body["error"],
            "type": "server_error" if status >= 500 else "invalid_request_error",
            "code": _OPENAI_CODES.get(status) or HTTPStatus(status).phrase.lower().replace(" ", "_"),
            "param": None,
        }
        return Refused(CompletionFailure(error=cause), status, headers)
    if path == MCP_PATH and status == HTTPStatus.UNAUTHORIZED and config.oidc_issuer:
        headers = sign_in_challenge(config, request)
    return refuse(body, status, headers)


def _refusal(error: Exception) -> tuple[Error, int, Mapping[str, str] | None]:
    if isinstance(error, HTTPException):
        return {"error": error.detail}, error.status_code, error.headers
    if isinstance(error, Invalid):
        errors = [problem.to_json() for problem in error.problems if not problem.warning]
        warnings = [problem.to_json() for problem in error.problems if problem.warning]
        return {"error": str(error), "errors": errors, "warnings": warnings}, 400, None
    if isinstance(error, SealflowError):
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
        return {"error": str(error)}, status, _HEADERS.get(status)
    return {"error": "sealflow failed unexpectedly: its log has the cause"}, 500, None
