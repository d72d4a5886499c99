"""An installation whose runs and ledger are signed under a root key."""

import asyncio
import io
import json

import pytest

from sealflow import SealflowError, load_flow, tool
from sealflow.tracing import InvalidTrace, verify
from sealflow.tracing.archive import verify_archive
from sealflow.tracing.key_files import public_key_of
from tests.support.exports import Audited
from tests.support.flows import call, chain, node
from tests.support.processes import sealflow
from tests.support.runs import eventually, sealed_run
from tests.support.stand_ins.kms import running_kms
from tests.support.stress.forgery import KEYS

PAYMENTS = []


@tool
def root_key_pay():
    PAYMENTS.append("paid")
    return "paid"


@pytest.fixture
def kms():
    with running_kms() as kms:
        kms.root = public_key_of(kms.keys["p256"].public_key())
        yield kms


async def published(api):
    keys = (await api.ok("GET", "/.well-known/sealflow-keys.json"))["keys"]
    return [(key["keyId"], key["algorithm"], key["retiredAt"] is None) for key in keys]


async def test_an_installation_moves_to_a_root_and_back_with_its_open_runs_and_ledger(app, api, settings, kms):
    tenant = Audited(app, api)
    await tenant.run(1)
    before = await tenant.checkpoint()
    waiting = await app.run(load_flow(chain(node("gate", "approval"))))
    await settings(**kms.settings("p256"))
    assert await published(api) == [(KEYS.public.key_id, "ed25519", False), (kms.root.key_id, "p256", True)]
    verify(await app.trace(waiting.id), kms.root, allow_open=True)
    await app.cancel(waiting.id)
    assert verify((await sealed_run(app, waiting.id)).trace, kms.root).to_json()["format"] == "sealflow-trace/2"
    await tenant.run(3)
    kept, export = await tenant.checkpoint(), await tenant.export()
    assert (kept.format, kms.signatures) == ("sealflow-ledger/2", 1)
    for trusted in ([KEYS.public, kms.root], KEYS):
        assert verify_archive(io.BytesIO(export), trusted, [before, kept]).traces == 4
    with pytest.raises(InvalidTrace, match=f"signed with key {KEYS.public.key_id}"):
        verify_archive(io.BytesIO(export), kms.root, [kept])

    with pytest.raises(SealflowError, match="give every process the same SEALFLOW_ROOT_KEY"):
        await settings(SEALFLOW_ROOT_KEY="")
    await settings(SEALFLOW_ROOT_KEY="none")
    assert await published(api) == [(KEYS.public.key_id, "ed25519", True), (kms.root.key_id, "p256", False)]
    verify(await app.trace(waiting.id), kms.root)
    (last,) = await tenant.run(1)
    assert verify(await api.acting(tenant=tenant.name).trace(last), KEYS.public).seal.certificate is None


async def test_a_secret_that_was_only_used_beside_a_root_is_not_published(app, api, settings, kms, tmp_path):
    beside = kms.settings("p256") | {"SIGNING_SECRET": "a-second-secret-which-never-sealed-a-run"}
    await settings(**beside)
    assert [key_id for key_id, *_ in await published(api)] == [KEYS.public.key_id, kms.root.key_id]
    printed = await sealflow(tmp_path, "keys", "public", **beside)
    assert printed.stdout.decode().strip() == kms.root.raw.hex()


async def test_an_outage_of_the_root_delays_a_seal_and_loses_no_work(app, api, settings, kms):
    await settings(**kms.settings("p256"), SEALFLOW_WORKER_KEY_SECONDS="2")
    services = app.runtime.services
    await eventually(lambda: kms.signatures > 1)
    kms.is_disabled = True
    await eventually(lambda: "root_key" in services.supervisor.failing())

    async def refuses_to_sign():
        return (await api.send("GET", "/api/ledger/checkpoint")).status == 503

    await eventually(refuses_to_sign)
    PAYMENTS.clear()
    running = asyncio.create_task(app.run(load_flow(chain(call("pay", "root_key_pay")))))

    async def has_stored_the_result():
        return any(
            b'"output":"paid"' in lines for (lines,) in await services.database.read("SELECT lines FROM journal")
        )

    await eventually(has_stored_the_result)
    assert not running.done()
    assert await services.database.read("SELECT id FROM runs WHERE ended_at IS NOT NULL") == []
    kms.is_disabled = False
    run = await running
    trace = await app.trace(run.id)
    assert (run.status, PAYMENTS, verify(trace, kms.root).outcome) == ("completed", ["paid"], "execution_complete")
    assert json.loads(trace.splitlines()[-1])["keyId"] == kms.root.key_id
