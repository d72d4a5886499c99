"""An operator has the database and the signing secret. The auditor has a checkpoint, a policy and time-stamps."""

import base64
import csv
import json
import time
from datetime import timedelta

import msgspec
import pytest
from aiohttp import web

from sealflow import tool
from sealflow.service.audit.stamping import stamp_if_due
from sealflow.store.audit.ledger import Ledger
from sealflow.store.audit.standing import note_standing
from sealflow.tracing import InvalidTrace, clock
from sealflow.tracing.ledger.export_file import CARRIED, ENTRIES
from sealflow.tracing.ledger.timestamps import stamped_text
from sealflow.tracing.lines import timestamp
from tests.support.exports import Audited, check, files_of, offline, repacked, resigned
from tests.support.flows import call, chain, node
from tests.support.http import stand_in
from tests.support.runs import eventually
from tests.support.servers.time_stamps import Authority
from tests.support.stress.forgery import Forgery


@tool
def anchors_pay(amount: int):
    return "paid"


PAY = call("pay", "anchors_pay", arguments={"amount": "{{amount}}"})
GATE = node("gate", "human_approval", message="Has it arrived?")


async def paid_and_open(tenant, amount=20_000):
    run_id = await tenant.api.start(await tenant.api.save(chain(PAY, GATE), f"pay {amount}"), {"amount": amount})

    async def waiting():
        return (await tenant.api.execution(run_id))["waiting_for"]

    return run_id, (await eventually(waiting))[0]["id"]


async def finish(tenant, run_id, request):
    await tenant.api.acting(user="bo").ok("POST", f"/api/workflows/approvals/{request}/approve")
    await tenant.api.finished(run_id)


async def test_a_kept_checkpoint_fixes_what_an_open_run_has_done(app, api):
    tenant = Audited(app, api)
    run_id, request = await paid_and_open(tenant)
    kept = await tenant.checkpoint()
    assert (await tenant.checkpoint()).size == kept.size  # A run that has not moved is not entered again.
    found = check(while_open := await tenant.export(), kept)
    assert (found.open, found.unanchored_entries, found.unanchored_runs) == ([run_id], 0, 0)
    await finish(tenant, run_id, request)
    found = check(sealed := await tenant.export(), kept)
    assert (found.open, found.traces, found.unanchored_entries, found.unanchored_runs) == ([], 1, 1, 1)

    def lower_the_amount(files, entries):
        forgery = Forgery(files[name := next(name for name in files if "/" in name)])
        forgery.find("effect_requested")["arguments"]["amount"] = 20
        files[name] = forgery.signed()
        if name.startswith("traces/"):
            entries[-1] = files[name].splitlines()[-1]

    for archive in (while_open, sealed):
        with pytest.raises(InvalidTrace, match=f"^commitment: run '{run_id}'"):
            check(resigned(archive, lower_the_amount), kept)
    with pytest.raises(InvalidTrace, match=f"^deletion: run '{run_id}'"):
        check(repacked(while_open, lambda files: files.pop(f"open/{kept.size - 1}.jsonl")), kept)

    await tenant.sql("UPDATE runs SET id = 'gone' WHERE tenant = ? AND id = ?", run_id)
    await tenant.drop_entries(run_id)
    await tenant.run(2)
    without = await tenant.export()
    assert check(without).traces == 2
    with pytest.raises(InvalidTrace, match=r"^consistency: "):
        check(without, kept)


async def test_a_run_that_waits_through_a_whole_period_is_in_its_export(app, api, monkeypatch):
    monkeypatch.setattr("sealflow.store.audit.standing._MIN_SPACING", 1)
    tenant = Audited(app, api)
    (early, early_request), (still, _) = await paid_and_open(tenant, 1), await paid_and_open(tenant, 2)
    await tenant.run(2)
    await note_standing(Ledger(tenant.database), tenant.name)
    kept = await tenant.checkpoint()
    inside = await tenant.run(2)
    period = {"from": await tenant.signed_at(inside[0]), "to": timestamp()}
    await finish(tenant, early, early_request)
    await tenant.run(1)
    found = check(archive := await tenant.export(**period), kept)
    assert found.manifest.first > 0
    assert (found.traces, found.open, found.ended_later, found.is_start_anchored) == (4, [still], [early], True)
    with pytest.raises(InvalidTrace, match=r"^ledger: "):
        check(repacked(archive, lambda files: files.update({CARRIED: files[CARRIED].partition(b"\n")[2]})))


async def test_a_payment_made_while_the_policy_was_off_is_a_breach(app, api, capsys, tmp_path):
    tenant, policy, archive = Audited(app, api), tmp_path / "policy.yaml", tmp_path / "q.zip"
    policy.write_text("rules: [{name: large, tool: anchors_pay, when: arguments.amount > 10000, deny: true}]")
    await tenant.api.ok("PUT", "/api/admin/policy", {"text": "rules: []"})
    run_id, _ = await paid_and_open(tenant)
    since = timestamp()
    await tenant.api.ok("PUT", "/api/admin/policy", {"text": policy.read_text()})
    await paid_and_open(tenant, 5)
    archive.write_bytes(await tenant.export())
    status, _, said = await offline(capsys, "ledger", "verify", archive, "--policy", policy)
    assert (status, said.count("FAILED"), said.count("the tenant's policy from")) == (1, 1, 2)
    assert f"FAILED: policy: run {run_id}: 'anchors_pay' at node 'pay'" in said

    archive.write_bytes(await tenant.export(**{"from": since}))
    status, said, _ = await offline(capsys, "ledger", "verify", archive, "--policy", policy, "--json")
    assert (status, json.loads(said)["facts"][-1].endswith("1 effects, and no breach")) == (0, True)

    def date_it_outside_every_period(files, entries):
        forgery = Forgery(files[name := next(name for name in files if run_id.encode() in files[name] and "/" in name)])
        forgery.find("effect_requested")["timestamp"] = "1960-01-01T00:00:00.000Z"
        files[name], index = forgery.signed(), int(name.removeprefix("open/").removesuffix(".jsonl"))
        root = json.loads(files[name].splitlines()[-1])["contentHash"]
        entries[index] = msgspec.json.encode(json.loads(entries[index]) | {"contentHash": root})

    archive.write_bytes(resigned(await tenant.export(), date_it_outside_every_period))
    assert (
        f"FAILED: policy: run {run_id}" in (await offline(capsys, "ledger", "verify", archive, "--policy", policy))[2]
    )


@pytest.fixture
async def authority(tmp_path, settings):
    authority = Authority(tmp_path / "authority")
    async with stand_in(authority.stamp) as url:
        await settings(SEALFLOW_TIMESTAMP_URL=url)
        yield authority


async def test_stamps_date_each_run_and_expose_one_that_is_dated_back(
    app, api, authority, capsys, tmp_path, monkeypatch
):
    tenant, archive, listed = Audited(app, api), tmp_path / "q.zip", tmp_path / "runs.csv"
    (first,), (waiting, _) = await tenant.run(1), await paid_and_open(tenant)
    stamp = await tenant.api.ok("POST", "/api/ledger/timestamps")
    (second,) = await tenant.run(1)
    archive.write_bytes(honest := await tenant.export())
    entry = json.loads(files_of(honest)[ENTRIES].splitlines()[stamp["size"]])
    assert authority.confirms(
        stamped_text(tenant.name, stamp["size"], stamp["root"]), base64.b64decode(entry["response"])
    )
    verify = "ledger", "verify", archive, "--timestamp-root", authority.root
    status, said, _ = await offline(capsys, *verify, "--runs", listed)
    assert (status, "not yet anchored: 2 entries and 1 run(s)" in said) == (0, True)
    stamped = {row["runId"]: row["stampedBy"] for row in csv.DictReader(listed.read_text().splitlines())}
    assert stamped == {first: stamp["stampedAt"], waiting: stamp["stampedAt"], second: ""}

    assert check(honest).unchecked_stamps == 1
    with pytest.raises(InvalidTrace, match=r"^timestamp: "):
        check(honest, authorities=Authority(tmp_path / "another").roots)
    with pytest.raises(InvalidTrace, match=r"^consistency: .* since it was stamped"):
        check(resigned(honest, lambda _, entries: entries.reverse()), authorities=authority.roots)

    with monkeypatch.context() as patch:
        patch.setattr(clock.THIS_THREAD, "read", lambda: time.time() - 3600)
        (invented,) = await tenant.run(1)
    archive.write_bytes(forged := await tenant.export())
    status, _, said = await offline(capsys, *verify)
    assert status == 1 and f"checkpoint of {stamp['stampedAt']} lacks it (tolerance 600 s)" in said
    assert {finding.run_id for finding in check(forged, authorities=authority.roots).findings} == {invented}
    assert not check(forged, authorities=authority.roots, tolerance=timedelta(hours=2)).findings


async def test_a_ledger_is_stamped_when_it_is_due_and_only_by_a_true_reply(app, api, authority, monkeypatch):
    tenant, replies = Audited(app, api), []
    await tenant.run(1)

    async def is_stamped_after(hours):
        with monkeypatch.context() as patch:
            patch.setattr(clock.THIS_THREAD, "read", lambda: time.time() + hours * 3600)
            return await stamp_if_due(tenant.services, tenant.name)

    authority.fault = lambda reply: replies.append(reply) or web.Response(body=reply)
    assert [await is_stamped_after(hours) for hours in (0, 0, 2)] == [True, False, False]
    await tenant.run(1)
    assert [await is_stamped_after(hours) for hours in (0, 2, 27)] == [False, True, True]
    size = (await tenant.checkpoint()).size
    for cause, response in (
        ("HTTP 500", web.Response(status=500)),
        ("no time-stamp", web.Response(text="<html>")),
        ("another request", web.Response(body=replies[0])),
        ("it refused", web.Response(body=bytes.fromhex("30053003020102"))),
    ):
        authority.fault = lambda _, response=response: response
        reply = await tenant.api.send("POST", "/api/ledger/timestamps")
        assert (reply.status, cause in reply.body.decode()) == (503, True), reply.body
    assert (await tenant.checkpoint()).size == size
