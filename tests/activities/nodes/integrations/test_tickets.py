import base64

import pytest

from tests.support.nodes import error_of, output_of

TOKEN = "a-token-of-the-service"


@pytest.fixture(autouse=True)
async def credentials(settings, service):
    await settings(
        JIRA_BASE_URL=service.url,
        JIRA_EMAIL="bot@example.com",
        JIRA_API_TOKEN=TOKEN,
        SERVICENOW_INSTANCE_URL=service.url,
        SERVICENOW_USERNAME="bot",
        SERVICENOW_PASSWORD=TOKEN,
        PAGERDUTY_EVENTS_URL=service.url,
        PAGERDUTY_ROUTING_KEY=TOKEN,
    )


def signed_in_as(request):
    return base64.b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode()


async def test_jira_gets_one_line_of_summary_and_a_document(run_flow, service):
    service.answers((201, {"id": "10000", "key": "OPS-24"}))
    data = {"projectKey": "OPS", "summary": "{{text}}", "description": "{{text}}", "assignee": "5b10"}
    output = await output_of(run_flow, "jira_issue", {"text": "a *b*\r\n\r\nc"}, **data)
    assert output == {"status": 201, "created": True, "key": "OPS-24", "id": "10000"}
    (sent,) = service.requests
    assert (sent.path, signed_in_as(sent)) == ("/rest/api/3/issue", f"bot@example.com:{TOKEN}")
    lines = [[{"type": "text", "text": "a *b*"}], [], [{"type": "text", "text": "c"}]]
    assert sent.json["fields"] == {
        "project": {"key": "OPS"},
        "issuetype": {"name": "Task"},
        "priority": {"name": "Medium"},
        "assignee": {"id": "5b10"},
        "summary": "a *b* c",
        "description": {"type": "doc", "version": 1, "content": [{"type": "paragraph", "content": c} for c in lines]},
    }


async def test_jiras_field_errors_are_shown_without_the_credential(run_flow, service):
    service.answer = lambda received: (
        400,
        {"errors": {"project": "unknown"}, "echo": received.headers["Authorization"]},
    )
    error = await error_of(run_flow, "jira_issue", {}, projectKey="NO", summary="x")
    assert '"project": "unknown"' in error
    assert service.requests[0].headers["Authorization"][-24:] not in error
    assert "255" in await error_of(run_flow, "jira_issue", {}, projectKey="NO", summary="x" * 256)
    assert len(service.requests) == 1


async def test_servicenow_gets_a_record_whose_values_stay_text(run_flow, service):
    service.answers((201, {"result": {"sys_id": "c5", "number": "INC1"}}), "<html>This instance is asleep</html>")
    data = {"instanceUrl": service.url, "fields": {"short_description": "{{text}}", "urgency": 2}}
    output = await output_of(run_flow, "servicenow_ticket", {"text": "javascript:1+1 [code]"}, **data)
    assert output == {"status": 201, "created": True, "sysId": "c5", "number": "INC1"}
    (sent,) = service.requests
    assert (sent.path, signed_in_as(sent)) == ("/api/now/table/incident", f"bot:{TOKEN}")
    assert sent.json == {"short_description": "javascript\u200b:1+1 [\u200bcode]", "urgency": 2}
    assert "sysId" in await error_of(run_flow, "servicenow_ticket", {"text": "x"}, **data)


async def test_servicenows_credentials_go_to_no_other_address(run_flow, service):
    error = await error_of(run_flow, "servicenow_ticket", {}, instanceUrl=f"{service.url}/elsewhere")
    assert "go only to SERVICENOW_INSTANCE_URL" in error
    assert not service.requests


async def test_pagerduty_gets_a_repeated_trigger_under_one_key(run_flow, service):
    service.answers((500, ""), (202, {"status": "success"}))
    output = await output_of(
        run_flow, "pagerduty_incident", {}, action="trigger", summary="x" * 2000, customDetails={"a": 1}
    )
    first, second = (request.json for request in service.requests)
    assert first == second
    assert output == {"status": 202, "sent": True, "dedupKey": first["dedup_key"], "action": "trigger"}
    assert (service.requests[0].path, first["routing_key"], len(first["payload"]["summary"])) == (
        "/v2/enqueue",
        TOKEN,
        1024,
    )
    assert first["payload"]["custom_details"] == {"a": 1, "full_summary": "x" * 2000}


async def test_resolving_an_alert_needs_its_key(run_flow, service):
    service.answers((202, {"status": "success"}))
    assert "give its `dedupKey`" in await error_of(run_flow, "pagerduty_incident", {}, action="resolve")
    await output_of(run_flow, "pagerduty_incident", {}, action="resolve", dedupKey="db/1", routingKey="own-key")
    assert [each.json for each in service.requests] == [
        {"routing_key": "own-key", "event_action": "resolve", "dedup_key": "db/1"}
    ]
