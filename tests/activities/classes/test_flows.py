import copy
import json
import uuid

import pytest

from sealflow import InvalidFlow, InvalidInput, load_flow, tool
from sealflow.activities.registry import DEFAULT
from sealflow.flows.limits import Limits
from sealflow.graph import (
    BaseNode,
    FlowDefinition,
    GraphContext,
    HumanInputNode,
    HumanInputRequired,
    MockBridge,
    NodeResult,
    TenantContext,
    ToolFailed,
    register_flow,
)
from sealflow.service.loading.reading import preflight
from tests.support.processes import Server, sealflow
from tests.support.runs import audited, events_in, eventually
from tests.support.shared import ROOT

RUN = "/api/v1/ai/agent/graph/run"
noted = []


@tool
def class_note(text: str):
    if not text:
        raise ValueError("nothing to note")
    noted.append(text)
    return text


class Step(BaseNode):
    def __init__(self, work):
        self.run = work

    def run(self, ctx):
        raise NotImplementedError


def registered(**steps):
    nodes = {name: Step(work) for name, work in steps.items()}
    return register_flow(FlowDefinition(name=str(uuid.uuid4()), entry_node=next(iter(nodes)), nodes=nodes)).name


async def test_a_node_may_run_again_and_reads_its_own_last_output(run_flow):
    def count(ctx):
        n = ctx.state.get("count", 0) + 1
        return NodeResult(n, "count" if n < ctx.input_data["to"] else None)

    assert (await run_flow(registered(count=count), {"to": 200})).output == {"count": 200}


WAYS_IN = [
    lambda held: held["a"],
    lambda held: held.get("a"),
    lambda held: held.pop("a"),
    lambda held: held.popitem()[1],
    lambda held: held.setdefault("a"),
    lambda held: next(iter(held.values())),
    lambda held: next(iter(held.items()))[1],
    lambda held: dict(held)["a"],
    lambda held: {**held}["a"],
    lambda held: (held | {})["a"],
    lambda held: ({} | held)["a"],
    lambda held: held.copy()["a"],
    lambda held: copy.copy(held)["a"],
]


@pytest.mark.parametrize("reach", WAYS_IN)
async def test_what_a_node_changes_reaches_no_other(run_flow, reach):
    def spoil(ctx):
        reach(ctx.state).append("spoilt")
        reach(ctx.input_data).append("spoilt")
        return NodeResult(next_node="look")

    flow = registered(
        a=lambda ctx: NodeResult([1], "spoil"),
        spoil=spoil,
        look=lambda ctx: NodeResult(json.dumps([ctx.state, ctx.input_data])),
    )
    assert json.loads((await run_flow(flow, {"a": [2]})).output["look"]) == [{"a": [1], "spoil": {}}, {"a": [2]}]


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (lambda ctx: ctx.state["absent"], "KeyError: 'absent'"),
        (lambda ctx: {"not": "a result"}, "return NodeResult"),
        (lambda ctx: NodeResult({}, "frist"), "did you mean 'first'"),
        (lambda ctx: NodeResult({"file": object()}), "not JSON"),
        (lambda ctx: ctx.bridge.call_tool("class_note", {"text": ""}), "tool 'class_note' failed: ValueError"),
        (lambda ctx: ctx.bridge.call_tool("class_notes", {}), "did you mean 'class_note'"),
    ],
)
async def test_a_failure_gives_the_error_and_the_results_so_far(app, api, second, words):
    flow = registered(first=lambda ctx: NodeResult({"n": 1}, "second"), second=second)
    reply = await api.ok("POST", RUN, {"flow_type": flow})
    assert (reply["status"], reply["error_node_id"], reply["results"]) == ("failed", "second", {"first": {"n": 1}})
    assert words in reply["error"]
    assert (await audited(app, await app.get(reply["run_id"]))).output == {"first": {"n": 1}}


async def test_after_an_answer_an_earlier_call_is_not_repeated_and_a_new_one_is_made(app, api, run_flow):
    async def ask(ctx):
        await ctx.bridge.call_tool("class_note", {"text": "always"})
        last = await ctx.bridge.call_tool("class_note", {"text": "after" if ctx.human_input else "before"})
        if ctx.human_input is None:
            raise HumanInputRequired("Go on?", {"type": "object"})
        return NodeResult([last, ctx.human_input, ctx.tenant_context.tenant_id])

    noted.clear()
    run = await run_flow(registered(ask=ask))
    path = f"/api/workflows/executions/{run.id}/data-requests/{run.of('needs_input')[0]['requestId']}"
    await api.ok("POST", path, {"values": {"go": True}})
    assert (await audited(app, await app.wait(run.id))).output == {"ask": ["after", {"go": True}, "default"]}
    assert noted == ["always", "before", "after"]


async def test_a_human_input_node_takes_only_an_answer_that_suits_its_schema(app, api, run_flow):
    class Ask(HumanInputNode):
        def get_prompt(self, ctx):
            return "How many?"

        def get_input_schema(self, ctx):
            return {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}

        def process_input(self, ctx, human_input):
            return NodeResult(human_input["count"] * 2)

    run = await run_flow(registered(ask=Ask().run))
    (asked,) = run.of("needs_input")
    assert run.status == "awaiting_input" and "How many?" in asked.values()
    path = f"/api/workflows/executions/{run.id}/data-requests/{asked['requestId']}"
    assert (await api.send("POST", path, {"values": {"count": "many"}})).status == 400
    await api.ok("POST", path, {"values": {"count": 4}})
    assert (await audited(app, await app.wait(run.id))).output == {"ask": 8}


async def test_a_wrong_request_starts_nothing(app, api):
    flow = registered(only=lambda ctx: NodeResult())
    assert (await api.send("POST", RUN, {"flow_type": "absent"})).status == 404
    assert (await api.send("POST", RUN, {"flow_type": flow, "input": {}})).status == 400
    assert flow in [one["name"] for one in (await api.ok("GET", "/api/v1/ai/agent/graph/flows"))["flows"]]
    with pytest.raises(InvalidInput):
        await app.run(flow, [1])
    with pytest.raises(InvalidFlow, match="neither a file nor a registered flow"):
        load_flow("absent")


def test_a_wrong_definition_is_refused_with_every_problem():
    with pytest.raises(InvalidFlow) as refusal:
        register_flow(FlowDefinition(name="wrong", entry_node="Frist", nodes={"First": Step}))
    assert [problem.fix for problem in refusal.value.problems] == ["pass an instance: Step()", "did you mean 'First'?"]


async def test_the_mock_bridge_fails_as_the_real_one_does():
    bridge = MockBridge()
    bridge.mock_tool("double", lambda n: n * 2)
    bridge.mock_tool("broken", ValueError("no"))
    ctx = GraphContext(TenantContext(), bridge)
    assert await ctx.bridge.call_tool("double", {"n": 2}) == 4
    with pytest.raises(ToolFailed, match="ValueError: no"):
        await ctx.bridge.call_tool("broken", {})


async def test_the_example_runs_by_name_and_waits_for_its_review(tmp_path):
    app = ("--app", ROOT / "examples" / "expense-claim" / "flow.py")
    assert (await sealflow(tmp_path, "validate", "expense_claim", *app)).returncode == 0
    assert (await sealflow(tmp_path, "run", "expense_clam", *app)).returncode == 2
    command = ("run", "expense_claim", *app, "--id", "claim", "--input", '{"category": "meals", "amount": 70}')
    assert (await sealflow(tmp_path, *command)).returncode == 3
    await sealflow(tmp_path, "runs", "answer", "claim", "--input", '{"pay": true}', *app)
    assert json.loads((await sealflow(tmp_path, *command)).stdout)["Pay"]["paid"] == 70


CRASHING_APP = """
import time
from pathlib import Path
from sealflow import tool
from sealflow.graph import FlowDefinition, NodeResult, ToolNode, register_flow

LOG = Path(__file__).with_name("calls.log")

@tool
def work(step: str):
    with LOG.open("a") as log:
        log.write(step + " ")
    if LOG.read_text() == "one two ":
        time.sleep(600)
    return step

class Both(ToolNode):
    def get_tool_calls(self, ctx):
        return [("work", {"step": "one"}), ("work", {"step": "two"})]

    def process_results(self, ctx, results):
        return NodeResult(["old code", *(one["result"] for one in results)])

register_flow(FlowDefinition(name="both", entry_node="Both", nodes={"Both": Both()}))
"""


async def test_a_finished_tool_call_survives_a_kill_and_new_code_is_noted(tmp_path):
    source, log = tmp_path / "crashing.py", tmp_path / "calls.log"
    source.write_text(CRASHING_APP)
    async with Server(tmp_path / "data", source) as server:
        run_id = (await server.api.ok("POST", RUN + "?async=true", {"flow_type": "both"}))["executionId"]
        await eventually(lambda: log.exists() and log.read_text() == "one two ")
        source.write_text(CRASHING_APP.replace("old code", "newer code"))
        await server.restart()
        assert (await server.api.finished(run_id))["output"] == {"Both": ["newer code", "one", "two"]}
        events = events_in(await server.api.trace(run_id))
    assert log.read_text() == "one two two "
    assert [list(event["code"]) for event in events if event["type"] == "code_changed"] == [["both/Both"]]


class Misspells(BaseNode):
    async def run(self, ctx):
        return NodeResult(next_node="Onyl")


def test_validation_finds_a_next_node_that_is_not_in_the_flow():
    definition = FlowDefinition(name="misspelt", entry_node="Only", nodes={"Only": Misspells()})
    (problem,) = preflight(definition, "", Limits(), DEFAULT)[1]
    assert problem.fails_preflight and (problem.node, problem.fix) == ("Only", "did you mean 'Only'?")
