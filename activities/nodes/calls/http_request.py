from base64 import b64encode
from html import escape
from typing import Annotated, Any, Literal
from urllib.parse import quote_plus, urlencode

from pydantic import BeforeValidator, Field

from sealflow.activities.net.bodies import FORM, MULTIPART, encode_text, encode_value, is_lines, kind_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.files import file_for, is_reference, read_file
from sealflow.activities.node_api.registry import node
from sealflow.flows.catalog import Settings, no_input
from sealflow.flows.durations import Milliseconds
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.templates.json_text import is_json, render_json
from sealflow.flows.templates.rendering import Templates, parse
from sealflow.flows.values import as_text, decode, encode

_CREDENTIALS = (
    "set-cookie",
    "cookie",
    "authorization",
    "proxy-authorization",
    "www-authenticate",
    "proxy-authenticate",
)


def _from_canvas(headers: Any) -> Any:
    """The canvas saves headers as JSON text."""
    return decode(headers.strip() or "{}") if isinstance(headers, str) else headers


class HttpRequest(Settings):
    """Calls a URL. Loopback, private and link-local addresses are refused unless the operator allows them."""

    url: str = Field(min_length=1, description="Templates are percent-encoded, except one at the very start.")
    method: Annotated[
        Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"], BeforeValidator(lambda name: str(name).upper())
    ] = "GET"
    headers: Annotated[dict[str, Any], BeforeValidator(_from_canvas)] = {}
    body: Any = Field(
        None,
        description="It is written as `Content-Type` says, and GET and HEAD send none. In JSON, a template in quotes "
        "gives text, so write a number's without them.",
    )
    timeout: Milliseconds = Field(30_000, ge=100, le=600_000, description="For the request and its redirects.")
    response_type: Literal["json", "text"] = Field("json", description="A reply that is not JSON is text either way.")
    accept_all_statuses: bool = Field(False, description="Output a status of 400 or above, instead of failing.")


@node(
    "http_request", version=2, earlier_versions=(1,), group="Tools", primary="data", is_service=True, acts_on=no_input
)
async def http_request(settings: HttpRequest, context: NodeContext) -> dict[str, Any]:
    # Late, as aiohttp is slow to import and every command reads the node types.
    from sealflow.activities.net.http import Request, fill_url, send
    from sealflow.activities.net.retrying import send_patiently

    headers = {name: context.render(as_text(value)) for name, value in settings.headers.items()}
    body = None
    if settings.body not in (None, "") and settings.method not in ("GET", "HEAD"):
        name = next((name for name in headers if name.lower() == "content-type"), "Content-Type")
        body, headers[name] = await _body(context, settings.body, headers.get(name, ""))
    url, seconds = fill_url(context, settings.url), settings.timeout / 1000
    request = Request(settings.method, url, headers, body=body, seconds=seconds)
    reply = await (send if settings.accept_all_statuses else send_patiently)(context, request)
    if not settings.accept_all_statuses:
        reply.raise_for_status(reason=Reason.OUTPUT_FAILED_ASSERTION, failedAssertion="status_2xx")
    names = dict.fromkeys(name.lower() for name in reply.headers if name.lower() not in _CREDENTIALS)
    output = {
        "status": reply.status,
        "statusText": _readable(reply.reason),
        "headers": {name: _readable(", ".join(reply.headers.getall(name))) for name in names},
    }
    if reply.is_text:
        output["data"] = reply.data if settings.response_type == "json" else reply.text
    else:
        output |= {"data": b64encode(reply.body).decode(), "encoding": "base64"}
        if any(kind in reply.headers.get("Content-Type", "").lower() for kind in ("text/", "json", "xml")):
            context.warn("the reply is not in the encoding that it declares, or else UTF-8, so `data` is its base64")
    return output | ({"acceptedAllStatuses": True} if settings.accept_all_statuses else {})


async def _body(context: NodeContext, written: Any, declared: str) -> tuple[bytes, str]:
    """The body, and its content type."""
    kind, templates = kind_of(declared), context.templates
    if context.version == 1 and kind == FORM and isinstance(written, dict):
        fields = templates.render_within(written)
        return urlencode({name: as_text(value) for name, value in fields.items()}).encode(), declared
    if context.version > 1 and kind and (is_lines(kind) or not kind.endswith("json")):
        value = _lone_value(templates, written) if isinstance(written, str) else templates.fill(written)
        if is_reference(value) and kind not in (FORM, MULTIPART):
            return await read_file(context, await file_for(context, value)), declared
        if isinstance(value, dict | list):
            return encode_value(await _with_files(context, value) if kind == MULTIPART else value, declared)
    if not isinstance(written, str):
        return encode(templates.render_within(written)), declared or "application/json"
    text = _fill_text(templates, written, kind)
    return encode_text(text, declared), declared or (
        "application/json" if is_json(text) else "text/plain; charset=utf-8"
    )


def _lone_value(templates: Templates, text: str) -> Any:
    """What a text stands for, if it is one template and nothing else."""
    parts = parse(text.strip())
    return templates.lookup(parts[0]) if len(parts) == 1 and not isinstance(parts[0], str) else None


async def _with_files(context: NodeContext, value: Any) -> Any:
    """The value with each stored file in it written out."""
    if is_reference(value):
        file = await file_for(context, value)
        return {
            "name": file.name,
            "mimeType": file.mime_type,
            "base64": b64encode(await read_file(context, file)).decode(),
        }
    if isinstance(value, dict):
        return {name: await _with_files(context, member) for name, member in value.items()}
    return [await _with_files(context, item) for item in value] if isinstance(value, list) else value


def _fill_text(templates: Templates, body: str, content_type: str) -> str:
    """Fill in the body, with each value escaped for JSON, a form or XML."""
    is_form = content_type == FORM
    if len(parse(body.strip())) == 1:
        return templates.render(body)  # All the author's, or all one value.
    if is_form or "xml" in content_type or "html" in content_type:
        return templates.render(body, quote_plus if is_form else escape)
    return render_json(templates, body, surely="json" in content_type)


def _readable(text: str) -> str:
    """Replace invalid UTF-8, which servers may send in the status line and the headers."""
    return text.encode(errors="replace").decode()
