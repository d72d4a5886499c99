"""Approvers sign for themselves, and an auditor with their keys catches what the operator invents."""

import asyncio
import json
import os
import pty
import re
import subprocess
from functools import partial

import pytest

from sealflow import flow, load_flow, tool
from sealflow.cli.main import main
from sealflow.flows.errors import Forbidden, SealflowError
from sealflow.service.client.ssh_signing import ssh_signature
from sealflow.store.audit.ledger import Ledger, append_to_ledger
from sealflow.store.audit.standing import note_standing
from sealflow.testing import InMemorySealflow
from sealflow.tracing.approvers.statements import statement
from sealflow.tracing.ledger.export_file import CARRIED, ENTRIES
from sealflow.tracing.lines import timestamp
from tests.support.exports import files_of, offline, resigned
from tests.support.flows import call, chain, node
from tests.support.pages import Page
from tests.support.people import signed_in
from tests.support.policies import set_policy
from tests.support.processes import COMMAND, environment, sealflow
from tests.support.runs import events_in, eventually
from tests.support.signers import ON_A_SITE, Passkey, new_signer, new_ssh_key, ssh_keygen
from tests.support.stress.forgery import KEYS, Forgery, compact
from tests.support.triggers import replayed

FINANCE = {"approverGroups": ["finance"], "signed": True}
POLICY = "rules: [{name: large, tool: signed_payment, require: {approverGroups: [finance], signed: true}}]"
PAID, OUTAGES = [], []


@tool(mutating=True)
def signed_payment(amount: int):
    if amount in OUTAGES:
        raise ValueError("the bank is closed")
    PAID.append(amount)
    return "paid"


@flow(sign_off=FINANCE)
async def pays_twice():
    return [await signed_payment(1), await signed_payment(2)]


def paying(**who):
    return chain(call("pay", "signed_payment", {"amount": "{{trigger.amount}}"}), settings={"signOff": FINANCE | who})


@pytest.fixture(autouse=True)
def nothing_is_paid_yet():
    PAID.clear()
    OUTAGES.clear()


@pytest.fixture
async def ada(api, tmp_path):
    return await new_signer(api, tmp_path, "ada")


async def asked(api, run_id, other_than=None):
    async def waiting():
        return [one["id"] for one in (await api.execution(run_id))["waiting_for"] if one["id"] != other_than]

    return (await eventually(waiting))[0]


async def started(api, document, amount=20_000):
    run_id = await api.start(await api.save(document), {"amount": amount})
    return run_id, await asked(api, run_id)


@pytest.fixture
def audit(capsys, tmp_path):
    """Runs `verify` with the auditor's policy and list of keys, and gives the verdict."""

    async def audit(trace, *lines, policy=POLICY):
        files = {"trace": trace, "policy": policy.encode(), "keys": "\r\n".join(lines).encode("utf-16")}
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        options = ["--public-key", KEYS.public.raw.hex(), "--policy", tmp_path / "policy", "--allow-redacted", "--json"]
        options += ["--approver-keys", tmp_path / "keys"]
        status = await asyncio.to_thread(main, list(map(str, ("verify", tmp_path / "trace", *options))))
        verdict = json.loads(capsys.readouterr().out)
        assert status == (0 if verdict["valid"] else 1)
        return verdict

    return audit


def in_finance(signer):
    return signer.enrolled["line"].replace(" ", " groups=finance ", 1)


async def test_only_ones_own_signature_of_this_very_vote_is_accepted(app, api, ada, tmp_path):
    bo = await new_signer(api, tmp_path, "bo")
    (run_id, request), (_, other) = await started(api, paying(requiredCount=2)), await started(api, paying())
    await new_ssh_key(tmp_path / "stranger")
    own = (await ada.client.ok("GET", f"/api/workflows/approvals/{request}/statement"))["statement"].encode()
    for signature, cause in [
        (None, "must be signed"),
        (await ada.signature(other), "made for something else"),
        (await ada.signature(request, "reject"), "made for something else"),
        (await bo.signature(request), "not enrolled for 'ada'"),
        (await ssh_signature(tmp_path / "stranger", own), "not enrolled for 'ada'"),
        ({"key": ada.enrolled["publicKey"], "value": "yes"}, "malformed"),
    ]:
        reply = await ada.send(request, signature)
        assert (reply.status, cause in reply.json["error"]) == (403, True), reply.body
    signature = await ada.signature(request)
    clicks = await asyncio.gather(ada.send(request, signature), ada.send(request, signature))
    assert (sorted(reply.status for reply in clicks), PAID) == ([200, 409], [])
    passkey = Passkey()
    await bo.client.ok("POST", "/api/approver-keys", {"publicKey": passkey.public, **ON_A_SITE})
    approval = (await bo.send(request, passkey.sign(own.replace(b'"ada"', b'"bo"')))).json["approval"]
    assert (approval["status"], approval["signed"], approval["signedBy"]) == ("approved", True, ["ada", "bo"])
    assert ((await api.finished(run_id))["status"], PAID) == ("completed", [20_000])
    await replayed(app, api, run_id)
    assert (await ada.send(other, None, "reject")).json["approval"]["status"] == "rejected"


async def test_a_key_is_one_persons_until_it_is_removed_and_the_ledger_has_both(app, api, ada, tmp_path):
    bo, path = await signed_in(api, "bo", "approver"), "/api/approver-keys"
    key, mine = {"publicKey": ada.enrolled["publicKey"]}, f"{path}/{ada.enrolled['id']}"
    assert (await ada.client.ok("POST", path, key))["key"] == ada.enrolled
    for client, method, target, body, status in [
        (bo, "POST", path, key, 409),
        (bo, "DELETE", mine, None, 404),
        (bo, "GET", f"{path}?all=true", None, 403),
        (bo, "POST", path, {"publicKey": Passkey().public}, 400),
        (bo, "POST", path, {"publicKey": "ssh-ed25519 AAAA"}, 400),
        (api, "POST", path, key, 403),
    ]:
        assert (await client.send(method, target, body)).status == status, (method, target, body)
    assert ((await bo.ok("GET", path))["keys"], (await api.ok("GET", f"{path}?all=true"))["keys"]) == (
        [],
        [ada.enrolled],
    )
    _, request = await started(api, paying())
    await api.ok("DELETE", mine)
    assert (await ada.send(request, await ada.signature(request))).status == 403
    await bo.ok("POST", path, key)
    await api.ok("DELETE", "/api/admin/users/bo")
    assert (await api.ok("GET", f"{path}?all=true"))["keys"] == []
    lines = [
        bytes(line) for (line,) in await app.runtime.services.database.read("SELECT entry FROM ledger ORDER BY key")
    ]
    entries = [entry for entry in map(json.loads, lines) if entry["type"] == "enrolment"]
    assert [(one["subject"], one["authenticatedBy"], one.get("withdrawn")) for one in entries] == [
        (ada.enrolled["fingerprint"], "token", None),
        (ada.enrolled["fingerprint"], "service_key", True),
    ] * 2
    assert not any(b'"ada"' in line for line in lines)


async def test_an_operator_with_the_signing_secret_can_neither_invent_nor_move_an_approval(api, ada, audit, tmp_path):
    (run_id, request), (other_run, other) = await started(api, paying()), await started(api, paying())
    await ada.vote(request)
    await ada.vote(other)
    await asyncio.gather(api.finished(run_id), api.finished(other_run))
    trace, elsewhere = await api.trace(run_id), Forgery(await api.trace(other_run))
    verdict = await audit(trace, in_finance(ada))
    assert (verdict["valid"], verdict["votes"]) == (True, {"proven": 1, "unsigned": 0, "erased": 0, "faults": []})
    assert "has no `groups=` after that name" in str(await audit(trace, ada.enrolled["line"]))

    await new_ssh_key(tmp_path / "operator")
    said = statement("default", run_id, Forgery(trace).find("approval_required"), "ada", approved=True)
    invented = await ssh_signature(tmp_path / "operator", said)

    def signs(signature, forgery):
        forgery.find("approval_received")["signature"] = signature

    def strips(forgery):
        del forgery.find("approval_required")["signed"], forgery.find("approval_received")["signature"]

    def copies_the_whole_approval(forgery):
        for kind in ("approval_required", "approval_received"):
            event = forgery.find(kind)
            event |= elsewhere.find(kind) | {"seq": event["seq"], "executionId": run_id}
        forgery.find("effect_requested")["approvals"] = [other]

    def pays_more(kinds, forgery):
        for kind in kinds:
            forgery.find(kind)["arguments"] = {"amount": 90_000}

    for forge, cause in [
        (partial(signs, invented), "a key that is not listed as theirs"),
        (partial(signs, invented | {"key": ada.enrolled["publicKey"]}), "made by another key"),
        (partial(signs, elsewhere.find("approval_received")["signature"]), "made for something else"),
        (partial(signs, ["odd"]), "malformed"),
        (strips, "is not signed"),
        (copies_the_whole_approval, "made for something else"),
        (lambda forgery: forgery.seal.update(tenantId="other"), "made for something else"),
        (partial(pays_more, ["effect_requested", "approval_required"]), "made for something else"),
        (partial(pays_more, ["effect_requested"]), "shown other arguments"),
    ]:
        forge(forgery := Forgery(trace))
        (breach,) = (await audit(forgery.signed(), in_finance(ada)))["policy"]["breaches"]
        assert cause in breach["error"], forge
    erased = await audit(Forgery(trace).signed(lambda event: event["type"] == "approval_received"), in_finance(ada))
    assert (erased["valid"], erased["votes"]["erased"]) == (False, 1)


async def test_an_export_says_who_has_signed_and_holds_keys_to_their_enrolment(api, ada, capsys, tmp_path):
    run_id, request = await started(api, paying())
    await ada.vote(request)
    await api.finished(run_id)
    await api.ok("DELETE", f"/api/approver-keys/{ada.enrolled['id']}")
    export, trace = (await api.send("GET", "/api/ledger/export")).body, await api.trace(run_id)
    (tmp_path / "keys").write_text(in_finance(ada))
    (tmp_path / "policy").write_text(POLICY)

    async def audited(archive, command, *options):
        (tmp_path / "q4.zip").write_bytes(archive)
        given = tmp_path / "q4.zip", "--approver-keys", tmp_path / "keys", "--json", *options
        status, printed, _ = await offline(capsys, "ledger", command, *given)
        return status, printed

    def resealed(change):
        change(forgery := Forgery(trace))
        forged = forgery.signed()

        def swap(files, entries):
            files.update({name: forged for name, content in files.items() if content == trace})
            entries[:] = [one for one in entries if run_id.encode() not in one] + forged.splitlines()[-1:]
            (name,) = (name for name, content in files.items() if content == forged)
            files[re.sub(r"\d+", lambda old: str(len(entries) - 1).zfill(len(old[0])), name, count=1)] = files.pop(name)

        return resigned(export, swap)

    status, printed = await audited(export, "query", "--policy", tmp_path / "policy")
    assert (status, [row["signedBy"] for row in json.loads(printed)["effects"]]) == (0, [["ada"]])
    raised = resealed(lambda forgery: forgery.find("effect_requested").update(arguments={"amount": 90_000}))
    assert [row["signedBy"] for row in json.loads((await audited(raised, "query"))[1])["effects"]] == [[]]

    def edited(is_removal, **fields):
        def edit(_, entries):
            for index, entry in enumerate(map(json.loads, entries)):
                if entry["type"] == "enrolment" and ("withdrawn" in entry) == is_removal:
                    entries[index] = compact(entry | fields)

        return resigned(export, edit)

    for archive, cause in [
        (resealed(lambda forgery: forgery.find("approval_required").update(message="Hi")), "made for something else"),
        (edited(True, at="2020-01-01T00:00:00.000Z"), "a key that had been removed"),
        (edited(False, holder="0" * 64), "enrols a key of 'ada' under another name"),
    ]:
        status, printed = await audited(archive, "verify")
        assert (status, cause in printed) == (1, True), printed


async def test_a_key_that_was_removed_before_an_export_begins_signs_nothing_in_it(
    app, api, ada, capsys, tmp_path, monkeypatch
):
    monkeypatch.setattr("sealflow.store.audit.standing._MIN_SPACING", 1)
    bo, database = await new_signer(api, tmp_path, "bo"), app.runtime.services.database
    long_run, request = await started(api, chain(*(node(name, "human_approval", **FINANCE) for name in "ab")))
    await ada.vote(request)
    await asked(api, long_run, other_than=request)
    # The ledger says that her key is removed, and the server goes on accepting it.
    removal = {"subject": ada.enrolled["fingerprint"], "withdrawn": True}
    await database.write(partial(append_to_ledger, tenant=api.tenant, kind="enrolment", fields=removal))
    await note_standing(Ledger(database), api.tenant)
    await asyncio.sleep(0.002)  # So that the period begins after that entry's time.
    since, runs = timestamp(), []
    for signer in (ada, bo):
        run_id, request = await started(api, paying())
        await signer.vote(request)
        await api.finished(run_id)
        runs.append(run_id)
    (tmp_path / "q.zip").write_bytes(
        export := (await api.send("GET", "/api/ledger/export", params={"from": since})).body
    )
    assert ada.enrolled["fingerprint"].encode() not in b"".join(map(files_of(export).get, (CARRIED, ENTRIES)))
    (tmp_path / "keys").write_text(f"{in_finance(ada)}\n{in_finance(bo)}")
    given = tmp_path / "q.zip", "--approver-keys", tmp_path / "keys", "--tolerance", 0, "--json"
    status, printed, _ = await offline(capsys, "ledger", "verify", *given)
    (finding,) = json.loads(printed)["findings"]
    assert (status, runs[0] in finding, "a key that had been removed" in finding) == (1, True, True)
    assert json.loads(printed)["open"] == [long_run]


async def test_a_flows_own_approval_is_checked_with_no_rule_about_it(api, ada, audit):
    run_id, request = await started(api, chain(node("gate", "human_approval", **FINANCE)))
    await ada.vote(request, "reject")
    await api.finished(run_id)
    forgery = Forgery(await api.trace(run_id))
    assert (await audit(forgery.signed(), in_finance(ada)))["votes"]["proven"] == 1
    forgery.find("approval_received")["approved"] = True
    verdict = await audit(forgery.signed(), in_finance(ada))
    assert (verdict["check"], len(verdict["votes"]["faults"])) == ("signatures", 1)
    with pytest.raises(SealflowError, match="cannot be given by `timeoutAction: approve`"):
        load_flow(chain(node("gate", "human_approval", signed=True, timeoutAction="approve")))


@pytest.mark.parametrize("asker", ["function", "policy"])
async def test_a_retry_asks_again_for_the_signature_of_an_effect_that_it_has_still_to_make(app, api, ada, audit, asker):
    OUTAGES.append(2)
    if asker == "policy":
        await set_policy(app, POLICY)
    payments = [call(f"pay{amount}", "signed_payment", {"amount": amount}) for amount in (1, 2)]
    waiving = chain(*payments, settings={"signOff": {"waive": ["signed_payment"]}})
    run_id = await app.start(waiving if asker == "policy" else pays_twice)
    first = await asked(api, run_id)
    assert (await ada.send(first, None)).status == 403
    await ada.vote(first)
    await ada.vote(await asked(api, run_id, first))
    assert (await api.finished(run_id))["status"] == "failed"
    OUTAGES.clear()
    retry = await app.wait(await app.retry(run_id))
    assert ([one["arguments"] for one in retry.waiting_for], PAID) == ([{"amount": 2}], [1])
    await ada.vote(retry.waiting_for[0]["id"])
    assert ((await api.finished(retry.id))["status"], PAID) == ("completed", [1, 2])
    await replayed(app, api, retry.id)
    assert (await audit(await api.trace(retry.id), in_finance(ada)))["valid"]


async def test_a_program_enrols_a_key_and_signs_with_it(app, tmp_path):
    await app.enrol_key(await new_ssh_key(tmp_path / "key"), user_id="cy")
    run = await app.run(chain(node("gate", "human_approval", signed=True, approvers=["cy"])))
    with pytest.raises(Forbidden, match="must be signed"):
        await app.approve(run.id, user_id="cy")
    with pytest.raises(SealflowError, match="ssh-keygen could not sign"):
        await app.approve(run.id, user_id="cy", sign=tmp_path / "missing")
    await app.approve(run.id, user_id="cy", sign=tmp_path / "key")
    assert (await app.wait(run.id)).status == "completed"
    (vote,) = (event for event in events_in(await app.trace(run.id)) if event["type"] == "approval_received")
    assert (vote["by"]["authenticatedBy"], vote["signature"]["key"].split()[0]) == ("python", "ssh-ed25519")


async def test_so_does_a_users_test_of_their_flow(tmp_path):
    async with InMemorySealflow() as app:
        await app.enrol_key(await new_ssh_key(tmp_path / "key"), user_id="cy")
        run = await app.run(chain(node("gate", "human_approval", **FINANCE)))
        run = await app.approve(run, user_id="cy", groups=["finance"], sign=tmp_path / "key")
        assert run.status == "completed"


async def test_the_terminal_shows_the_very_bytes_that_it_signs(api, tmp_path):
    client, key = await signed_in(api, "di", "approver", groups=["finance"]), tmp_path / "key"
    remote = {"SEALFLOW_URL": api.url, "SEALFLOW_TOKEN": client.token}
    await new_ssh_key(key)
    mistaken, added = await asyncio.gather(
        *(sealflow(tmp_path, "approver-keys", "add", file, **remote) for file in (key, f"{key}.pub"))
    )
    assert (mistaken.returncode, b"it is a private key" in mistaken.stderr, added.returncode) == (2, True, 0)
    run_id, _ = await started(api, chain(node("gate", "human_approval", message="Pay Zoë\x1b[2K?", **FINANCE)))
    approval = "runs", "approve", run_id, "--sign", key

    async def at_a_terminal(typed):
        person, terminal = pty.openpty()
        with open(person, "r+b", 0) as keyboard, open(terminal, "rb") as stdin:
            keyboard.write(typed)
            options = {"stdin": stdin, "stderr": stdin, "env": environment(tmp_path, **remote), "timeout": 200}
            ran = await asyncio.to_thread(subprocess.run, [*COMMAND, *approval], **options)
            os.write(terminal, b"\0")
            screen = b""
            while not screen.endswith(b"\0"):
                screen += keyboard.read(65_536)
            return ran.returncode, screen.replace(b"\r\n", b"\n")

    unasked, declined = await asyncio.gather(sealflow(tmp_path, *approval, **remote), at_a_terminal(b"no\n"))
    assert (unasked.returncode, b"give --yes" in unasked.stderr, declined[0]) == (2, True, 2)
    status, screen = await at_a_terminal(b"yes\n")
    assert (status, (await api.finished(run_id))["status"], b"\x1b" in screen) == (0, "completed", False), screen
    shown = screen[screen.index(b"sealflow-decision/1") : screen.index(b"Sign exactly this?")]
    (tmp_path / "signers").write_bytes(added.stdout)
    vote = Forgery(await api.trace(run_id)).find("approval_received")
    (tmp_path / "signature").write_text(vote["signature"]["value"])
    files = "-f", tmp_path / "signers", "-s", tmp_path / "signature"
    await ssh_keygen("-Y", "verify", "-I", "di", "-n", "sealflow-decision", *files, stdin=shown)


async def test_the_page(app, api, tmp_path):
    client = await signed_in(api, "ada", "approver", groups=["finance"])
    page = Page("docs/reference/signed-approvals.md", tmp_path, SEALFLOW_URL=api.url, SEALFLOW_TOKEN=client.token)
    await new_ssh_key(tmp_path / "key")
    await set_policy(app, page.save("policy.yaml", "rules:", {"tool: pay": "tool: signed_payment"}).read_text())
    payment = chain(
        call("pay", "signed_payment", {"amount": 12_500}), settings={"signOff": {"waive": ["signed_payment"]}}
    )
    request = await asked(api, await app.start(payment, id="claim-7"))
    said = (await client.ok("GET", f"/api/workflows/approvals/{request}/statement"))["statement"]
    shown = page.block("sealflow-decision/1", {"'pay'": "'signed_payment'", 'tool: "pay"': 'tool: "signed_payment"'})
    differing = {line.split(":")[0].strip() for line in set(shown.splitlines()) - set(said.splitlines())}
    assert differing == {"request", "digest", '"amount"', '"to"'}
    await page.sh("approver-keys add", {"~/.ssh/id_ed25519": "key", "--sign": "--yes --sign"})
    assert (await api.finished("claim-7"))["status"] == "completed"
    (tmp_path / "claim-7.jsonl").write_bytes(await api.trace("claim-7"))
    (tmp_path / "server.key").write_text(KEYS.public.raw.hex())
    (tmp_path / "approvers.txt").write_text((tmp_path / "ada.txt").read_text().replace("ada", "ada groups=finance", 1))
    printed = await page.sh("sealflow verify")
    assert "votes: 1 signed by their approvers" in printed and "no breach" in printed
