"""Which members of a reply are taken for credentials."""

import json
from urllib.parse import urlencode

import pytest

from sealflow.activities.masking.credentials import credentials_in, declared_in, mentions_credential
from sealflow.flows.values import encode

TOKEN = "tok/9f8e7d6c+5b4a39281706=="
CREDENTIALS = """access_token accessToken AccessToken refresh_token id_token client_secret session_token sessionToken
SecretAccessKey x-auth-token X-Subject-Token oauth_token_secret api_key apiKey client_token password token jwt"""
ORDINARY = """next_page_token nextPageToken NextToken continuationToken sync_token token_type total_tokens valid_token
idempotency_token session_id key public_key secret_name token_endpoint password_changed_at"""


def forms_of(name, value):
    member = {name: value}
    text = json.dumps(member, indent=1).replace("/", "\\/")
    return [
        {"data": [member]},
        text,
        json.dumps({"body": text}),
        f"it answered HTTP 400: {text}",
        f"KeyError: {member}",
        urlencode({"scope": "a b", **member, "expires_in": 60}),
        f"https://app.example/back#{urlencode(member)}",
        f"<Credentials><{name}>{value}</{name}></Credentials>",
    ]


def found_in(value):
    return {found for _, found in credentials_in(value)} if mentions_credential(encode(value)) else set()


@pytest.mark.parametrize("name", CREDENTIALS.split())
def test_a_credential_is_known_by_its_name(name):
    for form in forms_of(name, TOKEN):
        assert found_in(form) == {TOKEN}, form


@pytest.mark.parametrize("name", ORDINARY.split())
def test_ordinary_data_is_not(name):
    for form in forms_of(name, TOKEN):
        assert not found_in(form), form


@pytest.mark.parametrize(
    "value",
    [
        {"access_token": None, "id_token": "", "api_key": "string", "refresh_token": "<your token>"},
        {"password": "is too short", "client_secret": "********", "api_token": {"type": "string"}},
        {"token": "USDC", "pair": {"token": "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"}},
        {"pagination": {"token": TOKEN}, "next": f"https://api.example/items?token={TOKEN}"},
        {"items": [], "has_more": True, "token": TOKEN},
        "client = Client(api_key=api_key, access_token=fetch_token(), client_secret=settings.secret)",
    ],
)
def test_a_value_that_is_no_credential_is_left_whatever_its_name(value):
    assert not found_in(value)


def test_a_path_passes_through_lists_and_text():
    reply = {"rows": [{"card": {"number": "4111", "cvv": 7}, "id": 1}, {"card": None}], "form": "a=1&pin=x%2By"}
    for path, values in {
        "rows.*.card.number": ["4111"],
        "rows.card": ["4111", 7],
        "rows.0.id": [1],
        "rows.1.id": [],
        "form.pin": ["x+y"],
        "*.*.id": [1],
        "missing.id": [],
    }.items():
        for value in (reply, json.dumps(reply)):
            assert [found for _, found in declared_in(value, path.split("."))] == values, path
