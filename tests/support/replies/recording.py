"""Writes each reply of sealflow's routes to a file, whichever client asked, for the tests' own process to check."""

import json
import os
import uuid
from contextlib import suppress
from pathlib import Path

from starlette.applications import Starlette

FOLDER = "TEST_REPLIES_FOLDER"
_serve = Starlette.__call__


def record_replies():
    if FOLDER in os.environ:
        Starlette.__call__ = _serve_and_record


async def _serve_and_record(app, scope, receive, send):
    heading, pieces = {}, []

    async def record_and_send(message):
        route = getattr(scope.get("endpoint"), "route", None)
        is_ours = route and route.handler.__module__.startswith("sealflow.") and scope["method"] == route.method
        if is_ours and message["type"] == "http.response.start":
            headers = {name.decode().lower(): value.decode("latin-1") for name, value in message["headers"]}
            # A file, or a flow's own reply to a webhook, may be JSON too. Both are sent in a sandbox.
            is_foreign = headers.get("content-security-policy", "").startswith("sandbox")
            media = "*/*" if is_foreign else headers.get("content-type", "").partition(";")[0]
            heading.update(method=route.method, path=route.path, status=message["status"], media=media)
        elif heading:
            is_json = heading["media"] == "application/json"
            pieces.append(message.get("body", b"") if is_json else b"")
            if not (is_json and message.get("more_body")):
                _write(json.dumps(heading).encode() + b"\n" + b"".join(pieces))
                heading.clear()
        await send(message)

    await _serve(app, scope, receive, record_and_send)


def _write(record):
    """Before the reply is sent, so the test that gets it finds it. Some tests leave a server no room to write."""
    draft = Path(os.environ[FOLDER], uuid.uuid4().hex)
    with suppress(OSError):
        draft.write_bytes(record)
        draft.rename(draft.with_suffix(".reply"))
