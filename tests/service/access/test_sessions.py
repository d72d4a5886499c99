"""Signing a browser in, and the page's own headers."""

import asyncio

import pytest

from tests.support.people import anonymous, headers_of, new_tenant, sign_in, signed_in


@pytest.fixture
def admin(api):
    return new_tenant(api)


async def status(api, headers, method="GET", path="/api/me"):
    return (await anonymous(api).send(method, path, headers=headers)).status


async def link_secret(admin, user="ada"):
    return (await admin.ok("POST", "/api/admin/sign-in-links", {"userId": user}))["url"].partition("#token=")[2]


async def test_a_link_works_once_however_many_race_for_it(admin):
    secret = await link_secret(admin)
    replies = await asyncio.gather(*(sign_in(admin, secret) for _ in range(8)))
    assert sorted(reply.status for reply in replies) == [200] + [401] * 7
    won = min(replies, key=lambda reply: reply.status)
    assert "HttpOnly" in won.headers["Set-Cookie"] and "SameSite=strict" in won.headers["Set-Cookie"]
    me = await anonymous(admin).ok("GET", "/api/me", headers=headers_of(won))
    assert (me["tenant"], me["userId"], me["roles"]) == (admin.tenant, "ada", ["admin"])
    assert (await admin.send("POST", "/api/admin/sign-in-links", {"userId": "misspelt"})).status == 404


async def test_a_session_serves_only_the_page_that_opened_it(admin):
    headers = headers_of(await sign_in(admin, await link_secret(admin)))
    assert await status(admin, headers | {"Sec-Fetch-Site": "same-origin"}) == 200
    assert await status(admin, {"Cookie": headers["Cookie"]}) == 401
    assert await status(admin, headers | {"X-Sealflow-Page": "a guess"}) == 401
    assert await status(admin, headers | {"Sec-Fetch-Site": "same-site"}) == 403
    assert (await anonymous(admin).send("POST", "/api/session", {"token": await link_secret(admin)})).status == 403


@pytest.mark.parametrize("ending", ["signing out", "revoking", "disabling"])
async def test_a_session_has_its_users_roles_and_ends_with_its_grounds(admin, ending):
    headers = headers_of(await sign_in(admin, (await signed_in(admin, "bob", "viewer")).token))
    assert (await status(admin, headers), await status(admin, headers, path="/api/admin/users")) == (200, 403)
    if ending == "signing out":
        await status(admin, headers, "DELETE", "/api/session")
    elif ending == "revoking":
        (token,) = (await admin.ok("GET", "/api/admin/tokens"))["tokens"]
        await admin.ok("DELETE", f"/api/admin/tokens/{token['id']}")
    else:
        await admin.ok("POST", "/api/admin/users", {"userId": "bob", "disabled": True})
    assert await status(admin, headers) == 401


async def test_a_session_expires(admin, settings):
    await settings(SEALFLOW_SESSION_SECONDS="0.001")
    reply = await sign_in(admin, await link_secret(admin))
    await asyncio.sleep(0.01)
    assert await status(admin, headers_of(reply)) == 401


async def test_the_page_allows_nothing_inline_foreign_or_framed(api):
    page = await anonymous(api).send("GET", "/")
    policy = page.headers["Content-Security-Policy"]
    assert page.status == 200 and "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and "http" not in policy
    assert await status(api, {"If-None-Match": page.headers["ETag"]}, path="/") == 304
    assert await status(api, {}, path="/assets/package.json") == 404
