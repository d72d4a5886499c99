import asyncio

import pytest

from tests.support.flows import chain, node
from tests.support.nodes import error_of, output_of
from tests.support.stand_ins.models import Fault, calls, default_model

LONG = " and so on" * 12


def by_task(request):
    task = request.texts[-1]
    return Fault(400, "no good") if task.startswith("fail") else task.partition("\n")[0]


def tasks(*texts):
    return [{"task": text} for text in texts]


@pytest.mark.parametrize(("kind", "setting"), [("agent_spawn", "taskDescription"), ("a2a", "prompt")])
async def test_a_spawned_agent_reports_its_answer_and_usage(run_flow, settings, kind, setting):
    async with default_model(settings, by_task):
        run = await run_flow(chain(node("it", kind, **{setting: "Do {{what}}"})), {"what": "it"})
    output = run.output
    assert (output["source"], output["output"], output["tokenUsage"]["total_tokens"]) == (kind, "Do it", 10)
    assert [event["event"]["type"] for event in run.of("node_progress")] == ["agent_start", "agent_complete"]


@pytest.mark.parametrize(
    ("aggregation", "content"),
    [("first", "No"), ("vote", "Yes."), ("merge", "## agent_2\n\nNo\n\n## agent_3\n\nYes.\n\n## agent_4\n\nyes")],
)
async def test_a_pool_combines_the_answers_of_those_that_succeeded(run_flow, settings, aggregation, content):
    async with default_model(settings, by_task):
        output = await output_of(
            run_flow, "agent_pool", {}, agents=tasks("fail", "No", "Yes.", "yes"), aggregation=aggregation
        )
    assert (output["content"], output["status"], output["agentCount"]) == (content, "partial", 4)
    assert "no good" in output["agents"][0]["error"]


async def test_a_pool_fails_with_the_causes_when_most_of_it_does(run_flow, settings):
    async with default_model(settings, by_task):
        error = await error_of(run_flow, "agent_pool", {}, agents=tasks("fail", "fail", "Yes"))
    assert "multi_agent_majority_succeeded" in error and "no good" in error


async def test_a_pool_keeps_to_its_concurrency(run_flow, settings):
    pair, inside, most = asyncio.Barrier(2), set(), []

    async def in_pairs(request):
        inside.add(request.number)
        most.append(len(inside))
        await pair.wait()
        inside.remove(request.number)
        return "Done"

    async with default_model(settings, in_pairs):
        await output_of(run_flow, "agent_pool", {"message": "Go"}, agents=[{}] * 6, concurrency=2)
    assert (len(most), max(most)) == (6, 2)


async def test_in_a_sequence_each_agent_reads_the_earlier_ones(run_flow, settings):
    async with default_model(settings, "First" + LONG, "Second") as server:
        agents = [{"role": "writer", "taskDescription": "Draft"}, {"role": "critic", "contract": "One word"}]
        await output_of(run_flow, "multi_agent", {"id": 7}, agents=agents, pattern="debate", topic="Tea")
    system, task = server.requests[1].texts
    assert "critic" in system
    assert all(piece in task for piece in ("Tea", "First", "One word", '{"id":7}'))


async def test_a_supervisor_reads_its_workers_and_gives_them_more(run_flow, settings):
    steps = "Found it", calls(ask_checker={"task": "Check it"}), "Checked", "All good"
    workers = [{"agentId": "finder", "task": "Find"}, {"agentId": "checker"}]
    async with default_model(settings, *steps) as server:
        output = await output_of(run_flow, "agent_supervisor", {}, workers=workers, goal="Report")
    assert (output["content"], [report["content"] for report in output["agents"]]) == (
        "All good",
        ["Found it", "Checked"],
    )
    assert "Found it" in server.requests[1].texts[-1]
    assert (server.requests[3].tool_results, output["metrics"]["modelCalls"]) == (["Checked"], 4)
