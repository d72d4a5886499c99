"""A field that would be dropped unnoticed is refused, where its absence would do harm."""

import pytest

from tests.support.flows import chain
from tests.support.people import new_tenant


@pytest.mark.parametrize(
    ("method", "path", "body", "wrong"),
    [
        ("POST", "/api/workflows/{}/webhooks", {}, "signing_secret"),
        ("PUT", "/api/admin/request-webhook", {"url": "https://example.com"}, "signingSecret"),
        ("POST", "/api/workflows/{}/chat", {"message": "Hi"}, "conversationId"),
        ("POST", "/api/workflows/{}/conversations/c/clear", {}, "variable"),
        ("POST", "/api/events", {"name": "paid"}, "payload"),
    ],
)
async def test_an_unknown_field_is_refused_by_name(api, method, path, body, wrong):
    api = new_tenant(api)
    refused = await api.send(method, path.format(await api.save(chain())), body | {wrong: "some text"})
    assert refused.status == 400 and wrong in refused.json["error"]
