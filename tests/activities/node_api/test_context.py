"""What a user's node gets: the manual's example, and the context's own names."""

import json
import runpy
from contextlib import asynccontextmanager

from aiohttp import web

from sealflow import NodeContext, Settings, tool
from sealflow import node as node_type
from tests.support.flows import chain, node
from tests.support.http import stand_in
from tests.support.pages import Page
from tests.support.runs import sealed_run
from tests.support.stand_ins.models import model_server

OPENED, SENT = [], []


@asynccontextmanager
async def open_pool(settings):
    OPENED.append(object())
    yield len(OPENED)


@node_type("test_whereabouts")
async def whereabouts(settings: Settings, context: NodeContext):
    if not context.failures:
        raise ConnectionError("try again")
    return {
        "run": context.run_id,
        "node": context.node_id,
        "attempt": context.attempt,
        "inputs": [one.value for one in context.inputs],
        "pool": await context.resource(open_pool),
    }


@tool(at_most_once=True)
def send_reply(text: str):
    SENT.append(text)
    return "receipt-1"


async def test_a_node_knows_where_it_runs_and_shares_a_resource(run_flow):
    flow = chain(node("here", "test_whereabouts", retryPolicy={"maxRetries": 1, "delayMs": 1}))
    for run in [await run_flow(flow, {"a": 1}), await run_flow(flow, {"a": 1})]:
        assert run.output == {"run": run.id, "node": "here", "attempt": 2, "inputs": [{"a": 1}], "pool": 1}


async def test_the_manuals_node_does_each_piece_of_work_once(app, run_flow, settings, tmp_path):
    example = Page("docs/reference/extending.md", tmp_path).save("complaints.py", "class AnswerComplaint")
    runpy.run_path(str(example))
    asked = []

    async def orders(request):
        asked.append(request.query["id"])
        return web.json_response({"item": "a kettle"})

    async with stand_in(orders) as url, model_server("We are sorry.") as model:
        await settings(**model.settings | {"SEALFLOW_ALLOW_HOSTS": url.removeprefix("http://")})
        letter = {"name": "letter.txt", "text": "It leaks."}
        run = await run_flow(chain(node("it", "answer_complaint", ordersUrl=url)), {"order": "7812", "letter": letter})
        assert run.of("needs_input")[0]["description"] == "We are sorry."
        await app.answer(run.id, {"text": "We are very sorry."})
        run = await sealed_run(app, run.id)
    assert (asked, SENT, run.output["receipt"]) == (["7812"], ["We are very sorry."], "receipt-1")
    (request,) = model.requests
    assert "a kettle: It leaks." in json.dumps(request.body)
    assert (run.output["copy"]["name"], run.output["copy"]["sizeBytes"]) == ("reply.txt", len(SENT[0]))
