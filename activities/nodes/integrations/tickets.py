"""Jira, ServiceNow and PagerDuty. Only PagerDuty can recognise a repeat; the others are called at most once."""

import re
from functools import cache
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field

from sealflow.activities.connections.authentication import basic_authorization
from sealflow.activities.errors import NodeError
from sealflow.activities.net.message_text import one_line
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.node_support.surroundings import config_of
from sealflow.activities.nodes.integrations.common import (
    asserting,
    fill_text,
    integration_node,
    server_side,
    setting_or_server_side,
    status_in,
)
from sealflow.activities.tools.operators.calling import Service, call_method, fill_address
from sealflow.activities.tools.operators.model import Method, Request, object_schema
from sealflow.flows.catalog import Settings

_CREATED = {"created_ok": status_in(201)}
_PAGERDUTY = "https://events.pagerduty.com"
_PAGERDUTY_SUMMARY = 1024


class JiraIssue(Settings):
    """Creates an issue in Jira Cloud, with `JIRA_BASE_URL`, `JIRA_EMAIL` and `JIRA_API_TOKEN`."""

    action: Literal["create"] = "create"
    project_key: str = Field(min_length=1)
    summary: str = Field(min_length=1, description="One line of at most 255 characters.")
    description: str = Field("", description="Plain text.")
    issue_type: str = "Task"
    priority: Literal["Highest", "High", "Medium", "Low", "Lowest"] | None = Field(
        "Medium", description="Null for a project whose issues have no priority."
    )
    assignee: str = Field("", description="An account id.")


@cache
def _create_issue() -> Method:
    return Method(
        name="jira_issue",
        input_schema=object_schema(fields=object_schema(summary={"minLength": 1, "maxLength": 255})),
        output_schema=object_schema(key={"type": "string"}),
        request=Request(method="POST", path="/rest/api/3/issue"),
        responses={"2xx": {"status": "{{status}}", "created": True, "key": "{{body.key}}", "id": "{{body.id}}"}},
    )


def _as_document(text: str) -> dict[str, Any]:
    """Plain text in the Atlassian Document Format, which has no empty text and no line break within one."""
    lines = [[{"type": "text", "text": line}] if line else [] for line in text.splitlines()]
    return {"type": "doc", "version": 1, "content": [{"type": "paragraph", "content": line} for line in lines]}


@integration_node("jira_issue", primary="key", at_most_once=True, assertions=_CREATED)
async def jira_issue(settings: JiraIssue, context: NodeContext) -> Any:
    require_values(context, projectKey=settings.project_key, assignee=settings.assignee)
    held = await server_side(context, "JIRA_BASE_URL", "JIRA_EMAIL", "JIRA_API_TOKEN")
    url, authorization = held["JIRA_BASE_URL"], basic_authorization(held["JIRA_EMAIL"], held["JIRA_API_TOKEN"])
    fields: dict[str, Any] = {
        "project": {"key": context.render(settings.project_key)},
        "issuetype": {"name": context.render(settings.issue_type)},
        "summary": one_line(context.render(settings.summary)),
    }
    if settings.priority:
        fields["priority"] = {"name": settings.priority}
    if description := context.render(settings.description):
        fields["description"] = _as_document(description)
    if assignee := context.render(settings.assignee):
        fields["assignee"] = {"id": assignee}
    with asserting("created_ok"):
        service = Service.authorized("Jira", url, authorization)
        return await call_method(context, service, _create_issue(), {"fields": fields})


class ServiceNowTicket(Settings):
    """Creates a record through ServiceNow's Table API.

    It uses `SERVICENOW_AUTH_TOKEN`, or `SERVICENOW_USERNAME` and `SERVICENOW_PASSWORD`.
    """

    action: Literal["create_incident", "create_record"] = "create_incident"
    instance_url: str = Field(min_length=1, description="It must be `SERVICENOW_INSTANCE_URL`.")
    table: str = Field("incident", pattern=r"^\w+$")
    fields: dict[str, Any] = {}


@cache
def _create_record() -> Method:
    record = {"sysId": "{{body.result.sys_id}}", "number": "{{body.result.number}}"}
    return Method(
        name="servicenow_ticket",
        # An instance that is asleep answers 200 with a web page.
        output_schema=object_schema(sysId={"type": "string"}),
        request=Request(method="POST", path="/api/now/table/{{table}}", body="{{fields}}"),
        responses={"2xx": {"status": "{{status}}", "created": True, **record}},
    )


def _as_servicenow_text(text: str) -> str:
    """ServiceNow evaluates a value that opens with `javascript:`, and shows what is within `[code]` as HTML."""
    return re.sub(r"(?i)^\s*javascript(?=:)|\[(?=code\])", "\\g<0>\N{ZERO WIDTH SPACE}", text)


@integration_node("servicenow_ticket", primary="number", at_most_once=True, assertions=_CREATED)
async def servicenow_ticket(settings: ServiceNowTicket, context: NodeContext) -> Any:
    names = ("INSTANCE_URL", "AUTH_TOKEN", "USERNAME", "PASSWORD")
    held = await server_side(context, *(f"SERVICENOW_{name}" for name in names))
    if token := held.get("SERVICENOW_AUTH_TOKEN"):
        authorization = token if " " in token else f"Bearer {token}"
    else:
        authorization = basic_authorization(held["SERVICENOW_USERNAME"], held["SERVICENOW_PASSWORD"])
    url = fill_address(context, settings.instance_url, "instanceUrl").rstrip("/")
    if "SERVICENOW_INSTANCE_URL" in held:
        trusted = url.lower() == held["SERVICENOW_INSTANCE_URL"].rstrip("/").lower()
    else:
        named = config_of(context).allow_hosts
        trusted = urlsplit(url).netloc in named or urlsplit(url).hostname in named
    if not trusted:
        message = f"ServiceNow's credentials go only to SERVICENOW_INSTANCE_URL, and that is not set to {url}"
        raise NodeError(message, permanent=True)
    fields = fill_text(settings.fields, lambda _, template: context.templates.render(template, _as_servicenow_text))
    with asserting("created_ok"):
        service = Service.authorized("ServiceNow", url, authorization)
        return await call_method(context, service, _create_record(), {"table": settings.table, "fields": fields})


class PagerDutyIncident(Settings):
    """Triggers, acknowledges or resolves an alert through PagerDuty's Events API v2."""

    action: Literal["trigger", "acknowledge", "resolve"]
    routing_key: str = Field("", description="By default, `PAGERDUTY_ROUTING_KEY`.")
    dedup_key: str = Field("", description="Names the alert. A trigger without one uses its idempotency key.")
    summary: str = ""
    severity: Literal["info", "warning", "error", "critical"] = "error"
    source: str = "openagentic"
    custom_details: dict[str, Any] = {}
    client: str = ""
    client_url: str = ""


@cache
def _enqueue_event() -> Method:
    sent = {"dedupKey": "{{input.dedup_key}}", "action": "{{input.event_action}}"}
    return Method(
        name="pagerduty_incident",
        input_schema=object_schema(dedup_key={"maxLength": 255}),
        request=Request(method="POST", path="/v2/enqueue"),
        responses={"2xx": {"status": "{{status}}", "sent": True, **sent}},
        idempotent=True,
    )


def _alert(settings: PagerDutyIncident, context: NodeContext) -> dict[str, Any]:
    summary, details = context.render(settings.summary), context.templates.fill(settings.custom_details)
    if not summary.strip():
        raise NodeError("a trigger needs a `summary`", permanent=True)
    if len(summary) > _PAGERDUTY_SUMMARY:
        # An alert is too urgent to refuse over its length.
        summary, details = summary[: _PAGERDUTY_SUMMARY - 1] + "…", {"full_summary": summary, **details}
    payload = {"summary": summary, "severity": settings.severity, "source": context.render(settings.source)}
    link = fill_address(context, settings.client_url, None)  # Nothing is sent there, so a gap in it stops no alert.
    client = {"client": context.render(settings.client), "client_url": link}
    return {"payload": payload | {"custom_details": details}, **{name: text for name, text in client.items() if text}}


@integration_node("pagerduty_incident", primary="dedupKey", assertions={"status_202": status_in(202)})
async def pagerduty_incident(settings: PagerDutyIncident, context: NodeContext) -> Any:
    require_values(context, routingKey=settings.routing_key, dedupKey=settings.dedup_key)
    routing_key = await setting_or_server_side(context, context.render(settings.routing_key), "PAGERDUTY_ROUTING_KEY")
    dedup_key, triggers = context.render(settings.dedup_key), settings.action == "trigger"
    if not (dedup_key or triggers):
        raise NodeError(f"to {settings.action} an alert, give its `dedupKey`", permanent=True)
    event = {"routing_key": routing_key, "event_action": settings.action}
    event |= {"dedup_key": dedup_key or context.idempotency_key, **(_alert(settings, context) if triggers else {})}
    service = Service("PagerDuty", config_of(context).env.get("PAGERDUTY_EVENTS_URL", _PAGERDUTY))
    with asserting("status_202"):
        return await call_method(context, service, _enqueue_event(), event)
