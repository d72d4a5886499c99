import pytest

from sealflow import load_flow
from sealflow.flows.errors import InvalidFlow
from sealflow.replay.replaying import replay
from sealflow.tracing import verify
from tests.support.documents.scripts import boom, js
from tests.support.flows import call, chain, flow, node
from tests.support.people import new_tenant
from tests.support.runs import audited, sealed_run


async def test_a_saved_flow_runs_inside_its_callers_trace_and_sees_only_its_input(api, run_flow):
    child = await api.save(chain(js("outer", "return [input, seen]", inputVariables={"seen": "{{trigger.data}}"})))
    run = await run_flow(chain(js("outer", "return 7"), node("sub", "sub_workflow", workflowId=child)), {"data": 1})
    assert run.output == [{"data": 7}, 7]
    assert [event.get("path") for event in run.of("node_complete", "outer")] == [None, "sub:0"]


async def test_inputs_and_outputs_are_mapped(api, run_flow):
    child = await api.save(chain(js("kind", "return {kinds: [typeof input.n]}")))
    mapping = {"inputMapping": {"n": "{{count}}"}}
    nodes = [
        node("tool", "flow_tool", flowId="{{child}}", outputExtract="kinds[0]", **mapping),
        node("typed", "workflow", workflowId=child, outputMapping={"kind": "kinds.0"}, **mapping),
        node("wrong", "workflow", workflowId=child, outputMapping={"kind": "kind"}),
    ]
    run = await run_flow(flow(nodes, "start>tool start>typed start>wrong"), {"count": 2, "child": child})
    assert (run.output_of("tool")["value"], run.output_of("typed")) == ("string", {"kind": "number"})
    assert "has no 'kind'" in run.error


@pytest.mark.parametrize("templated", [False, True])
async def test_a_called_flow_whose_tool_is_not_registered_fails_its_caller(api, run_flow, templated):
    child = await api.save(chain(call("look", "never_registered")))
    run = await run_flow(chain(node("sub", "flow_tool", flowId="{{child}}" if templated else child)), {"child": child})
    assert run.status == "failed"
    assert "no tool 'never_registered' is registered" in run.error


async def test_a_run_keeps_the_sub_flows_that_it_started_with(api, app):
    grandchild = await api.save(chain(js("version", "return 1")))
    child = await api.save(chain(node("sub", "sub_workflow", workflowId=grandchild)))
    parent = load_flow(chain(node("nap", "wait", duration=1), node("sub", "sub_workflow", workflowId=child)))
    first = await app.start(parent)
    await api.ok("PUT", f"/api/workflows/{grandchild}", {"definition": chain(js("version", "return 2"))})
    second = await app.start(parent)
    assert [(await audited(app, await app.wait(run_id))).output for run_id in (first, second)] == [1, 2]


@pytest.mark.parametrize(
    ("depth", "calls", "error"), [(None, 3, "SEALFLOW_MAX_SUBFLOW_DEPTH"), (5, 5, "maxDepth of 5")]
)
async def test_a_flow_that_calls_itself_stops_at_its_depth(api, run_flow, depth, calls, error):
    itself = await api.save(chain(js("placeholder")))
    definition = chain(node("sub", "sub_workflow", workflowId=itself, maxDepth=depth))
    await api.ok("PUT", f"/api/workflows/{itself}", {"definition": definition})
    run = await run_flow(definition)
    assert error in run.error
    assert len(run.of("scope_start")) == calls


async def test_a_child_that_fails_is_slow_or_is_another_tenants_fails_its_node(api, run_flow):
    slow = chain(node("nap", "wait", duration=1, unit="days"))
    children = {
        "jammed": {"workflowId": await api.save(chain(boom("b")))},
        "did not finish in time": {"workflowId": await api.save(slow), "timeout": 30},
        "there is no flow": {"workflowId": await api.acting(tenant="other").save(chain(js("a")))},
    }
    for error, settings in children.items():
        run = await run_flow(chain(node("sub", "sub_workflow", onError="continue", **settings)))
        assert error in run.output["error"]


def test_a_secret_cannot_be_mapped_into_a_child():
    with pytest.raises(InvalidFlow, match="secret cannot be passed"):
        load_flow(chain(node("sub", "workflow", workflowId="x", inputMapping={"key": "{{secret:KEY}}"})))


async def test_a_called_flow_has_its_own_secrets_and_never_its_callers(api, service):
    api = new_tenant(api)
    send = node("send", "http_request", url=service.url, headers={"X-Key": "{{secret:KEY}}"})
    owner, twin = [await api.save(chain(send)) for _ in range(2)]
    calls = [node("own", "sub_workflow", workflowId=owner), node("twin", "flow_tool", flowId="{{trigger.twin}}")]
    caller = await api.save(chain(send, *calls))
    for value, workflow in (("of-the-caller", caller), ("of-the-called", owner)):
        secret = {"name": "KEY", "value": value, "scope": "workflow", "workflowId": workflow}
        await api.ok("POST", "/api/admin/workflow-secrets", secret)
    service.answers({}, {"echo": "of-the-called of-the-caller"})
    run = await api.finished(await api.start(caller, {"twin": twin}))
    assert [request.headers["X-Key"] for request in service.requests] == ["of-the-caller", "of-the-called"]
    assert "the secret 'KEY' is not set" in run["error"]
    assert b"of-the-call" not in await api.trace(run["id"])


def test_a_document_cannot_claim_to_be_a_saved_flow():
    assert load_flow(chain(js("a"), savedAs="other", saved_as="other", id="other")).saved_as is None


async def test_a_flow_that_a_template_names_is_kept_from_its_first_call_and_replays(api, app):
    child = await api.save(chain(js("version", "return 1")))
    first, second = (node(name, "sub_workflow", workflowId="{{trigger.child}}") for name in ("first", "second"))
    parent = load_flow(chain(first, node("gate", "human_approval"), second))
    waiting = await app.run(parent, {"child": child})
    await api.ok("PUT", f"/api/workflows/{child}", {"definition": chain(js("version", "return 2"))})
    await app.approve(waiting.id)
    run = await sealed_run(app, waiting.id)
    assert run.output == 1
    assert len({event["flowDigest"] for event in run.of("scope_start")}) == 1
    services = app.runtime.services
    replayed = await replay(run.trace, verify(run.trace, services.keys), services.resources, services.limits)
    assert not replayed.unchecked
    later = await app.run(parent, {"child": child})
    assert (await audited(app, later)).output_of("first") == 2
