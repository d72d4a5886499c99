"""A request as the gate for effects sees it. Headers are left out, as they are where credentials go."""

from contextlib import suppress
from hashlib import sha256
from typing import Any

from yarl import URL

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.effects import Target, request_effect
from sealflow.flows.values import decode

_READS = ("GET", "HEAD", "OPTIONS")


async def request_sending(
    context: NodeContext, method: str, url: URL, body: bytes | None, content_type: str, *, is_redirect: bool = False
) -> None:
    arguments: dict[str, Any] = {"method": method, "url": str(url.with_user(None))}
    if body:
        arguments["body"] = _readable(body, content_type.lower())
    cannot_wait = "a redirect has led there, and the first request has been sent" if is_redirect else None
    target = Target("http", host=url.raw_host)
    await request_effect(context, target, arguments, writes=method not in _READS, cannot_wait=cannot_wait)


def _readable(body: bytes, content_type: str) -> Any:
    """JSON or a form as its members, so that a rule can read them."""
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return {"bytes": len(body), "sha256": sha256(body).hexdigest()}
    if "x-www-form-urlencoded" in content_type:
        fields = URL.build(query_string=text, encoded=True).query
        return {name: values[0] if len(values := fields.getall(name)) == 1 else values for name in fields}
    with suppress(ValueError, RecursionError):
        return decode(text)
    return text
