import gzip

import pytest
from aiohttp import web

from sealflow.activities.errors import NodeError
from sealflow.activities.net.http import Request, exchange, join_url
from sealflow.activities.services import Resources
from sealflow.flows.errors import TooLarge
from sealflow.settings.config import Config
from tests.support.http import stand_in


@pytest.fixture
async def fetch(tmp_path):
    allowing = {}

    async def fetch(url, allow, method="GET", **options):
        settings = {"SEALFLOW_MAX_VALUE_BYTES": "100000", "SEALFLOW_ALLOW_HOSTS": allow.replace("http://", "")}
        resources = allowing.setdefault(allow, Resources(Config.load(tmp_path, settings)))
        return await exchange(resources, Request(method, url, **options))

    yield fetch
    for resources in allowing.values():
        await resources.close()


@pytest.fixture
async def servers():
    """Two servers that behave alike, and the requests that reached either."""
    seen = []

    async def handle(request):
        seen.append((request.method, request.raw_path, dict(request.headers), await request.read()))
        if "to" in request.query:
            return web.Response(status=int(request.query.get("status", 302)), headers={"Location": request.query["to"]})
        if request.path == "/again":
            return web.Response(status=302, headers={"Location": "/again"})
        if request.path == "/packed":
            return web.Response(body=gzip.compress(bytes(10**7)), headers={"Content-Encoding": "gzip"})
        if request.path == "/busy":
            return web.Response(status=429, text="slow down", headers={"Retry-After": "7"})
        return web.Response(text='{"id": 9007199254740993}', headers={"Set-Cookie": "session=1"})

    async with stand_in(handle) as first, stand_in(handle) as second:
        yield first, second, seen


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "127.1", "0x7f.0.0.1", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_by_default_however_it_is_spelt(fetch, servers, host):
    first, _, seen = servers
    with pytest.raises(NodeError, match=r"outbound guard refused .* SEALFLOW_ALLOW_HOSTS"):
        await fetch(first.replace("127.0.0.1", host), allow="")
    assert seen == []


async def test_every_hop_of_a_redirect_is_checked(fetch, servers):
    first, second, seen = servers
    with pytest.raises(NodeError, match="outbound guard"):
        await fetch(first, allow=first, params={"to": second})
    with pytest.raises(NodeError, match="allow list"):
        await fetch(f"{first}/api", allow=first, params={"to": "/api-private"}, allowed_urls=[f"{first}/api"])
    with pytest.raises(NodeError, match="http:// or https://"):
        await fetch(first, allow=first, params={"to": "ftp://127.0.0.1/"})
    assert len(seen) == 3
    with pytest.raises(NodeError, match="more than 10 times"):
        await fetch(f"{first}/again", allow=first)


async def test_credentials_follow_a_redirect_only_within_their_origin(fetch, servers):
    first, second, seen = servers
    options = {"allow": "127.0.0.1", "method": "POST", "json": [1], "headers": {"X-Api-Key": "k"}}
    await fetch(first, params={"to": "/moved", "status": "307"}, **options)
    await fetch(first, params={"to": second}, **options)
    arrived = [(method, "X-Api-Key" in headers, body) for method, _, headers, body in seen[1::2]]
    assert arrived == [("POST", True, b"[1]"), ("GET", False, b"")]


async def test_no_cookie_is_kept_and_no_digit_is_lost(fetch, servers):
    first, _, seen = servers
    for _ in range(2):
        reply = await fetch(first.replace("127.0.0.1", "localhost"), allow="localhost")
    assert reply.data == {"id": 9007199254740993}
    assert "Cookie" not in seen[1][2]


async def test_a_reply_is_bounded_after_decompression(fetch, servers):
    with pytest.raises(TooLarge, match="SEALFLOW_MAX_VALUE_BYTES"):
        await fetch(f"{servers[0]}/packed", allow="127.0.0.1")


async def test_a_failing_status_carries_the_servers_words_and_its_delay(fetch, servers):
    reply = await fetch(f"{servers[0]}/busy", allow="127.0.0.1")
    with pytest.raises(NodeError, match="HTTP 429 Too Many Requests: slow down") as failure:
        reply.raise_for_status()
    assert failure.value.details == {"status": 429, "retryAfter": 7}


async def test_values_stay_where_they_stand_in_a_url_or_a_header(fetch, servers):
    first, _, seen = servers
    await fetch(join_url(["", first, "/users/", "../a?b#c", "?q=", "x&admin=1 é", ""]), allow=first)
    assert seen[0][1] == "/users/..%2Fa%3Fb%23c?q=x%26admin%3D1%20%C3%A9"
    with pytest.raises(NodeError, match="another path"):
        join_url([f"{first}/users/", "..", "/orders"])
    with pytest.raises(NodeError, match="line break"):
        await fetch(first, allow=first, headers={"X-Name": "a\r\nX-Admin: 1"})
