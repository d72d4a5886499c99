"""The pages on triggers, conversations and the client, followed as their reader would."""

import json
import textwrap

import pytest

from tests.support.flows import chain, node
from tests.support.pages import Page
from tests.support.people import new_tenant, signed_in
from tests.support.stand_ins.models import model_server
from tests.support.triggers import add_webhook, ended_runs, outsider, reaches, says, triggered


@pytest.fixture
async def api(api):
    return await signed_in(new_tenant(api), "ada", "editor")


@pytest.fixture
def page(api, tmp_path):
    return lambda name: Page(f"docs/reference/{name}.md", tmp_path, URL=api.url, TOKEN=api.token, NO_PROXY="127.0.0.1")


def starting_with(settings, *nodes):
    return triggered(settings["triggerType"], chain(*nodes), **settings["triggerConfig"])


async def test_a_signed_webhook_is_made_and_called(page, api):
    page, flow_id = page("triggers"), await api.save(says("{{trigger.sku}}"), "restock")
    making, delivering = page.block("X-Webhook-Signature").split("\n\n")
    await page.run(delivering, HOOK=json.loads(await page.run(making))["webhook"]["url"])
    assert (await ended_runs(api, flow_id, 1))[0]["output"] == {"reply": "A-17"}


async def test_a_trigger_node_makes_its_schedule(page, api):
    flow_id = await api.save(starting_with(page("triggers").data("MON-FRI")["data"]))
    (schedule,) = (await api.ok("GET", f"/api/workflows/{flow_id}/schedules"))["schedules"]
    assert (schedule["timezone"], schedule["input_template"]) == ("America/New_York", {"region": "us"})


async def test_an_event_starts_one_flow_and_wakes_another(page, api):
    page = page("triggers")
    listener = await api.save(starting_with(page.data('"filter"')))
    waiting = await api.start(await api.save(chain(page.data("wait_for_event"))), {"order": 7812})
    assert json.loads(await page.sh("$URL/api/events"))["executions"][0]["workflowId"] == listener
    assert (await api.finished(waiting))["output"]["id"] == "pay-91"


async def test_a_bank_calls_back(page, api, settings, service):
    await settings(SEALFLOW_PUBLIC_URL=api.url)
    flow_id = await api.save(chain(*page("triggers").data("callback_address")))
    run = await api.start(flow_id, {"bank": service.url})
    await reaches(api, run, "waiting")
    await outsider(api).ok("POST", service.requests[0].json["notify"].removeprefix(api.url), {"paid": True})
    assert (await api.finished(run))["output"]["data"] == {"paid": True}


async def test_a_webhook_publishes_an_event(page, api):
    flow_id = await api.save(chain(node("paid", "wait_for_event", event="bank.paid", correlationKey="A-7")))
    hook = await add_webhook(api, flow_id, **page("triggers").data("payment.reference") | {"secret": None})
    await outsider(api).ok("POST", hook, {"type": "paid", "payment": {"reference": "A-7"}})
    assert (await api.finished(await api.start(flow_id)))["output"]["name"] == "bank.paid"


async def test_a_failed_run_starts_its_follower(page, api):
    follower = await api.save(starting_with(page("triggers").data("sourceWorkflowSlug")))
    failing = chain(node("fail", "code", code="throw new Error('no stock')"))
    await api.start(await api.save(failing, "restock"))
    assert (await ended_runs(api, follower, 1))[0]["input"]["sourceStatus"] == "failed"


async def test_a_flow_converses_with_curl_and_with_the_openai_client(page, api, settings):
    page = page("conversations")
    await api.save(page.data('"chatVariables"') | page.data("REGION", {"…": "a key"}), "helper")
    async with model_server("Good day") as server:
        await settings(**server.settings)
        assert json.loads(await page.sh("helper/chat"))["reply"] == "Good day (question 1)"
        ours = {"http://127.0.0.1:8000": api.url, "api_key=token": f"api_key={api.token!r}"}
        assert await page.python("from openai", ours) == "Good day (question 2)"


async def test_the_client_saves_starts_and_follows_a_flow(page, api, capsys):
    names = {"token": api.token, "definition": says("{{trigger.sku}}")}
    example = page("client").block("async with Client", {"http://127.0.0.1:8000": api.url})
    exec(f"async def example():\n{textwrap.indent(example, '    ')}", names)
    await names["example"]()
    assert capsys.readouterr().out.endswith("seal None\n{'reply': 'A-17'}\n")
