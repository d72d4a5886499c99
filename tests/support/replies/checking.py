"""Holds recorded replies to the API's own description, strictly: no member may be missing or undeclared."""

import json
import os
from functools import cache

import jsonschema_rs

from sealflow.service.api.application import declared_routes
from sealflow.service.api.openapi import describe, documented_path
from tests.support.replies.recording import FOLDER, record_replies


def start_checking(folder):
    """Gives a function that says what is wrong with the replies since it was last called."""

    def check():
        found = set()
        for file in folder.glob("*.reply"):
            heading, _, body = file.read_bytes().partition(b"\n")
            file.unlink()
            found.update(misfits(**json.loads(heading), body=body))
        return sorted(found)

    os.environ[FOLDER] = str(folder)
    record_replies()
    return check


def misfits(method, path, status, media, body):
    responses = _description()["paths"][documented_path(path)][method.lower()]["responses"]
    where = f"{method} {path} replied {status}"
    if media == "*/*":  # Its status is the flow's to choose, too.
        status = 200
    if status < 300 and str(status) not in responses:
        yield f"{where}, which it does not declare"
    elif media == "application/json" and body:
        for error in _validator(method, path, str(status) if status < 300 else "default").iter_errors(json.loads(body)):
            yield f"{where}, and at /{'/'.join(map(str, error.instance_path))}: {error.message[-2000:]}"
    elif status < 300 and media and not {media, "*/*"} & responses[str(status)].get("content", {}).keys():
        yield f"{where} as {media}, which it does not declare"


@cache
def _description():
    """As it is published, an object may gain members. Here it may not."""

    def closed(members):
        is_open = members.get("type") == "object" and "properties" in members
        return {"additionalProperties": False} | members if is_open else members

    return json.loads(json.dumps(describe(declared_routes())), object_hook=closed)


@cache
def _validator(method, path, status):
    response = _description()["paths"][documented_path(path)][method.lower()]["responses"][status]
    schema = response["content"].get("application/json", {"schema": {"not": {}}})["schema"]
    return jsonschema_rs.Draft202012Validator(schema | {"components": _description()["components"]})
