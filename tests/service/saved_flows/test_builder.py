"""The AI flow builder."""

import json

import pytest

from tests.support.flows import chain, node
from tests.support.pages import Page
from tests.support.people import new_tenant
from tests.support.processes import Server, sealflow
from tests.support.stand_ins.models import model_server

START = {"id": "start", "type": "start"}
GREETING = {
    "summary": "Greets.",
    "nodes": [START, {"id": "say", "type": "text_formatter", "data": {"template": "hello"}}],
    "edges": [{"source": "start", "target": "say"}],
}


@pytest.fixture
def build(api, settings):
    async def build(*answers, client=api, **wish):
        async with model_server(*(one if isinstance(one, str) else json.dumps(one) for one in answers)) as model:
            await settings(**model.settings)
            reply = await client.send("POST", "/api/workflows/build", {"prompt": "greet"} | wish)
        return [json.loads(line) for line in reply.body.splitlines() if line], model.requests

    return build


async def test_a_patch_is_streamed_and_sent_back_with_its_problems_until_the_flow_is_valid(build):
    broken = GREETING | {"nodes": [START, {"id": "say", "type": "txet"}]}
    messages, requests = await build("I would rather not.", broken, GREETING)
    assert [one["type"] for one in messages if one["type"] != "delta"] == ["repair", "repair", "proposal"]
    assert "".join(one.get("text", "") for one in messages).endswith(json.dumps(GREETING))
    assert "human_approval" in requests[0].texts[0] and "txet" in requests[2].texts[-1]
    assert messages[-1]["definition"]["nodes"][1] == GREETING["nodes"][1]
    assert {"path": ["edges", "start-say"], "change": "added"}.items() <= messages[-1]["changes"][-1].items()


async def test_a_change_keeps_what_it_does_not_name_and_the_model_sees_the_last_run(build, api):
    client = new_tenant(api)
    kept = {"id": 9007199254740993, "none": None}
    flow = chain(
        node("say", "text_formatter", template="said {{trigger.word}}", x_kept=kept),
        node("old", "text_formatter", template="x"),
        x=1,
    )
    run_id = await client.start(await client.save(flow), {"word": "{{quokka}}"})
    await client.finished(run_id)
    patch = {"nodes": [{"id": "say", "data": {"template": "hi"}}], "removeNodes": ["old"]}
    messages, (request,) = await build(patch, client=client, definition=flow, executionId=run_id)
    assert "said {{quokka}}" in request.texts[-1]
    assert messages[-1]["definition"] == chain(node("say", "text_formatter", template="hi", x_kept=kept), x=1)
    assert (await api.send("POST", "/api/workflows/build", {"prompt": "p", "executionId": run_id})).status == 404


async def test_a_model_that_never_gets_it_right_proposes_nothing(build):
    messages, requests = await build({"nodes": [{"id": "lost"}]})
    assert len(requests) == 3
    assert messages[-1]["type"] == "error" and "'lost' has no type" in messages[-1]["error"]


async def test_the_command_writes_a_flow_that_is_valid_or_says_what_is_missing(tmp_path):
    data, file = tmp_path / "data", tmp_path / "flow.json"
    unset = await sealflow(data, "build", "greet", "-o", file, SEALFLOW_MODEL="")
    assert unset.returncode == 1 and b"SEALFLOW_MODEL" in unset.stderr and not file.exists()
    async with model_server(json.dumps(GREETING)) as model:
        built = await sealflow(data, "build", "greet", "-o", file, **model.settings)
    assert built.returncode == 0, built.stderr
    assert (await sealflow(data, "validate", file)).returncode == 0


async def test_the_manuals_commands_build_a_flow_and_then_change_it(tmp_path):
    page, retry = Page("docs/reference/dashboard.md", tmp_path), {"retryPolicy": {"maxRetries": 3}}
    change = {"nodes": [{"id": "say", "data": retry}]}
    async with (
        model_server(json.dumps(GREETING), json.dumps(change)) as model,
        Server(page.data_dir, **model.settings) as server,
    ):
        run_id = await server.api.start(await server.api.save(chain()))
        await page.sh("sealflow build", {"$ ": "", "RUN_ID": run_id})
    assert json.loads((tmp_path / "refund.json").read_text())["nodes"][1]["data"] == {"template": "hello"} | retry
