"""Calls one method: checks its arguments, sends its request, repeats that where it is safe, and checks the result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from sealflow.activities.connections.authentication import RequestAuth, build_auth
from sealflow.activities.connections.kinds import Authenticated
from sealflow.activities.errors import NodeError, Throttled
from sealflow.activities.net.throttling import LONGEST_WAIT, Pauses
from sealflow.activities.net.tls import Trust, aiohttp_context
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.tools.operators.mapping import Prepared, fill, prepare
from sealflow.activities.tools.operators.model import KEY, Method
from sealflow.flows.backoff import Backoff
from sealflow.flows.checks.inputs import schema_errors
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.templates.rendering import MISSING

if TYPE_CHECKING:
    from sealflow.activities.net.http import Reply, Request

_BACKOFF = Backoff(0.2, jitter="equal")
_BRIEF_PAUSE = 5
"""A pause of more seconds is left to the node's retry policy, if it has one."""
_TRANSIENT_STATUSES = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.CONFLICT,
    HTTPStatus.TOO_EARLY,
    HTTPStatus.TOO_MANY_REQUESTS,
)
_ANSWERED_BY_A_PROXY = (HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)


@dataclass(frozen=True)
class Service:
    """Where a method's requests go. No redirect takes them outside `url`."""

    name: str
    url: str
    connection: Authenticated = field(default_factory=lambda: Authenticated(kind="http"))
    verifies: bool = True
    """False accepts any certificate."""
    amend: Callable[["Reply"], "Reply"] | None = None
    """Rewrites a reply, for a service that reports a failure under a successful status."""
    is_announced: bool = False
    """Its calls have passed the gate for effects as those of a tool, which their requests then need not."""

    @classmethod
    def authorized(cls, name: str, url: str, authorization: str, *, verifies: bool = True) -> "Service":
        return cls(name, url, Authenticated(kind="http", plain_headers={"Authorization": authorization}), verifies)


def fill_address(context: NodeContext, template: str, setting: str | None) -> str:
    from sealflow.activities.net.http import fill_url

    return fill_url(context, template, setting)


def check_arguments(name: str, schema: dict[str, Any], arguments: Mapping[str, Any]) -> None:
    if causes := schema_errors(schema, arguments):
        raise NodeError(f"the arguments for '{name}' are wrong: {'; '.join(causes)}", permanent=True)


def complete_arguments(context: NodeContext, method: Method, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments with their defaults and the idempotency key, once they are known to meet the contract."""
    declared = {name: schema for name, schema in method.arguments.items() if isinstance(schema, dict)}
    key = {KEY: context.idempotency_key} if method.keyed else {}
    defaults = {name: schema["default"] for name, schema in declared.items() if schema.get("default") is not None}
    completed = defaults | (key if KEY in declared else {}) | dict(arguments)
    check_arguments(method.name, method.input_schema, completed)
    return key | completed


async def call_method(context: NodeContext, service: Service, method: Method, arguments: Mapping[str, Any]) -> Any:
    arguments = complete_arguments(context, method, arguments)
    prepared = prepare(method.request, arguments)
    pauses = Pauses(context, method.name)
    await pauses.resume()
    if not service.is_announced:
        from sealflow.activities.net.http import announce

        await announce(context, _request(service, method, prepared))
    reply = await _deliver(context, service, method, prepared, pauses)
    result = body = reply.data if reply.body else None
    if (status := _mapped_status(method, reply)) is not None:
        headers = {name.lower(): value for name, value in reply.headers.items()}
        parts = {"body": body, "text": reply.text, "status": reply.status, "headers": headers, "input": arguments}
        result = fill(method.responses[status], parts)
        result = None if result is MISSING else result
    if method.output_schema and (causes := schema_errors(method.output_schema, result)):
        message = f"the reply to '{method.name}' does not meet its output schema: {'; '.join(causes)}"
        raise NodeError(message, permanent=True, reason=Reason.OUTPUT_FAILED_SCHEMA)
    return result


def _mapped_status(method: Method, reply: "Reply") -> str | None:
    return next((code for code in (str(reply.status), f"{reply.status // 100}xx") if code in method.responses), None)


class _Fault(NodeError):
    """A transient failure. After a `harmless` one, the service is known to have done nothing."""

    def __init__(self, error: NodeError, *, harmless: bool = False, answered: bool = False) -> None:
        super().__init__(str(error), reason=error.reason, **error.details)
        self.harmless = harmless
        self.answered = answered


async def _deliver(
    context: NodeContext, service: Service, method: Method, prepared: Prepared, pauses: Pauses
) -> "Reply":
    while True:
        try:
            return await _attempt(context, service, method, prepared)
        except _Fault as fault:
            safe = method.repeatable or fault.harmless
            if not (safe or fault.answered):
                message = f"outcome unknown: '{method.name}' was sent, and may not be repeated: {fault}"
                raise NodeError(message, permanent=True, reason=Reason.OUTCOME_UNKNOWN) from None
            pause = fault.details.get("retryAfter", min(_BACKOFF.delay(pauses.taken), _BRIEF_PAUSE))
            longest = _BRIEF_PAUSE if pauses.are_left_to_policy else LONGEST_WAIT
            if not safe or pauses.taken >= method.retries or pause > longest:
                raise
            context.warn(f"'{method.name}' will be sent again: {fault}")
            await pauses.take(pause)


async def _credentials(context: NodeContext, service: Service, refused: str | None = None) -> RequestAuth:
    try:
        return await build_auth(attempt_of(context).host.resources, service.connection, refused)
    except Throttled as error:
        raise _Fault(error, harmless=True) from None


async def _attempt(context: NodeContext, service: Service, method: Method, prepared: Prepared) -> "Reply":
    request_auth = await _credentials(context, service)
    reply = await _send(context, service, method, prepared, request_auth)
    if reply.status == HTTPStatus.UNAUTHORIZED and request_auth.token:
        request_auth = await _credentials(context, service, refused=request_auth.token)
        reply = await _send(context, service, method, prepared, request_auth)
    if reply.status < 300 or _mapped_status(method, reply):
        return reply
    try:
        reply.raise_for_status()
        raise NodeError(f"it answered HTTP {reply.status}, which the method has no response for")
    except NodeError as error:
        transient = reply.status in _TRANSIENT_STATUSES or (
            reply.status >= 500 and reply.status != HTTPStatus.NOT_IMPLEMENTED
        )
        failure = NodeError(f"{service.name}: {error}", permanent=not transient, **error.details)
    if failure.permanent:
        raise failure
    throttled = reply.status == HTTPStatus.TOO_MANY_REQUESTS and not reply.follows_effect
    raise _Fault(failure, harmless=throttled, answered=reply.status not in _ANSWERED_BY_A_PROXY)


def _request(service: Service, method: Method, prepared: Prepared) -> "Request":
    """The request without its credentials."""
    from sealflow.activities.net.http import Request

    authorities = service.connection.ca_certificate
    return Request(
        method.request.method,
        service.url.rstrip("/") + prepared.path if prepared.path else service.url,
        {"Accept": "application/json"} | prepared.headers,
        prepared.query,
        body=prepared.body,
        seconds=method.timeout_ms / 1000,
        allowed_urls=[service.url],
        tls=aiohttp_context(Trust(authorities)) if authorities else service.verifies,
    )


async def _send(
    context: NodeContext, service: Service, method: Method, prepared: Prepared, request_auth: RequestAuth
) -> "Reply":
    from sealflow.activities.net import http

    if request_auth.token:
        context.mask(service.name, request_auth.token)
    request = _request(service, method, prepared)
    # The connection's come last, so that no argument can stand in for a credential.
    request = replace(
        request, headers={**request.headers, **request_auth.headers}, params=prepared.query | request_auth.query
    )
    try:
        reply = await http.exchange(attempt_of(context).host.resources, request)
    except NodeError as error:
        if error.permanent:
            raise
        raise _Fault(error, harmless=isinstance(error, http.NotSent)) from None
    return service.amend(reply) if service.amend else reply
