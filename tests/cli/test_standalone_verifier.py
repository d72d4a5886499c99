"""`sealflow-verify`, built and installed as the manual says, in an environment that has nothing else."""

import asyncio
import csv
import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

from sealflow import tool
from tests.support.exports import Audited
from tests.support.flows import call, chain
from tests.support.http import stand_in
from tests.support.policies import rules
from tests.support.runs import eventually
from tests.support.servers.debian import install_from_apt
from tests.support.servers.time_stamps import Authority
from tests.support.shared import ROOT
from tests.support.signers import new_signer
from tests.support.stress.forgery import KEYS

SIGNED = rules(tool="handed_pay", when="arguments.amount > 10000", require={"approvers": ["ada"], "signed": True})


@tool
def handed_pay(amount: int):
    return "paid"


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verifier")
    if not shutil.which("strip"):
        install_from_apt("binutils")
    subprocess.run([sys.executable, ROOT / "scripts" / "build_verifier.py", "--no-page", "-o", folder], check=True)
    venv.create(folder / "venv", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv" / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-index", *folder.glob("*.whl")], check=True)
    return folder / "venv"


async def test_it_is_small_and_does_all_but_replay(installed, app, api, settings, tmp_path):
    assert sum(path.stat().st_size for path in (installed / "lib").rglob("*")) < 25_000_000

    authority = Authority(tmp_path / "authority")
    async with stand_in(authority.stamp) as url:
        await settings(SEALFLOW_TIMESTAMP_URL=url)
        tenant = Audited(app, api)
        ada = await new_signer(tenant.api, tmp_path, "ada")
        await tenant.api.ok("PUT", "/api/admin/policy", {"text": SIGNED})
        run_id = await tenant.api.start(await tenant.api.save(chain(call("pay", "handed_pay", {"amount": 20_000}))))

        async def requests():
            return (await tenant.api.execution(run_id))["waiting_for"]

        await ada.vote((await eventually(requests))[0]["id"])
        await tenant.api.finished(run_id)
        await tenant.api.ok("POST", "/api/ledger/timestamps")
    texts = {
        "run.jsonl": (await tenant.api.trace(run_id)).decode(),
        "key.hex": KEYS.public.raw.hex(),
        "approvers": ada.enrolled["line"],
        "kept.json": json.dumps(await tenant.api.ok("GET", "/api/ledger/checkpoint")),
        "policy.yaml": SIGNED,
        "stricter.yaml": rules(tool="handed_*", when="arguments.amount > 15000", deny=True),
    }
    for name, text in texts.items():
        (tmp_path / name).write_bytes(f"{text}\n\n".replace("\n", "\r\n").encode("utf-16"))
    (tmp_path / "q.zip").write_bytes(await tenant.export())

    async def run(words, status=0):
        command = [installed / "bin" / "sealflow-verify", *words.split()]
        options = {"cwd": tmp_path, "env": {"PATH": os.defpath}, "capture_output": True, "text": True}
        done = await asyncio.to_thread(subprocess.run, command, **options)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    own = "--public-key key.hex --policy policy.yaml --approver-keys approvers"
    anchors = f"--checkpoint kept.json --timestamp-root {authority.root}"
    assert "1 effects, and no breach" in await run(f"verify run.jsonl {own}")
    said = await run("verify run.jsonl --public-key key.hex --policy stricter.yaml", 1)
    assert "BREACH: 'handed_pay' at node 'pay'" in said and "it is denied" in said
    assert "q.zip: valid" in await run(f"ledger verify q.zip {own} {anchors}")
    answer = await run(f"ledger query q.zip --tool handed_pay --where arguments.amount>10000 --csv {own} {anchors}")
    (row,) = csv.DictReader(answer.splitlines())
    assert (row["runId"], row["arguments.amount"], "ada" in row["approvers"]) == (run_id, "20000", True)
    assert "replay needs the engine" in await run("verify run.jsonl --public-key key.hex --replay", 2)
    assert "required: --public-key" in await run("verify run.jsonl", 2)
