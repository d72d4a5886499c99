"""The dashboard's files. They hold no data, so they need no credentials."""

import asyncio
import logging
from pathlib import Path

from starlette.responses import PlainTextResponse, Response

from sealflow.flows.errors import NotFound, Unavailable
from sealflow.service.api.responses import ANY_MEDIA
from sealflow.service.api.routing import Call, route
from sealflow.service.page.files import open_page

_log = logging.getLogger(__name__)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}


async def _send(call: Call, name: str) -> Response:
    file = (await call.services.resources.get(open_page)).get(name)
    if file is None:
        raise NotFound(f"the dashboard has no file '{name}'")
    headers, asked = _HEADERS | {"ETag": file.tag}, call.request.headers
    if asked.get("if-none-match") == file.tag:
        return Response(status_code=304, headers=headers)
    if "gzip" in asked.get("accept-encoding", ""):
        return Response(file.gzipped, 200, headers | {"Content-Encoding": "gzip"}, file.media_type)
    return Response(file.content, 200, headers, file.media_type)


@route("GET", "/", None, replies={200: "The page", 503: "It could not be built"}, media=["text/html"], lenient=True)
async def page(call: Call) -> Response:
    """The dashboard. Where it is not built yet, the first visit builds it."""
    try:
        return await _send(call, "index.html")
    except Unavailable as error:
        _log.error("the dashboard could not be built: %s", error)
        said = "The dashboard could not be built: the server's log has the cause. The API and runs are not affected."
        return PlainTextResponse(said, 503, _HEADERS)


@route("GET", "/assets/{name}", None, media=[ANY_MEDIA])
async def asset(call: Call) -> Response:
    """A script, style sheet or image of the dashboard."""
    return await _send(call, call.path("name"))


@route("GET", "/assets/cards.js", None, media=["text/javascript"])
async def cards(call: Call) -> Response:
    """The module that `SEALFLOW_DASHBOARD_CARDS` names, which draws plugins' tool calls."""
    path = call.runtime.config.dashboard_cards
    module = await asyncio.to_thread(Path(path).read_bytes) if path else b"export default {};"
    return Response(module, 200, _HEADERS, "text/javascript")
