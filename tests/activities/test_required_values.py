"""A template without a value fails its node where it says whom to reach, what to check, or what a person is shown."""

import pytest

from tests.support.flows import chain, node
from tests.support.versions import at_version_1

GAP = "a-{{trigger.id}}"
ROUTES = [{"name": "a"}, {"name": "b"}]
FORM = {"fields": [{"name": "answer"}]}
ASKED = [
    ("human_approval", "message", GAP, {}),
    ("human_approval", "approvers", [GAP], {}),
    ("human_approval", "approverGroups", [GAP], {}),
    ("human_approval", "escalateTo", [GAP], {"timeoutAction": "escalate"}),
    ("human_input", "title", GAP, FORM),
    ("human_input", "description", GAP, FORM),
    ("human_input", "assignTo", [GAP], FORM),
]
CHECKED = [
    ("wait_for_event", "correlationKey", GAP, {"event": "paid"}),
    ("dedup", "key", GAP, {}),
    ("rate_limiter", "key", GAP, {}),
    ("llm_router", "prompt", GAP, {"routes": ROUTES}),
    ("intent_recognition", "query", GAP, {"intents": ROUTES}),
]


def assert_refused(run, setting):
    assert (run.status, run.of("node_error", "it")[0].get("reason")) == ("failed", "missing_value"), run.error
    assert f"{{{{trigger.id}}}} has no value, and `{setting}` needs one" in run.error
    assert {event["type"] for event in run.events if event.get("nodeId") == "it"} == {"node_start", "node_error"}


@pytest.mark.parametrize(("kind", "setting", "value", "data"), ASKED + CHECKED)
async def test_a_node_does_nothing_with_a_gap_in_a_setting_that_needs_its_values(run_flow, kind, setting, value, data):
    it = node("it", kind, **{setting: value}, **data, retryPolicy={"maxRetries": 1})
    assert_refused(await run_flow(chain(it), {"Id": 7}), setting)


async def test_an_input_variable_does_not_hide_a_missing_value(run_flow):
    variables = {"claim": {"id": "{{trigger.id}}", "total": "{{trigger.total}}"}}
    it = node("it", "human_approval", message="Pay {{claim.id}}?", inputVariables=variables)
    assert_refused(await run_flow(chain(it), {"total": 5}), "message")
    assert (await run_flow(chain(it), {"id": 7})).of("approval_required")[0]["message"] == "Pay 7?"


async def test_a_default_or_an_empty_value_is_a_value(run_flow):
    it = node("it", "human_approval", message="Pay {{total}}{{note}}{{memo || ''}} to {{payee || nobody}}?")
    run = await run_flow(chain(it), {"total": 0, "note": ""})
    assert run.of("approval_required")[0]["message"] == "Pay 0 to nobody?"


async def test_a_run_that_began_with_version_1_leaves_the_gap(run_flow):
    run = await run_flow(at_version_1(chain(node("it", "human_approval", message=GAP))), {})
    assert run.of("approval_required")[0]["message"] == "a-"
