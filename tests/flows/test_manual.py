"""The examples on the pages about flows, control flow, sandboxes and Python do what those pages say."""

import json
import sys

import pytest

from sealflow.flows.documents import parse_yaml
from sealflow.flows.limits import Limits
from tests.support.documents.scripts import js
from tests.support.flows import chain, flow, node
from tests.support.pages import Page


def example(name, folder, containing, replacing=None):
    return parse_yaml(Page(f"docs/reference/{name}.md", folder).block(containing, replacing), name, Limits())


async def test_the_condition_gives_a_discount_to_gold_alone(run_flow, tmp_path):
    document = example("control-flow", tmp_path, "id: discount")
    assert [(await run_flow(document, {"total": 200, "tier": tier})).output for tier in ("gold", "tin")] == [180, 200]


async def test_the_called_flow_gets_its_inputs_with_their_types(tenant, tmp_path):
    await tenant.api.save(
        chain(js("sum", "return {totals: {gross: [input.lines.length, input.currency]}}")), "Price order"
    )
    run = await tenant.run(chain(*example("control-flow", tmp_path, "price-order")), {"lines": [1, 2]})
    assert run.output == {"total": [2, "EUR"]}


async def test_the_quote_skips_its_retries_on_a_404_and_falls_back(tenant, service, tmp_path):
    service.answers((404, "gone"))
    quote = example("control-flow", tmp_path, "cached_quote", {"https://rates.example.com": service.url})
    run = await tenant.run(flow([*quote, js("cached_quote", "return 1.1")], "start>quote"))
    assert (run.status, len(service.requests), run.of("node_fallback")[0]["fallbackResult"]) == ("completed", 1, 1.1)


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")
async def test_the_scripts_run_in_their_three_languages(run_flow, tmp_path):
    scripts = example("sandboxes", tmp_path, "id: total")
    run = await run_flow(flow(scripts, "start>total start>words start>lines"), {"prices": [1, 2], "text": "b a b"})
    assert run.output == {"total": 3, "words": ["a", "b"], "lines": 1}
    main = Page("docs/reference/sandboxes.md", tmp_path).block("def main")
    gross = node("gross", "code", language="python", code=main, inputVariables={"rate": 0.2})
    assert (await run_flow(chain(gross), {"net": 10})).output == {"gross": 12}


async def test_the_request_keeps_each_value_in_its_place(tenant, service, tmp_path):
    await tenant.api.ok("POST", "/api/admin/workflow-secrets", {"name": "CRM_TOKEN", "value": "the-crms-token"})
    document = chain(*example("sandboxes", tmp_path, "CRM_TOKEN"), variables={"API": service.url})
    await tenant.run(document, {"id": "a/b", "note": 'say "hi"', "priority": 2})
    (sent,) = service.requests
    assert (sent.path, sent.json) == ("/customers/a%2Fb/notes", {"text": 'say "hi"', "priority": 2})
    assert sent.headers["Authorization"] == "Bearer the-crms-token"


async def test_the_python_program_runs_the_pages_tool_and_node_type(tmp_path):
    page = Page("docs/reference/python.md", tmp_path)
    bank = "class bank:\n    async def pay(order_id, cents, key):\n        return {'paid': f'{order_id} {key}'}\n"
    (tmp_path / "mine.py").write_text(bank + page.block("def refund") + page.block("class Shorten"))
    refund = node("refund", "tool", tool="refund", arguments={"order_id": "{{order_id}}", "cents": 5})
    document = chain(refund, node("cut", "shorten", text="{{paid}}", maxLength=4))
    (tmp_path / "flow.json").write_text(json.dumps(document))
    printed = await page.python("asyncio.run(main())", {"import asyncio": "import asyncio, mine"})
    assert printed.endswith(" completed {'text': '7812'} None\n")
    await page.run("sealflow verify run.jsonl --replay --app mine.py")


async def test_the_flow_of_classes_runs_by_name_and_a_node_is_tested_alone(tmp_path):
    page = Page("docs/reference/python.md", tmp_path)
    page.save("greet.py", "class Greet")
    assert '"Hello, world"' in await page.sh("sealflow validate greet")
    page.save("examples/expense-claim/check.py", "MockBridge()")
    await page.run(
        "cd examples/expense-claim; python -c 'import asyncio, check; asyncio.run(check.test_a_small_claim_is_paid())'"
    )
