"""Flows that sign in to a service, which issues a token and echoes what it is sent."""

import base64
import json
import secrets
from urllib.parse import quote

from tests.support.flows import node


def issuing(service):
    """Sets a recording service up. Returns its token, which every encoding changes, and a part that none does."""
    part = secrets.token_hex(8)
    token = f'{part}/x+y="z"'

    def answer(received):
        if received.path == "/login":
            return {"access_token": token, "expires_in": 3600}
        said = [token, quote(token), json.dumps({"seen": token}), base64.b64encode(f"u:{token}".encode()).decode()]
        return int(received.query.get("status", 200)), {"echo": said}

    service.answer = answer
    return token, part.encode()


def login(service, **data):
    return node("login", "http_request", url=f"{service.url}/login", method="POST", **data)


def use(service, node_id="use", token="{{steps.login.data.access_token}}", path="/use", **data):
    return node(node_id, "http_request", url=service.url + path, headers={"X-Token": token}, **data)


def tokens_sent(service):
    return [request.headers["X-Token"] for request in service.requests if "X-Token" in request.headers]


def assert_hidden(part, data):
    assert part not in data and base64.b64encode(b"u:" + part)[4:-4] not in data
