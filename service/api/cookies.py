"""How a browser shows that it is signed in.

A session's secret has two halves. One is a cookie, which no script can read. The other is kept by the page and sent
as a header, which no other origin can read or send. So a request from another site carries no session, and neither
does the cookie alone, which a browser also shows to every other port of the same host.
"""

from starlette.requests import Request

from sealflow.flows.errors import Forbidden
from sealflow.service.api.responses import Reply
from sealflow.service.replies.common import Success

PAGE_KEY = "X-Sealflow-Page"


def _name(request: Request) -> str:
    return f"sealflow-{request.url.port or 'session'}"


def check_same_origin(request: Request) -> None:
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin" or not request.headers.get(PAGE_KEY):
        raise Forbidden("only the dashboard itself may use a session: other callers send `Authorization: Bearer`")


def joined(request: Request, cookie: str) -> str:
    return f"{cookie} {request.headers[PAGE_KEY]}"


def session_secret(request: Request) -> str | None:
    cookie = request.cookies.get(_name(request))
    if not cookie or PAGE_KEY not in request.headers:
        return None
    check_same_origin(request)
    return joined(request, cookie)


def set_cookie(request: Request, response: Reply[Success], cookie: str, seconds: float) -> Reply[Success]:
    # Behind a proxy that ends TLS, only the browser's own header tells the scheme.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(_name(request), cookie, int(seconds), secure=secure, httponly=True, samesite="strict")
    return response
