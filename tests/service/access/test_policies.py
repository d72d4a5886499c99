"""Setting and trying a policy, through the API and by the page's own commands."""

import asyncio
import codecs

import pytest

from sealflow import tool
from sealflow.tracing.policies.rules import read_policy
from tests.support.flows import call, chain
from tests.support.pages import Page
from tests.support.people import new_tenant, signed_in
from tests.support.policies import rules
from tests.support.processes import sealflow

PATH = "/api/admin/policy"
DENIED = rules(tool="disperse", deny=True)


@tool
def disperse(amount: int = 1):
    return amount


async def test_only_an_administrator_sets_it_and_it_holds_in_that_tenant_alone(api):
    ours, theirs = new_tenant(api), new_tenant(api)
    editor, admin = await signed_in(ours, "eve", "editor"), await signed_in(ours, "ada", "admin")
    assert (await editor.send("PUT", PATH, {"text": "rules: []"})).status == 403
    saved = (await admin.ok("PUT", PATH, {"text": DENIED}))["policy"]
    assert (saved["version"], saved["setBy"], saved["digest"]) == (1, "ada", read_policy(DENIED).digest)
    for client, status in ((editor, "failed"), (theirs, "completed")):
        run_id = await client.start(await client.save(chain(call("pay", "disperse", {}))))
        assert (await client.finished(run_id))["status"] == status
    assert (await theirs.ok("GET", PATH))["versions"] == []


async def test_a_second_click_makes_no_version_and_a_second_administrator_overwrites_nothing(api):
    bodies = [{"text": text, "baseVersion": 0} for text in (DENIED, DENIED)]
    assert [
        one["policy"]["version"] for one in await asyncio.gather(*(api.ok("PUT", PATH, one) for one in bodies))
    ] == [1, 1]
    late = await api.send("PUT", PATH, {"text": "rules: []", "baseVersion": 0})
    assert late.status == 409 and [one["text"] for one in (await api.ok("GET", PATH))["versions"]] == [DENIED]


async def test_a_policy_that_would_guard_nothing_is_refused_or_questioned(api):
    for text, cause in [
        (rules(tool="pay", when="amount > 5", deny=True), "arguments.amount"),
        (rules(tool="pay", when="arguments.amount >", deny=True), "not valid CEL"),
        (rules(tool="pay"), "either `require` or `deny: true`"),
        (rules(host="https://bank.example/", deny=True), "bare name"),
        (rules(nodeType="condition", deny=True), "no effect of its own"),
        (rules(tool="pay", require={"aprovers": ["ada"]}), "aprovers"),
        ("", "empty"),
    ]:
        reply = await api.send("PUT", PATH, {"text": text})
        assert reply.status == 400 and cause in reply.json["error"]
    tried = await api.ok("POST", f"{PATH}/test", {"text": rules(tool="dispers", deny=True), "tool": "disperse"})
    assert tried["verdict"] == "allowed" and "did you mean 'disperse'" in tried["warnings"][0]


@pytest.mark.slow
async def test_the_page(tmp_path):
    page = Page("docs/reference/policies.md", tmp_path)
    text = page.block("rules:")
    # PowerShell saves a file so.
    (tmp_path / "policy.yaml").write_bytes(codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"))
    printed = await page.sh("sealflow policy set")
    assert "allowed: no rule applies" in printed and read_policy(text).digest in printed and "no-paste-sites" in printed
    tried = await sealflow(page.data_dir, "policy", "test", "--tool", "pay", "--arguments", '{"amount": 10001}')
    assert tried.returncode == 3 and b"1 approval from the group finance" in tried.stdout
