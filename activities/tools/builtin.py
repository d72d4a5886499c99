"""Read a web page, search the web, draw an image. A tool's provider is the connection that has the tool's name."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from sealflow.activities.connections.kinds import ApiKey, Authenticated, Bearer, ProviderConnection
from sealflow.activities.connections.managed import NoConnection, use_connection
from sealflow.activities.errors import NodeError
from sealflow.activities.net.retrying import send_patiently
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.files import file_for
from sealflow.activities.tools.calling import BoundTool, ToolRef, tool_source
from sealflow.activities.tools.operators.calling import Service, call_method, check_arguments
from sealflow.activities.tools.operators.model import Method, Request, object_schema
from sealflow.flows.errors import did_you_mean

_CHARACTERS = 50_000
_RESULTS = 5
_NOT_CONTENT = ("script", "style", "template", "noscript", "svg", "iframe", "head", "title", "img")


class _Provider(NamedTuple):
    tool: str
    url: str | None
    key_name: str | None
    """The header that takes the API key. Without one, the key is a bearer token."""
    request: dict[str, Any]
    found: str
    """The template for what the reply holds."""
    renames: Mapping[str, str] = {}
    """The provider's own names for arguments."""


_PROVIDERS = {
    "google": _Provider(
        "web_search",
        "https://www.googleapis.com",
        "X-Goog-Api-Key",
        {"path": "/customsearch/v1", "query": {"q": "{{query}}", "num": "{{count}}"}},
        "{{body.items}}",
    ),
    "brave": _Provider(
        "web_search",
        "https://api.search.brave.com",
        "X-Subscription-Token",
        {"path": "/res/v1/web/search", "query": {"q": "{{query}}", "count": "{{count}}", "text_decorations": False}},
        "{{body.web.results}}",
    ),
    "serper": _Provider(
        "web_search",
        "https://google.serper.dev",
        "X-API-KEY",
        {"method": "POST", "path": "/search"},
        "{{body.organic}}",
        {"query": "q", "count": "num"},
    ),
    "tavily": _Provider(
        "web_search",
        "https://api.tavily.com",
        None,
        {"method": "POST", "path": "/search"},
        "{{body.results}}",
        {"count": "max_results"},
    ),
    "searxng": _Provider(
        "web_search",
        None,
        None,
        {"path": "/search", "query": {"q": "{{query}}", "format": "json"}},
        "{{body.results}}",
    ),
    "jina": _Provider("read_web_page", "https://r.jina.ai", None, {"method": "POST", "path": "/"}, "{{body.data}}"),
    "openai": _Provider(
        "text_to_image",
        "https://api.openai.com/v1",
        None,
        {"method": "POST", "path": "/images/generations"},
        "{{body.data.0}}",
    ),
}


@cache
def _method(provider: str) -> Method:
    declared = _PROVIDERS[provider]
    draws = declared.tool == "text_to_image"
    return Method(
        name=declared.tool,
        request=Request(**declared.request),
        responses={"2xx": {"body": "{{body}}", "found": declared.found}},
        output_schema=object_schema(body={"type": "object"}),
        read_only=not draws,
        timeout_ms=180_000 if draws else 30_000,
    )


async def _ask(context: NodeContext, connection: ProviderConnection, arguments: dict[str, Any]) -> Any:
    provider, key = _PROVIDERS[connection.provider], connection.api_key
    if (url := connection.base_url or provider.url) is None:
        raise NodeError(f"a connection to {connection.provider} needs a `baseUrl`", permanent=True)
    auth = key and (ApiKey(name=provider.key_name, value=key) if provider.key_name else Bearer(token=key))
    service = Service(connection.provider, url, Authenticated(kind="http", auth=auth or None))
    arguments = connection.options | {provider.renames.get(name, name): value for name, value in arguments.items()}
    try:
        return (await call_method(context, service, _method(connection.provider), arguments)).get("found")
    except NodeError as error:
        if connection.provider != "google":
            raise
        ended = "Google has ended its Custom Search API: use `serper` for Google's results, or another provider"
        raise NodeError(f"{ended}. {error}", permanent=error.permanent, reason=error.reason, **error.details) from None


async def _search(context: NodeContext, provider: ProviderConnection | None, arguments: dict[str, Any]) -> Any:
    assert provider
    count = arguments.get("count", _RESULTS)
    hits = await _ask(context, provider, arguments | {"count": count}) or []
    results = [
        {
            "title": hit.get("title", ""),
            "url": hit.get("link") or hit.get("url"),
            "snippet": hit.get("snippet") or hit.get("description") or hit.get("content") or "",
        }
        for hit in hits[: int(count)]
    ]
    return {"query": arguments["query"], "results": results}


async def _draw(context: NodeContext, provider: ProviderConnection | None, arguments: dict[str, Any]) -> Any:
    assert provider
    image = await _ask(context, provider, arguments) or {}
    if not (image.get("url") or image.get("b64_json")):
        raise NodeError(f"{provider.provider} answered without an image")
    drawn = {"prompt": image.get("revised_prompt") or arguments["prompt"]}
    if image.get("url"):
        return {"url": image["url"]} | drawn
    name = f"image.{provider.options.get('output_format', 'png')}"
    file = await file_for(context, {"name": name, "base64": image["b64_json"]})
    return file.reference | {"artifactId": file.file_id} | drawn


async def _read(context: NodeContext, provider: ProviderConnection | None, arguments: dict[str, Any]) -> Any:
    if provider:
        page = await _ask(context, provider, {"url": arguments["url"]}) or {}
        url, title, text = page.get("url", arguments["url"]), page.get("title", ""), page.get("content", "")
    else:
        url, title, text = await _fetch(context, arguments["url"])
    most = int(arguments.get("maxCharacters", _CHARACTERS))
    return {"url": url, "title": title, "content": text[:most], "truncated": len(text) > most}


async def _fetch(context: NodeContext, url: str) -> tuple[str, str, str]:
    from sealflow.activities.net.http import Request

    reply = await send_patiently(context, Request("GET", url, {"Accept": "text/html, text/*;q=0.9, */*;q=0.1"}))
    reply.raise_for_status()
    kind = reply.headers.get("Content-Type", "text/html").partition(";")[0].strip().lower()
    if "html" in kind:
        return str(reply.url), *await asyncio.to_thread(_as_text, reply.body, reply.charset)
    if not (kind.startswith("text/") or kind.endswith(("json", "xml"))):
        raise NodeError(f"the page is {kind}, and not text: read it with `document_loader`", permanent=True)
    return str(reply.url), "", reply.text


def _as_text(markup: bytes, charset: str | None) -> tuple[str, str]:
    """A page's title, and its content as Markdown."""
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(markup, "html.parser", from_encoding=charset)
    title = page.title.get_text().strip() if page.title else ""
    for element in page(_NOT_CONTENT):
        element.extract()
    converter = MarkdownConverter(heading_style="ATX", escape_asterisks=False, escape_underscores=False)
    try:
        return title, converter.convert_soup(page).strip()
    except RecursionError:  # Tags that are never closed nest deeper than the converter can follow.
        return title, page.get_text("\n", strip=True)


class BuiltinTool(NamedTuple):
    description: str
    schema: dict[str, Any]
    run: Callable[[NodeContext, ProviderConnection | None, dict[str, Any]], Awaitable[Any]]


def _takes(required: str, **optional: Any) -> dict[str, Any]:
    members = {required: {"type": "string", "minLength": 1}, **optional}
    return {"type": "object", "properties": members, "required": [required], "additionalProperties": False}


BUILTIN_TOOLS = {
    "read_web_page": BuiltinTool(
        "Read the text of a web page. Its scripts are not run.",
        _takes("url", maxCharacters={"type": "integer", "minimum": 1, "default": _CHARACTERS}),
        _read,
    ),
    "web_search": BuiltinTool(
        "Search the web. Each result has a title, a URL and a snippet.",
        _takes("query", count={"type": "integer", "minimum": 1, "maximum": 10, "default": _RESULTS}),
        _search,
    ),
    "text_to_image": BuiltinTool(
        "Draw an image from a description, and give its URL.",
        _takes("prompt", size={"type": "string", "pattern": r"^\d+x\d+$", "description": "Such as 1024x1024."}),
        _draw,
    ),
}


async def _run(context: NodeContext, name: str, connection: str | None, arguments: dict[str, Any]) -> Any:
    check_arguments(name, BUILTIN_TOOLS[name].schema, arguments)
    try:
        provider = await use_connection(context, connection or name, ProviderConnection)
    except NoConnection:
        if connection or name != "read_web_page":
            raise
        provider = None
    if provider and _PROVIDERS[provider.provider].tool != name:
        suitable = ", ".join(other for other, declared in _PROVIDERS.items() if declared.tool == name)
        raise NodeError(f"{provider.provider} is no provider of {name}: use one of {suitable}", permanent=True)
    return await BUILTIN_TOOLS[name].run(context, provider, arguments)


def as_tool(context: NodeContext, name: str, connection: str | None) -> BoundTool:
    if name not in BUILTIN_TOOLS:
        fix = did_you_mean(name, BUILTIN_TOOLS, f"use one of {', '.join(BUILTIN_TOOLS)}")
        raise NodeError(f"there is no built-in tool '{name}': {fix}", permanent=True)
    tool = BUILTIN_TOOLS[name]
    return BoundTool(name, tool.description, tool.schema, partial(_run, context, name, connection), plugin_id=name)


@tool_source("builtin")
async def _bind(ref: ToolRef, context: NodeContext) -> list[BoundTool]:
    tool = as_tool(context, ref.config.get("tool", ref.name), ref.config.get("connection"))
    description = ref.description or tool.description
    return [replace(tool, name=ref.name, description=description, mutating=ref.requires_confirmation)]
