"""What a test puts in place of tools, nodes, models and HTTP servers, and the record of their calls."""

import inspect
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from http.client import responses
from typing import Any

from multidict import CIMultiDict
from yarl import URL

from sealflow.activities.interception import Kind
from sealflow.activities.model_messages import Part
from sealflow.activities.net.http import Reply, Request
from sealflow.flows.values import as_text, decode, encode


@dataclass
class Call:
    """One call that a run has made. A retry, or a repeat after a crash, is another."""

    kind: Kind
    name: str
    """A tool's name, a node's id, `model`, or a request's method and URL."""
    arguments: dict[str, Any]
    run_id: str | None = None
    node_id: str | None = None
    idempotency_key: str | None = None


@dataclass(frozen=True)
class Response:
    """A stand-in's answer to an HTTP request. A `body` that is neither text nor bytes is sent as JSON."""

    status: int = 200
    body: Any = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ToolCall:
    """A model's answer by which it calls a tool."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)


class StandIn:
    """Gives its outcomes in turn, and the last one from then on. An exception is raised, and a function is called."""

    def __init__(self, outcomes: Sequence[Any]) -> None:
        if not outcomes:
            raise TypeError("a stand-in needs an outcome: a value, an exception or a function")
        self._outcomes = list(outcomes)

    async def __call__(self, *arguments: Any, **named: Any) -> Any:
        outcome = self._outcomes.pop(0) if len(self._outcomes) > 1 else self._outcomes[0]
        if isinstance(outcome, BaseException) or (isinstance(outcome, type) and issubclass(outcome, BaseException)):
            raise outcome
        result = outcome(*arguments, **named) if callable(outcome) else outcome
        return await result if inspect.isawaitable(result) else result


Answer = Callable[[], Awaitable[Any]]


def request_arguments(request: Request, url: URL) -> dict[str, Any]:
    body = request.body if request.json is None else encode(request.json)
    try:
        json = decode(body) if body else None
    except ValueError:
        json = None
    headers = CIMultiDict(request.headers)
    return {"method": request.method.upper(), "url": str(url), "headers": headers, "body": body, "json": json}


def as_reply(answer: Any, url: URL) -> Reply:
    response = answer if isinstance(answer, Response) else Response(body=answer)
    body, headers = response.body, CIMultiDict(response.headers)
    if isinstance(body, str):
        body = body.encode()
        headers.setdefault("Content-Type", "text/plain")
    elif not isinstance(body, bytes):
        body = encode(body)
        headers.setdefault("Content-Type", "application/json")
    return Reply(url, response.status, responses.get(response.status, ""), headers, body, None)


def as_parts(answer: Any) -> list[Part]:
    """A model's reply, from text, from a value that it writes as JSON, or from one or more tool calls."""
    several = answer if isinstance(answer, list) else [answer]
    if not (several and all(isinstance(each, ToolCall) for each in several)):
        return [Part("text", as_text(answer))]
    return [Part("tool_call", as_text(each.arguments), each.name, f"call_{uuid.uuid4().hex}") for each in several]
