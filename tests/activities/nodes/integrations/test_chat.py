import asyncio

import pytest

from tests.support.nodes import error_of, output_of

HOOK = "/services/T0/B0/the-secret-part"


async def test_slack_gets_filled_in_text_as_text(tenant, service):
    service.answers("ok")
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": "{{text}}"}, "image_url": "{{link}}"}]
    given = {"text": "<!channel> & <http://a|b> @here", "link": "http://a/?b&c"}
    data = {"webhookUrl": service.url + HOOK, "message": "<@U1> *said* {{text}}", "channel": "#ops", "blocks": blocks}
    assert await tenant.output_of("slack_message", given, **data) == {"status": 200, "sent": True, "channel": "#ops"}
    (sent,) = service.requests
    escaped = "&lt;!channel&gt; &amp; &lt;http://a|b&gt; @\u200bhere"
    assert (sent.path, sent.json["text"]) == (HOOK, f"<@U1> *said* {escaped}")
    assert (sent.json["blocks"][0]["text"]["text"], sent.json["blocks"][0]["image_url"]) == (escaped, given["link"])


async def test_slacks_refusal_is_given_in_its_own_words(tenant, service):
    service.answers((404, "no_service"))
    run = await tenant.run_node("slack_message", webhookUrl=service.url + HOOK, message="hi")
    assert "no_service" in run.error
    assert HOOK not in run.error
    assert run.of("node_error")[0]["failedAssertion"] == "sent_ok"


async def test_the_servers_webhook_serves_only_the_default_tenant(run_flow, tenant, service, settings):
    await settings(SLACK_WEBHOOK_URL=service.url + HOOK)
    service.answers("ok")
    assert "SLACK_WEBHOOK_URL is not set" in await tenant.error_of("slack_message", message="hi")
    assert (await output_of(run_flow, "slack_message", {}, message="hi"))["sent"]
    await tenant.api.ok(
        "POST", "/api/admin/workflow-secrets", {"name": "SLACK_WEBHOOK_URL", "value": f"{service.url}/own"}
    )
    await tenant.output_of("slack_message", message="hi")
    assert [request.path for request in service.requests] == [HOOK, "/own"]


@pytest.mark.parametrize("kind", ["slack_message", "teams_message", "discord_message"])
async def test_a_message_is_sent_again_when_throttled_and_never_when_its_outcome_is_unknown(tenant, service, kind):
    data = {"webhookUrl": service.url, "content" if kind == "discord_message" else "message": "hi"}
    service.answers((429, "", {"Retry-After": "0"}), "ok", (504, ""))
    assert (await tenant.output_of(kind, **data))["sent"]
    assert "outcome unknown" in await tenant.error_of(kind, **data, retryPolicy={"maxRetries": 2, "delayMs": 1})
    assert len(service.requests) == 3


async def test_a_message_that_times_out_is_not_repeated(run_flow, service):
    service.answer = lambda received: asyncio.Event().wait()
    data = {"webhookUrl": service.url, "message": "hi", "timeoutMs": 300, "retryPolicy": {"maxRetries": 2}}
    assert "outcome unknown" in await error_of(run_flow, "slack_message", {}, **data)


async def test_teams_gets_an_adaptive_card(tenant, service):
    service.answers((202, ""))
    data = {"webhookUrl": f"{service.url}/run?sig=a-b_c", "cardTitle": "Order", "cardBody": "**By** {{text}}"}
    assert await tenant.output_of("teams_message", {"text": "[x](y) <at>a_b</at>"}, **data) == {
        "status": 202,
        "sent": True,
    }
    (sent,) = service.requests
    (attachment,) = sent.json["attachments"]
    assert (sent.query["sig"], sent.json["type"]) == ("a-b_c", "message")
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    texts = [block["text"] for block in attachment["content"]["body"]]
    assert texts == ["Order", r"**By** \[x\](y) &lt;at>a_b&lt;/at>"]


async def test_a_workflows_webhook_gets_even_a_plain_message_as_a_card(tenant, service):
    service.answers((202, ""))
    url = f"{service.url}/workflows/1/triggers/manual/paths/invoke?sig=a"
    await tenant.output_of("teams_message", webhookUrl=url, message="hi")
    assert [block["text"] for block in service.requests[0].json["attachments"][0]["content"]["body"]] == ["hi"]


async def test_a_failure_that_teams_reports_under_200_is_a_failure(tenant, service):
    service.answers("Microsoft Teams endpoint returned HTTP error 429", "1", "Teams endpoint returned HTTP error 413")
    assert (await tenant.output_of("teams_message", webhookUrl=service.url, message="hi"))["sent"]
    assert "HTTP 413" in await tenant.error_of("teams_message", webhookUrl=service.url, message="hi")
    assert [request.json for request in service.requests] == [{"text": "hi"}] * 3


async def test_discord_notifies_only_whom_the_author_named(tenant, service):
    data = {
        "webhookUrl": f"{service.url}/1/t?thread_id=5",
        "content": "<@&7> {{text}}",
        "embeds": [{"title": "{{text}}"}],
    }
    await tenant.output_of("discord_message", {"text": "# @everyone <@8> **x** https://a.example/~b_"}, **data)
    (sent,) = service.requests
    text = "\\# @\u200beveryone \\<@8> \\*\\*x\\*\\* https://a.example/~b_"
    assert dict(sent.query) == {"thread_id": "5", "wait": "true"}
    assert sent.json == {
        "content": f"<@&7> {text}",
        "username": "OpenAgentic",
        "embeds": [{"title": text}],
        "allowed_mentions": {"parse": [], "users": [], "roles": ["7"]},
    }


@pytest.mark.parametrize(
    ("kind", "setting", "size", "limit"),
    [
        ("slack_message", "message", 40_001, "40000"),
        ("discord_message", "content", 2001, "2000"),
        ("teams_message", "message", 30_000, "28,672"),
    ],
)
async def test_a_message_past_the_services_limit_is_refused_and_not_cut(tenant, service, kind, setting, size, limit):
    assert limit in await tenant.error_of(kind, {"text": "x" * size}, webhookUrl=service.url, **{setting: "{{text}}"})
    assert not service.requests
