"""A template without a value fails its node where it says whom to reach, what to check, or what a person is shown."""

import pytest

from sealflow import tool
from tests.support.documents.versions import at_version_1
from tests.support.flows import call, chain, node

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
NOWHERE = "http://127.0.0.1:{{port}}"
"""The test's own server, which must receive nothing."""
MAIL = {
    "to": "a@example.com",
    "subject": "s",
    "smtpHost": "127.0.0.1",
    "smtpPort": "{{port}}",
    "smtpUser": "u@example.com",
    "smtpPasswordRef": "a-password",
}
SPLUNK = {"host": NOWHERE, "token": "Bearer a-token"}
ADDRESSED = [
    ("http_request", "url", f"{NOWHERE}/customers/{GAP}/notes", {"method": "POST"}),
    ("http_request", "url", f"{NOWHERE}/customers?id={GAP}", {}),
    ("document_loader", "url", f"{NOWHERE}/{GAP}.pdf", {}),
    ("slack_message", "webhookUrl", "{{trigger.id}}", {"message": "m"}),
    ("slack_message", "channel", GAP, {"message": "m", "webhookUrl": NOWHERE}),
    ("teams_message", "webhookUrl", f"{NOWHERE}/{GAP}", {"message": "m"}),
    ("discord_message", "webhookUrl", f"{NOWHERE}/{GAP}", {"content": "m"}),
    *(("send_email", name, f"{GAP}@example.com", MAIL) for name in ("to", "cc", "from", "smtpUser")),
    ("send_email", "smtpHost", "127.0.0.1{{trigger.id}}", MAIL),
    ("jira_issue", "projectKey", GAP, {"summary": "s"}),
    ("jira_issue", "assignee", GAP, {"summary": "s", "projectKey": "OPS"}),
    ("pagerduty_incident", "routingKey", "{{trigger.id}}", {"action": "resolve"}),
    ("pagerduty_incident", "dedupKey", GAP, {"action": "resolve"}),
    ("splunk_search", "host", f"{NOWHERE}/{GAP}", SPLUNK | {"operation": "search", "spl": "x"}),
    ("splunk_search", "notableId", GAP, SPLUNK | {"operation": "alert_ack"}),
    ("splunk_search", "index", GAP, SPLUNK | {"operation": "notable_create", "event": {"a": 1}}),
    ("model", "images", [f"{NOWHERE}/{GAP}.png"], {"prompt": "p"}),
    ("conversation_memory", "memoryId", GAP, {"operation": "read"}),
    ("sub_workflow", "workflowId", GAP, {}),
    ("flow_tool", "flowId", GAP, {}),
    ("workflow", "workflowId", GAP, {}),
    ("knowledge_ingest", "source", GAP, {"content": "Some long text"}),
    ("file_upload", "collection", GAP, {}),
    ("vector_store", "metadata", {"owner": GAP}, {"operation": "delete"}),
    ("knowledge_search", "filters", "{{trigger.id}}", {"query": "q"}),
    ("rag_query", "collection", GAP, {"query": "q"}),
    ("data_query", "ids", [GAP], {}),
    ("dataset_import", "dataset", GAP, {}),
    ("data_source_query", "dataSourceId", GAP, {}),
    ("tool", "arguments", {"payee": {"id": GAP}}, {"tool": "required_transfer"}),
]


@tool(mutating=True)
def required_transfer(payee):
    return payee


def assert_refused(run, setting):
    assert (run.status, run.of("node_error", "it")[0].get("reason")) == ("failed", "missing_value"), run.error
    assert f"{{{{trigger.id}}}} has no value, and `{setting}` needs one" in run.error
    assert {event["type"] for event in run.events if event.get("nodeId") == "it"} == {"node_start", "node_error"}


@pytest.mark.parametrize(("kind", "setting", "value", "data"), ASKED + CHECKED + ADDRESSED)
async def test_a_gap_fails_the_node_before_it_does_anything(run_flow, service, kind, setting, value, data):
    it = node("it", kind, **data | {setting: value}, retryPolicy={"maxRetries": 1})
    assert_refused(await run_flow(chain(it), {"Id": 7, "port": port_of(service)}), setting)
    assert service.requests == []


def port_of(service):
    return service.url.rpartition(":")[2]


async def test_settings_within_settings_need_their_values_too(run_flow, service):
    page = node("it", "builtin_tool", tool="read_web_page", arguments={"url": f"{service.url}/{GAP}"})
    assert_refused(await run_flow(chain(page), {}), "url")
    ask = node("it", "llm_completion", prompt="p", model={"model": "m", "url": f"{service.url}/{GAP}"})
    assert_refused(await run_flow(chain(ask), {}), "model.url")
    assert service.requests == []


@pytest.mark.parametrize(
    ("path", "value", "sent"),
    [
        ("/customers/{{id}}", "", None),
        ("/customers/{{id}}/notes", " ", None),
        ("/customers/c-{{id || 7}}", None, None),
        ("/customers/{{id}}", 0, "/customers/0"),
        ("/customers/{{id || ''}}", "", "/customers/"),
        ("/customers{{id}}?after=/{{id}}", "", "/customers"),
        ("/customers/{{id}}{{n}}", "", "/customers/1"),
    ],
)
async def test_a_null_or_blank_value_does_not_move_a_request_to_another_path(run_flow, service, path, value, sent):
    run = await run_flow(
        chain(node("it", "http_request", method="DELETE", url=service.url + path)), {"id": value, "n": 1}
    )
    assert [request.path for request in service.requests] == [sent] * bool(sent)
    assert [event["reason"] for event in run.of("node_error")] == ["missing_value"] * (not sent)


async def test_a_call_that_nobody_is_shown_needs_its_values_too(run_flow):
    document = chain(
        call("it", "required_transfer", {"payee": GAP}), settings={"signOff": {"waive": ["required_transfer"]}}
    )
    assert_refused(await run_flow(document, {}), "arguments")


async def test_an_input_variable_does_not_hide_a_missing_value(run_flow):
    variables = {"claim": {"id": "{{trigger.id}}", "total": "{{trigger.total}}"}}
    it = node("it", "human_approval", message="Pay {{claim.id}}?", inputVariables=variables)
    assert_refused(await run_flow(chain(it), {"total": 5}), "message")
    assert (await run_flow(chain(it), {"id": 7})).of("approval_required")[0]["message"] == "Pay 7?"


async def test_a_default_or_an_empty_value_is_a_value(run_flow):
    it = node("it", "human_approval", message="Pay {{total}}{{note}}{{memo || ''}} to {{payee || nobody}}?")
    run = await run_flow(chain(it), {"total": 0, "note": ""})
    assert run.of("approval_required")[0]["message"] == "Pay 0 to nobody?"


async def test_a_run_that_began_with_version_1_leaves_the_gap(run_flow, service):
    await run_flow(at_version_1(chain(node("it", "http_request", url=service.url + "/a/{{id}}/b"))), {})
    assert [request.path for request in service.requests] == ["/a//b"]
    run = await run_flow(at_version_1(chain(node("it", "human_approval", message=GAP))), {})
    assert run.of("approval_required")[0]["message"] == "a-"


@tool
def credit_account(account: str, note: str = "none") -> list[str]:
    return [account, note]


async def test_a_tool_is_not_called_with_empty_text_for_an_argument_that_it_requires(run_flow):
    def crediting(**arguments):
        return run_flow(chain(node("credit", "tool", tool="credit_account", arguments=arguments)))

    misspelt = await crediting(account="DE{{trigger.acount}}")
    assert misspelt.status == "failed" and "{{trigger.acount}} has no value" in misspelt.error
    assert (await crediting(account='{{trigger.account || ""}}', note="{{trigger.note}}")).output == ["", ""]
