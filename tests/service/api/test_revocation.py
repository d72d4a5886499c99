"""Credentials that stop being valid end the requests that they had open."""

import asyncio
import io
from contextlib import suppress

import aiohttp
import pytest

from sealflow.service.api import open_requests
from sealflow.service.api.listening import listen
from sealflow.service.api.server import serving
from tests.support.flows import chain, node
from tests.support.people import anonymous, headers_of, new_tenant, sign_in, signed_in
from tests.support.runs import eventually
from tests.support.triggers import runs_of

WAITS = chain(node("wait", "wait_for_event", event="go", correlationKey="now"))
TAKES_A_FILE = {"nodes": [node("start", "start", inputs=[{"name": "paper", "type": "file"}])], "edges": []}
FEED = "/api/workflows/executions/feed"


@pytest.fixture
def admin(api):
    return new_tenant(api)


async def let_it_finish(admin):
    await admin.ok("POST", "/api/events", {"name": "go", "correlationKey": "now", "data": "not for her eyes"})


async def revoke_all(admin):
    for token in (await admin.ok("GET", "/api/admin/tokens"))["tokens"]:
        if token["user_id"] == "ada":
            await admin.ok("DELETE", f"/api/admin/tokens/{token['id']}")


def changing(**change):
    return lambda admin: admin.ok("POST", "/api/admin/users", {"userId": "ada", **change})


async def assert_cut(stream):
    with pytest.raises(aiohttp.ClientPayloadError):
        async for line in stream.content:
            assert b"not for her eyes" not in line


@pytest.mark.parametrize(
    "take_away", [revoke_all, changing(disabled=True), changing(roles=[])], ids=["revoked", "disabled", "no role"]
)
async def test_a_stream_shows_nothing_that_happens_after_its_viewer_lost_access(admin, take_away):
    ada, bob = await signed_in(admin, "ada", "viewer"), await signed_in(admin, "bob", "viewer")
    path = f"/api/workflows/executions/{await admin.start(await admin.save(WAITS))}/stream"
    async with ada.open("GET", path) as hers, bob.open("GET", path) as his:
        await take_away(admin)
        await let_it_finish(admin)
        await assert_cut(hers)
        assert b"not for her eyes" in await his.read()


async def test_signing_out_cuts_the_sessions_stream(admin):
    headers = headers_of(await sign_in(admin, (await signed_in(admin, "ada", "viewer")).token))
    async with anonymous(admin).open("GET", FEED, headers=headers) as stream:
        await anonymous(admin).ok("DELETE", "/api/session", headers=headers)
        await assert_cut(stream)


async def test_a_request_that_waits_for_a_run_is_refused_its_result_and_the_run_goes_on(admin):
    ada, flow_id = await signed_in(admin, "ada", "runner"), await admin.save(WAITS)
    waiting = asyncio.create_task(ada.send("POST", f"/api/workflows/{flow_id}/execute", {}))
    (run,) = await eventually(lambda: runs_of(admin, flow_id))
    await revoke_all(admin)
    await let_it_finish(admin)
    assert ((await waiting).status, (await admin.finished(run["id"]))["status"]) == (401, "completed")


@pytest.mark.parametrize("cause", ["expired", "revoked through another server"])
async def test_what_this_server_was_not_told_of_cuts_a_stream_too(app, admin, monkeypatch, cause):
    monkeypatch.setattr(open_requests, "_REVIEW_SECONDS", 0.02)
    ada = await signed_in(admin, "ada", "viewer")
    async with (
        serving(app.runtime, listen("127.0.0.1", 0)) as other,
        ada.acting(url=other.url).open("GET", FEED) as stream,
    ):
        if cause == "expired":
            sql = "UPDATE tokens SET expires_at = created_at WHERE tenant = ?"
            await app.runtime.services.database.execute(sql, (admin.tenant,))
        else:
            await revoke_all(admin)
        await assert_cut(stream)


async def test_an_administrator_who_revokes_their_own_token_is_told_that_it_worked(admin):
    await revoke_all(await signed_in(admin, "ada", "admin"))


@pytest.mark.parametrize("watched", ["stream", "feed"])
async def test_losing_the_role_viewer_cuts_what_showed_other_peoples_runs(admin, watched):
    ada, run = await signed_in(admin, "ada", "viewer", "runner"), await admin.start(await admin.save(WAITS))
    async with ada.open("GET", FEED if watched == "feed" else f"/api/workflows/executions/{run}/stream") as stream:
        await changing(roles=["runner"])(admin)
        await let_it_finish(admin)
        await assert_cut(stream)


@pytest.mark.parametrize("how", ["made private", "left the group"])
async def test_hiding_a_flow_cuts_the_streams_of_all_but_whoever_started_the_run(admin, how):
    ada, bob = [await signed_in(admin, name, "editor", groups=["legal"]) for name in ("ada", "bob")]
    saved = await admin.ok("POST", "/api/workflows", {"name": "waits", "definition": WAITS, "group_id": "legal"})
    run = await bob.start(saved["workflow"]["id"])
    path, joining = f"/api/workflows/executions/{run}/stream", ("POST", "/api/workflows/waits/execute")
    async with (
        ada.open("GET", path) as hers,
        ada.open(*joining, {"executionId": run}, {"Accept": "text/event-stream"}) as joined,
        bob.open("GET", path) as his,
    ):
        if how == "made private":
            await admin.ok("PUT", "/api/workflows/waits", {"visibility": "private"})
        else:
            await changing(groups=[])(admin)
        await let_it_finish(admin)
        await assert_cut(hers)
        await assert_cut(joined)
        assert b"not for her eyes" in await his.read()


async def test_hiding_a_flow_cuts_the_download_of_its_file(admin):
    ada, flow_id = await signed_in(admin, "ada", "viewer"), await admin.save(TAKES_A_FILE)
    # It is more than the sockets between them can hold.
    file = (await admin.ok("POST", "/api/files?name=big.txt", data=io.BytesIO(b"x\n" * 2**24)))["file"]
    await admin.start(flow_id, {"paper": file["fileId"]})
    async with ada.open("GET", file["url"]) as download:
        await admin.ok("PUT", f"/api/workflows/{flow_id}", {"visibility": "private"})
        with pytest.raises(aiohttp.ClientPayloadError):
            await download.read()


async def test_a_stream_ends_before_its_run_calls_a_hidden_flow(admin):
    hidden = chain(node("tell", "text_formatter", template="not for her eyes"))
    await admin.ok("POST", "/api/workflows", {"name": "plan", "definition": hidden, "visibility": "private"})
    calls = chain(WAITS["nodes"][1], node("call", "sub_workflow", workflowId="{{trigger.which}}"))
    ada, run = await signed_in(admin, "ada", "viewer"), await admin.start(await admin.save(calls), {"which": "plan"})
    async with ada.open("GET", f"/api/workflows/executions/{run}/stream") as stream:
        await admin.ok("POST", "/api/events", {"name": "go", "correlationKey": "now"})
        assert "not for her eyes" in str((await admin.finished(run))["output"])
        with suppress(aiohttp.ClientPayloadError):
            async for line in stream.content:
                assert b"not for her eyes" not in line
