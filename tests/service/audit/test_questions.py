"""An auditor's question: every large payment, who approved each, and that none is missing."""

import json
import shutil
from collections import Counter
from pathlib import Path

from sealflow import tool
from tests.support.exports import Audited, offline, repacked
from tests.support.flows import call, chain
from tests.support.http import stand_in
from tests.support.people import signed_in
from tests.support.runs import eventually
from tests.support.servers.time_stamps import Authority
from tests.support.stress.claims import POLICY, WHERE, quarter_of_claims


async def test_one_command_lists_the_large_payments_of_the_claims_as_the_bank_has_them(tmp_path, capsys):
    authority, often = Authority(tmp_path / "authority"), {"SEALFLOW_TIMESTAMP_SECONDS": "0.5"}
    async with (
        stand_in(authority.stamp) as url,
        quarter_of_claims(tmp_path, 24, SEALFLOW_TIMESTAMP_URL=url, **often) as quarter,
    ):
        asking, policy = (*quarter.asking("q.zip"), "--timestamp-root", authority.root), Path("policy.yaml")
        await eventually(lambda: authority.asked > 1)
        assert not (await quarter.command("ledger", "export", "-o", "q.zip")).stderr
        status, answer, said = await offline(capsys, *asking, "--csv")
        rows = quarter.check_against_the_bank(answer)
        assert (status, "12 found, and 3 more that cannot be read" in said, "6 run(s) were open" in said) == (0, 1, 1)
        assert "time-stamp(s)" in said and "tolerance of 600 s" in said
        assert Counter(row["runState"] for row in rows) == {"sealed": 13, "open": 2}
        assert {row["arguments.claim.name"][:5] for row in rows} == {"'=Ada", ""}
        served = await quarter.api.send(
            "GET", "/api/ledger/report", params={"tool": "pay", "where": WHERE, "format": "csv"}
        )
        quarter.check_against_the_bank(served.body.decode())

        # Only the erased payments fail the policy, the small one too, as nobody can tell that it was small.
        policy.write_text(POLICY)
        status, _, said = await offline(capsys, *asking, "--policy", policy, "-o", "q.html")
        report = Path("q.html").read_text()
        assert (status, said.count("FAILED: "), said.count("it is erased, and so cannot be read")) == (1, 3, 3)
        assert "Effects (12)" in report and "Unreadable (3)" in report and "3 of its checks failed" in report
        assert "=Ada &lt;b&gt;" in report and "<b>" not in report

        # The letter that failed, and then failed in the retry, is one effect.
        _, answer, _ = await offline(capsys, "ledger", "query", "q.zip", "--tool", "write_*", "--json")
        letters = [one for one in json.loads(answer)["effects"] if one["alsoIn"]]
        assert [one["outcome"] for one in letters] == ["failed"] * 3
        assert [len(one["startedBy"]) for one in letters] == [1] * 3

        archived = len(list(tmp_path.glob("archive/*/*/*.jsonl*")))
        shutil.rmtree(tmp_path / "archive")
        made = await quarter.command("ledger", "export", "-o", "q.zip")
        assert f"INCOMPLETE: {archived} run(s) of the period were archived" in made.stderr.decode() and archived > 8
        assert (await offline(capsys, *asking, "--csv"))[:2] == (1, "")
        status, answer, _ = await offline(capsys, *asking, "--csv", "--allow-missing")
        assert (status, answer.count("the run's trace is not in the export")) == (0, archived)


@tool
def questions_pay(amount, token=""):
    return "paid"


async def pay(tenant, *amounts, **more):
    nodes = (call(f"n{n}", "questions_pay", arguments={"amount": one, **more}) for n, one in enumerate(amounts))
    run = (await tenant.api.ok("POST", "/api/workflows/test", {"definition": chain(*nodes)}))["execution"]
    assert run["status"] == "completed", run["error"]
    return run["id"]


async def test_what_a_condition_cannot_judge_is_unreadable_and_bad_input_is_named(app, api, capsys, tmp_path):
    tenant, archive = Audited(app, api), tmp_path / "q.zip"
    await tenant.api.ok("POST", "/api/admin/workflow-secrets", {"name": "BANK", "value": "a secret of the bank"})
    await pay(tenant, 5, 50, "fifty")
    await pay(tenant, 7, token="{{secret:BANK}}")
    archive.write_bytes(export := await tenant.export())

    async def asked(where):
        status, answer, _ = await offline(capsys, "ledger", "query", archive, "--where", where, "--json")
        assert status == 0 and "a secret of the bank" not in answer
        return [(one["arguments"]["amount"], bool(one["unreadable"])) for one in json.loads(answer)["effects"]]

    assert await asked("arguments.amount > 10") == [(50, False), ("fifty", True)]
    assert await asked("has(arguments.token) && arguments.amount == 7") == [(7, True)]
    status, table, _ = await offline(capsys, "ledger", "query", archive, "--host", "bank.example")
    assert (status, table.split()[:2], table.count("\n")) == (0, ["Time", "Run"], 1)
    for options, cause in (
        (("--where", "amount > 1"), "as in `arguments.amount`"),
        (("--host", "https://bank"), "must be a bare name"),
        (("-o", tmp_path / "q.txt"), "give --csv, --json or --html"),
        (("--timestamp-root", archive), "holds no certificate"),
    ):
        status, _, said = await offline(capsys, "ledger", "query", archive, *options)
        assert (status, cause in said) == (2, True), said

    def alter(files):
        name = next(name for name in files if b'"amount":50' in files[name])
        files[name] = files[name].replace(b'"amount":50', b'"amount":5')

    archive.write_bytes(repacked(export, alter))
    assert (await offline(capsys, "ledger", "query", archive, "-o", tmp_path / "q.csv"))[0] == 1
    assert not (tmp_path / "q.csv").exists()


async def test_a_verdict_claims_no_more_than_the_export_and_the_auditors_files_allow(app, api, capsys, tmp_path):
    tenant, archive, policy = Audited(app, api), tmp_path / "q.zip", tmp_path / "policy.yaml"
    await pay(tenant, 5)
    archive.write_bytes(await tenant.export(to="2999-12-31"))
    rules = (
        "# Zoë\nrules: [{name: typo, tool: Pay, deny: true}, {name: fits, tool: '*_pay', when: 'false', deny: true}]"
    )
    policy.write_text(rules, encoding="utf-16")
    _, answer, said = await offline(capsys, "ledger", "query", archive, "--tool", "Pay", "--policy", policy, "--json")
    assert f"from the ledger's start to {json.loads(answer)['verdict']['checkpoint']['signedAt']}: " in said
    assert "made before its period ended on 3000-01-01" in said
    assert "Some have: questions_pay\n" in said and "check the names in them: typo\n" in said
    archive.write_bytes(await tenant.export())
    _, answer, _ = await offline(capsys, "ledger", "query", archive, "--tool", "questions_pay", "--json")
    assert [line.split()[:2] for line in json.loads(answer)["verdict"]["limits"]] == [["no", "--checkpoint"]]
    policy.write_text(rules, encoding="cp1252")
    for option in ("--policy", "--approver-keys"):
        status, _, said = await offline(capsys, "ledger", "verify", archive, option, policy)
        assert (status, "line 1 is not text in UTF-8 or UTF-16: save the file as UTF-8" in said) == (2, True)


async def test_the_server_answers_an_auditor_about_a_period(app, api):
    tenant = Audited(app, api)
    since = await tenant.signed_at(await pay(tenant, 100))
    run_id = await pay(tenant, 200, 300, 1)
    auditor, editor = [await signed_in(tenant.api, role, role) for role in ("auditor", "editor")]
    asked = {"from": since, "tool": "questions_pay", "where": "arguments.amount > 10", "limit": 1}
    answer = await auditor.ok("GET", "/api/ledger/effects", params=asked)
    assert [(one["runId"], one["arguments"]["amount"]) for one in answer["effects"]] == [(run_id, 200)]
    assert answer["matched"] == 2 and "checked its own records" in answer["verdict"]["limits"][-1]
    assert (await auditor.send("GET", "/api/ledger/effects", params={"where": "1 +"})).status == 400
    assert (await editor.send("GET", "/api/ledger/effects")).status == 403
