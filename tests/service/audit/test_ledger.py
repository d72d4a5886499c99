import asyncio
import json
import random
from contextlib import suppress
from functools import partial
from unittest.mock import Mock

import pytest

from sealflow.store.audit.ledger import Ledger, append_to_ledger
from sealflow.store.audit.standing import note_standing
from sealflow.tracing import InvalidTrace, SigningKeys
from sealflow.tracing.checkpoint import Checkpoint
from sealflow.tracing.key_files import read_public_keys
from sealflow.tracing.ledger.export_file import ENTRIES, MANIFEST
from sealflow.tracing.ledger.pool import checked_in_pool
from sealflow.tracing.merkle import entry_leaf, proves_consistency, proves_inclusion
from tests.support.exports import Audited, check, offline, repacked
from tests.support.flows import chain
from tests.support.people import signed_in
from tests.support.stress.forgery import KEYS, Forgery


@pytest.fixture
def tenant(app, api):
    return Audited(app, api)


async def test_every_seal_has_a_proof_and_every_checkpoint_extends_the_last(tenant):
    checkpoints, ids = [await tenant.checkpoint()], []
    for count in (1, 2, 4):
        ids += await tenant.run(count)
        checkpoints.append(await tenant.checkpoint())
    last = checkpoints[-1]
    assert [checkpoint.size for checkpoint in checkpoints] == [0, 2, 6, 14]
    for run_id in ids:
        found = await tenant.api.ok("GET", f"/api/ledger/inclusion/{run_id}?size=14")
        assert found["entry"].encode() == (await tenant.api.trace(run_id)).splitlines()[-1]
        proof, leaf = [*map(bytes.fromhex, found["proof"])], entry_leaf(found["entry"].encode())
        assert proves_inclusion(proof, leaf, found["index"], 14, bytes.fromhex(last.root))
    for old in checkpoints:
        proof = (await tenant.api.ok("GET", f"/api/ledger/consistency?from={old.size}&size=14"))["proof"]
        assert proves_consistency(
            [*map(bytes.fromhex, proof)], old.size, bytes.fromhex(old.root), 14, bytes.fromhex(last.root)
        )
    assert check(await tenant.export(), *checkpoints).traces == 7
    assert (await tenant.api.send("GET", f"/api/ledger/inclusion/{ids[0]}?size=15")).status == 409
    assert (await tenant.api.send("GET", f"/api/ledger/inclusion/{ids[-1]}?size=6")).status == 404


async def test_entries_that_race_with_checkpoints_all_get_one_place(tenant, monkeypatch):
    monkeypatch.setattr("sealflow.store.audit.ledger._BATCH", 7)
    notes = [partial(append_to_ledger, tenant=tenant.api.tenant, kind="note", fields={"n": n}) for n in range(60)]
    kept, _ = await asyncio.gather(
        asyncio.gather(*(tenant.checkpoint() for _ in range(5))), asyncio.gather(*map(tenant.database.write, notes))
    )
    assert check(await tenant.export(), *kept).entries == 60


async def test_a_period_holds_its_own_traces_and_cannot_be_trimmed(tenant, monkeypatch):
    monkeypatch.setattr("sealflow.store.audit.standing._MIN_SPACING", 1)
    await tenant.run(1)
    early = await tenant.checkpoint()
    await tenant.run(1)
    await note_standing(Ledger(tenant.database), tenant.name)
    ids = await tenant.run(5)
    period = {"from": await tenant.signed_at(ids[1]), "to": await tenant.signed_at(ids[3])}
    found = check(archive := await tenant.export(**period))
    assert (found.manifest.first, found.entries, found.traces, found.ended_later) == (4, 4, 3, [ids[3]])
    with pytest.raises(InvalidTrace, match="export with --checkpoint"):
        check(archive, early)
    check(await tenant.export(**period, kept=early.size), early)
    for claim, name in (({"since": "1970"}, "period"), ({"before": "9000"}, "deletion")):
        wider = repacked(
            archive,
            lambda files, claim=claim: files.update({MANIFEST: json.dumps(json.loads(files[MANIFEST]) | claim)}),
        )
        with pytest.raises(InvalidTrace, match=f"^{name}: "):
            check(wider)
    day = period["from"][:10]
    assert check(await tenant.export(**{"from": day, "to": day})).traces >= 1
    assert [
        check(await tenant.export(**empty)).entries for empty in ({"to": "2001-01-01"}, {"from": "2999-01-01"})
    ] == [0, 0]
    assert (await tenant.api.send("GET", "/api/ledger/export?from=01/02/2027")).status == 400


async def test_a_deleted_run_shows_and_so_does_a_ledger_rebuilt_without_it(tenant):
    ids = await tenant.run(3)
    kept = await tenant.checkpoint()
    await tenant.sql("UPDATE runs SET id = 'gone' WHERE tenant = ? AND id = ?", ids[1])
    with pytest.raises(InvalidTrace, match=f"^deletion: run '{ids[1]}'"):
        check(await tenant.export(), kept)
    assert check(await tenant.export(), kept, allow_missing=True).missing == [ids[1]]

    await tenant.drop_entries(ids[1])
    for more in (0, 1, 2):
        await tenant.run(more)
        check(archive := await tenant.export(kept=kept.size))
        with pytest.raises(InvalidTrace, match=r"^consistency: "):
            check(archive, kept)


def sign_again(files):
    forgery = Forgery(files["traces/3.jsonl"])
    forgery.events[-1]["output"] = "something else"
    files["traces/3.jsonl"] = forgery.signed()


DAMAGE = {
    "seal": sign_again,
    "trace": lambda files: files.update({"traces/3.jsonl": files["traces/3.jsonl"].replace(b'"n":1', b'"n":2')}),
    "deletion": lambda files: files.pop("traces/1.jsonl"),
    "ledger": lambda files: files.update({ENTRIES: files[ENTRIES].partition(b"\n")[2]}),
    "archive": lambda files: files.update({"traces/9.jsonl": files["traces/1.jsonl"]}),
    "signature": lambda files: files.update({MANIFEST: files[MANIFEST].replace(b'"size":4', b'"size":3')}),
}


async def test_a_damaged_archive_is_refused_by_the_check_that_it_fails(tenant):
    await tenant.run(2)
    archive = await tenant.export()
    for name, damage in DAMAGE.items():
        with pytest.raises(InvalidTrace, match=f"^{name}: "):
            check(repacked(archive, damage))
    with pytest.raises(InvalidTrace, match=r"^tenant: "):
        check(archive, Checkpoint.sign(KEYS, "another", 0, bytes(32)))
    with pytest.raises(InvalidTrace, match=r"^key: "):
        check(archive, Checkpoint.sign(SigningKeys("another secret"), tenant.api.tenant, 0, bytes(32)))

    chance, whole = random.Random(2), check(archive)
    for _ in range(1000):
        at = chance.randrange(len(archive))
        with suppress(InvalidTrace):
            assert check(archive[:at] + chance.randbytes(chance.choice([0, 1, 1, 4])) + archive[at + 1 :]) == whole


async def test_other_processes_and_streaming_come_to_the_same_verdict(tenant, monkeypatch, capsys, tmp_path):
    await tenant.run(2)
    await tenant.api.ok("POST", "/api/workflows/test", {"definition": chain(), "input": {"n": "long" * 5000}})
    whole = check(archive := await tenant.export())
    monkeypatch.setattr("sealflow.tracing.archive._FEWEST_FOR_POOL", 1)
    monkeypatch.setattr("sealflow.tracing.archive.HELD_BYTES", 10_000)
    assert check(archive, in_parallel=True) == whole
    (file := tmp_path / "q.zip").write_bytes(archive)
    monkeypatch.setattr("sealflow.tracing.archive.checked_in_pool", pool := Mock(wraps=checked_in_pool))
    assert ((await offline(capsys, "ledger", "verify", file))[0], pool.call_count) == (0, 1)
    with pytest.raises(InvalidTrace, match=r"^seal: "):
        check(repacked(archive, sign_again), in_parallel=True)


async def test_an_erasure_leaves_the_ledger_consistent_and_is_reported(tenant):
    (run_id,) = await tenant.run(1)
    kept = await tenant.checkpoint()
    await tenant.api.ok("POST", f"/api/workflows/executions/{run_id}/erase")
    with pytest.raises(InvalidTrace, match="--allow-redacted"):
        check(await tenant.export(), kept)
    assert check(await tenant.export(), kept, allow_redacted=True).redacted == [run_id]


async def test_keys_are_public_and_the_ledger_is_for_auditors(tenant):
    published = await tenant.api.acting(token=None).send("GET", "/.well-known/sealflow-keys.json")
    assert (
        read_public_keys(published.body.decode()) == read_public_keys(published.json["keys"][0]["pem"]) == [KEYS.public]
    )
    for role, status in (("auditor", 200), ("editor", 403)):
        assert (await (await signed_in(tenant.api, role, role)).send("GET", "/api/ledger/export")).status == status
