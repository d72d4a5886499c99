"""Whatever fetches a URL is held to the outbound guard on every hop."""

import re

import pytest

from tests.support.documents.agentspec import component
from tests.support.flows import chain, node
from tests.support.stand_ins.models import default_model
from tests.support.stand_ins.services import recording

TOKEN = "a-token-of-the-service"


def alone(kind, **data):
    return chain(node("it", kind, **data))


def flows_that_fetch(url):
    link = component("A2AConnectionConfig", "link")
    model = {"provider": "openai", "model": "gpt-4.1-mini", "url": url}
    return {
        "http_request": alone("http_request", url=url),
        "document_loader": alone("document_loader", url=url),
        "an image": alone("model", images=[url]),
        "a model": alone("llm_completion", prompt="Hi", model=model),
        "mcp_tool": alone("mcp_tool", toolServer="inventory", toolName="stock"),
        "slack_message": alone("slack_message", webhookUrl=url, message="Hi"),
        "teams_message": alone("teams_message", webhookUrl=url, message="Hi"),
        "discord_message": alone("discord_message", webhookUrl=url, content="Hi"),
        "jira_issue": alone("jira_issue", projectKey="OPS", summary="Hi"),
        "servicenow_ticket": alone("servicenow_ticket", instanceUrl=url),
        "pagerduty_incident": alone("pagerduty_incident", action="trigger", summary="Hi"),
        "splunk_search": alone("splunk_search", operation="search", host=url, token=f"Bearer {TOKEN}", spl="a"),
        "ApiNode": component("ApiNode", "it", url=url, http_method="GET"),
        "A2AAgent": component("A2AAgent", "it", agent_url=url, connection_config=link),
    }


@pytest.mark.parametrize("name", flows_that_fetch(""))
async def test_a_redirect_reaches_no_server_that_is_not_allowed(tenant, service, settings, name):
    await tenant.connect("inventory", kind="mcp", url=service.url)
    keys = dict.fromkeys(("JIRA_EMAIL", "JIRA_API_TOKEN", "SERVICENOW_AUTH_TOKEN", "PAGERDUTY_ROUTING_KEY"), TOKEN)
    for secret, value in (keys | dict.fromkeys(("JIRA_BASE_URL", "SERVICENOW_INSTANCE_URL"), service.url)).items():
        await tenant.api.ok("POST", "/api/admin/workflow-secrets", {"name": secret, "value": value, "scope": "global"})
    await settings(PAGERDUTY_EVENTS_URL=service.url)
    async with recording() as other, default_model(settings, "Hi") as model:
        await settings(SEALFLOW_ALLOW_HOSTS=f"{service.url},{model.origin}".replace("http://", ""))
        service.answers((307, "", {"Location": other.url}))
        run = await tenant.run(flows_that_fetch(service.url)[name], {} if name == "ApiNode" else {"message": "Hi"})
    assert service.requests, run.error
    assert (run.status, other.requests) == ("failed", [])
    assert re.search(r"outbound guard|allow list|[Rr]edirect|code: 307", run.error), run.error
