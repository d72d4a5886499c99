"""ApiNode and remote tools."""

import html
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote_plus

from sealflow.activities.net.bodies import FORM, encode_text, encode_value, kind_of
from sealflow.activities.net.retrying import send_retrying
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_support.secret_objects import secret_members
from sealflow.activities.nodes.agentspec.ports import Ports, conform, spec_node, take_inputs
from sealflow.activities.nodes.agentspec.tools import arguments_for, as_returned
from sealflow.activities.tools.calling import BoundTool, ToolRef, tool_source
from sealflow.flows.agentspec.placeholders import PLACEHOLDER, fill, render
from sealflow.flows.agentspec.properties import Properties
from sealflow.flows.agentspec.requests import HttpCall
from sealflow.flows.checks.casts import to_text
from sealflow.flows.values import encode

if TYPE_CHECKING:
    from sealflow.activities.net.http import Reply, Request

_SECONDS = 60
_STRING_OR_PLACEHOLDER = re.compile(rf'"(?:[^"\\]|\\.)*"|{PLACEHOLDER.pattern}')


class Api(Ports):
    """Makes one HTTP request."""

    request: HttpCall


@spec_node("agentspec_api", version=2, earlier_versions=(1,))
async def api(settings: Api, context: NodeContext) -> dict[str, Any]:
    return _outputs(await _fetch(context, settings.request, take_inputs(settings, context)), settings.outputs)


@tool_source("remote")
async def _bind_remote_tool(ref: ToolRef, context: NodeContext) -> list[BoundTool]:
    call, outputs = HttpCall.model_validate(ref.config["request"]), ref.config["outputs"]

    async def run(given: dict[str, Any]) -> Any:
        reply = await _fetch(context, call, arguments_for(ref, given))
        return as_returned(_outputs(reply, outputs)) if outputs else reply.data

    return [BoundTool(ref.name, ref.description or "", ref.parameters or {}, run, ref.requires_confirmation)]


def _outputs(reply: "Reply", outputs: Properties) -> dict[str, Any]:
    """Map a reply's members to outputs.

    The whole body goes to a lone output that is no member, and to `http_response`.
    """
    body = reply.data if outputs else None
    members = body if isinstance(body, dict) else {}
    whole = {
        title: reply.text if schema.get("type") == "string" and not isinstance(body, str) else body
        for title, schema in outputs.items()
        if len(outputs) == 1 or title == "http_response"
    }
    return conform(whole | members, outputs, "output")


async def _fetch(context: NodeContext, call: HttpCall, inputs: dict[str, Any]) -> "Reply":
    return await send_retrying(context, partial(_build, context, call, inputs), call.retry)


async def _build(context: NodeContext, call: HttpCall, inputs: dict[str, Any]) -> "Request":
    from sealflow.activities.net.http import Request, join_url, refuse_gaps

    written = call.headers | await secret_members(context, call.secret_headers)
    headers = {name: to_text(value) for name, value in fill(written, inputs).items() if value is not None}
    body = None
    if call.data not in (None, "", {}):
        name = next((name for name in headers if name.lower() == "content-type"), "Content-Type")
        body, headers[name] = _body(call.data, inputs, headers.get(name, ""))
    pieces = PLACEHOLDER.split(call.url.strip())
    names = pieces[1::2]
    pieces[1::2] = [inputs[name] for name in names]
    refuse_gaps(context, pieces, names)
    return Request(
        render(call.method, inputs),
        join_url(list(map(to_text, pieces))),
        headers,
        _fields(fill(call.query, inputs) | await secret_members(context, call.secret_query)),
        body=body,
        seconds=(call.retry and call.retry.request_timeout) or _SECONDS,
        allowed_urls=call.allowed_urls,
    )


def _fields(members: dict[str, Any]) -> dict[str, list[str]]:
    return {
        name: [to_text(item) for item in (value if isinstance(value, list) else [value])]
        for name, value in members.items()
        if value is not None
    }


def _body(data: Any, inputs: dict[str, Any], declared: str) -> tuple[bytes, str]:
    """The body, in which an input is always a value and never syntax, and its content type."""
    kind = kind_of(declared)
    if not isinstance(data, str):
        return encode_value(fill(data, inputs), declared or "application/json")
    if _is_json_template(data):
        return encode_text(_render_json(data, inputs), declared), declared or "application/json"
    escape: Callable[[str], str] = str
    if not PLACEHOLDER.fullmatch(data):
        escape = quote_plus if kind == FORM else html.escape if kind.endswith(("xml", "html")) else str
    return encode_text(render(data, inputs, escape), declared), declared or "text/plain; charset=utf-8"


def _is_json_template(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(PLACEHOLDER.sub("0", text)), dict | list)
    return False


def _render_json(template: str, inputs: dict[str, Any]) -> str:
    def filled(found: re.Match[str]) -> str:
        if found[1]:
            return encode(inputs[found[1]]).decode()
        return render(found[0], inputs, lambda text: encode(text).decode()[1:-1])

    return _STRING_OR_PLACEHOLDER.sub(filled, template)
