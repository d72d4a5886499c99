import uuid

import pytest

from sealflow import load_flow
from sealflow.activities.node_api.registry import node as node_type
from sealflow.flows.catalog import Settings
from sealflow.flows.errors import InvalidFlow
from tests.support.documents.scripts import boom, js, ran
from tests.support.flows import call, chain, flow, node
from tests.support.runs import eventually


@node_type("test_service", is_service=True)
async def relay(settings: Settings, context):
    return context.input


def falling_back(**fallback):
    return {"errorRecovery": {"retry": {"maxRetries": 1, "initialDelay": 0}, "fallback": fallback}}


@pytest.mark.parametrize(
    ("propagate", "expected"),
    [(False, 5), (True, {"value": 5, "__error": {"message": "Error: jammed (line 1)", "nodeId": "b"}})],
)
async def test_a_fallback_value_follows_the_retries_and_stands_in_for_the_output(run_flow, propagate, expected):
    failing = boom("b", **falling_back(fallbackValue=5, continueOnFailure=True, propagateError=propagate))
    run = await run_flow(chain(failing, js("after")))
    kinds = [event["type"] for event in run.events if event.get("nodeId") == "b" and "node_" in event["type"]]
    assert kinds == ["node_start", "node_retry", "node_resume", "node_fallback"]
    assert (run.status, run.output) == ("completed", expected)


@pytest.mark.parametrize("fuse", [True, False])
async def test_a_fallback_node_runs_alone_on_the_same_input(run_flow, fuse):
    failing = boom("b", **falling_back(fallbackNodeId="spare", continueOnFailure=True, propagateError=True))
    spare = js("spare", "return [input.n, input.__error.nodeId, earlier]", inputVariables={"earlier": "{{steps.a.n}}"})
    nodes = [js("a"), failing, js("after"), spare, js("unused")]
    run = await run_flow(flow(nodes, "start>a a>b b>after spare>unused", settings={"fuse": fuse}), {"n": 1})
    assert (run.output, ran(run)) == ([1, "b", 1], ["a", "spare", "after"])
    assert len(run.of("node_retry")) == 1


async def test_without_continue_on_failure_the_fallback_runs_and_the_node_still_fails(run_flow):
    nodes = [
        boom("b", **falling_back(fallbackNodeId="spare")),
        js("spare"),
        js("after"),
        node("handler", "error_handler"),
    ]
    run = await run_flow(flow(nodes, "start>b b>after b>handler@error"))
    assert ran(run) == ["spare", "handler"]


async def test_a_fallback_node_that_fails_leaves_both_errors(run_flow):
    failing = boom("b", **falling_back(fallbackNodeId="spare", continueOnFailure=True))
    spare = js("spare", "throw 'flat'", **falling_back(fallbackNodeId="b", continueOnFailure=True))
    run = await run_flow(flow([failing, spare], "start>b"))
    assert run.error == "Error: jammed (line 1); and in its fallback, node 'spare' failed: flat"


async def test_a_loop_falls_back_for_its_body(run_flow):
    each = node("each", "loop", **falling_back(fallbackNodeId="spare", continueOnFailure=True))
    nodes = [each, boom("b"), js("spare", "return 'spare'"), js("after")]
    run = await run_flow(flow(nodes, "start>each each>b each>after@done"), [1])
    assert (run.status, run.output, len(run.of("node_error", "b"))) == ("completed", "spare", 2)


def test_a_fallback_must_name_a_node():
    with pytest.raises(InvalidFlow, match="did you mean 'spare'"):
        load_flow(flow([boom("b", **falling_back(fallbackNodeId="spar")), js("spare")], "start>b"))


def guarded(reset_ms):
    recovery = {
        "circuitBreaker": {"failureThreshold": 2, "resetTimeout": reset_ms},
        "fallback": {"fallbackValue": "spare", "continueOnFailure": True},
    }
    return chain(js("a", "if (input.fail) throw 'down'; return 'up'", errorRecovery=recovery), name=str(uuid.uuid4()))


async def test_a_circuit_opens_after_failures_in_a_row_and_only_for_its_own_flow(run_flow):
    document = guarded(3_600_000)
    runs = [await run_flow(document, {"fail": fail}) for fail in (True, False, True, False, True, True, False)]
    assert [run.output for run in runs] == ["spare", "up", "spare", "up", "spare", "spare", "spare"]
    assert runs[-1].of("node_fallback")[0]["reason"] == "circuit_open"
    assert (await run_flow(guarded(3_600_000))).output == "up"


async def test_an_open_circuit_closes_after_a_good_trial(run_flow):
    document = guarded(200)
    for _ in range(2):
        await run_flow(document, {"fail": True})

    async def is_up():
        return (await run_flow(document)).output == "up"

    await eventually(is_up)
    assert await is_up()


async def test_a_disabled_node_needs_nothing_and_passes_its_input_on_once(run_flow):
    off = call("off", "no_such_tool", {"key": "{{secret:ABSENT}}"}, disabled=True)
    nodes = [off, node("each", "loop", disabled=True), node("ask", "condition", disabled=True), js("a"), js("b")]
    run = await run_flow(flow(nodes, "start>off off>each each>ask@item ask>a@false ask>b@true"), [1, 2])
    assert (run.output, ran(run)) == ([1, 2], ["off", "each", "ask", "a"])
    assert [(event["skipped"], event["reason"]) for event in run.of("node_complete", "off")] == [(True, "disabled")]


@pytest.mark.parametrize(("pinned", "expected"), [('{"a": 1}', {"a": 1}), ("plain", "plain"), (0, 0)])
async def test_a_pinned_router_passes_its_pinned_value_on(run_flow, pinned, expected):
    run = await run_flow(chain(node("ask", "condition", usePinnedData=True, pinnedOutput=pinned), js("a")))
    assert run.output == expected


@pytest.mark.parametrize("given", [{"error": "no stock"}, {"isError": True}, {"status": "failed"}])
async def test_an_error_shaped_output_fails_a_service_node_and_is_data_elsewhere(run_flow, given):
    service = node("s", "test_service", retryPolicy={"maxRetries": 1, "delayMs": 0})
    run = await run_flow(chain(node("note", "text"), service), given)
    assert (run.status, ran(run), len(run.of("node_retry", "s"))) == ("failed", ["note"], 1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"action": "logged"}),
        ({"errorAction": "notify", "notificationChannel": "ops"}, {"action": "notify", "channel": "ops"}),
        (
            {"errorAction": "transform", "transformExpression": "{n: input.n, bad: /jam/.test(error)}"},
            {"n": 1, "bad": True},
        ),
        ({"errorAction": "transform", "transformExpression": "absent"}, {"action": "transform_failed"}),
    ],
)
async def test_an_error_handler_completes_the_run(run_flow, settings, expected):
    run = await run_flow(flow([boom("b"), node("h", "error_handler", **settings)], "start>b b>h@error"), {"n": 1})
    assert run.status == "completed"
    assert expected.items() <= run.output.items()


async def test_an_error_handler_can_rethrow(run_flow):
    run = await run_flow(flow([boom("b"), node("h", "error_handler", errorAction="rethrow")], "start>b b>h@error"))
    assert run.error == "node 'b' failed: Error: jammed (line 1)"
