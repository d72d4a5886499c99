"""A field that would be dropped unnoticed is refused, where its absence would do harm."""

import pytest

from tests.support.flows import chain
from tests.support.people import new_tenant
from tests.support.triggers import triggered


@pytest.mark.parametrize(
    ("method", "path", "body", "wrong"),
    [
        ("POST", "/api/workflows/{}/webhooks", {}, "signing_secret"),
        ("PUT", "/api/admin/request-webhook", {"url": "https://example.com"}, "signingSecret"),
        ("POST", "/api/workflows/{}/chat", {"message": "Hi"}, "conversationId"),
        ("POST", "/api/workflows/{}/conversations/c/clear", {}, "variable"),
        ("POST", "/api/events", {"name": "paid"}, "payload"),
        ("POST", "/api/workflows/{}/schedules", {"cron_expression": "@daily"}, "timeZone"),
    ],
)
async def test_an_unknown_field_is_refused_by_name(api, method, path, body, wrong):
    api = new_tenant(api)
    refused = await api.send(method, path.format(await api.save(chain())), body | {wrong: "some text"})
    assert refused.status == 400 and wrong in refused.json["error"]


async def test_a_trigger_with_a_misspelt_filter_is_not_saved_to_fire_for_everything(api):
    definition = triggered("event", event="order.paid", filters={"tier": "gold"})
    refused = await new_tenant(api).send("POST", "/api/workflows", {"name": "gold", "definition": definition})
    assert refused.status == 400 and "did you mean 'filter'?" in refused.json["error"]
