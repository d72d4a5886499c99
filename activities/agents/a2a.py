"""A remote agent, over the JSON-RPC binding of the A2A protocol, in version 0.3 or 1.0.

A message is sent once, as a unit. While the agent works on it, the node waits on timers and holds no worker.
"""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.net.certificates import Certificates
from sealflow.activities.net.retrying import send_retrying
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.files import file_for
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Seconds
from sealflow.flows.request_retries import RetryPolicy
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.templates.rendering import dig
from sealflow.flows.values import as_text

if TYPE_CHECKING:
    from sealflow.activities.net.http import Reply

_METHODS = {"0.3": {"send": "message/send", "get": "tasks/get"}, "1.0": {"send": "SendMessage", "get": "GetTask"}}
_OTHER_VERSION = (-32601, -32009)
"""The codes for a method, and for a version, that the server does not have."""
_BUSY = ("submitted", "working")


class Remote(Settings):
    url: str
    headers: dict[str, str] = {}
    verify: bool = True
    certificates: Certificates | None = None
    request_seconds: Seconds = Field(600, gt=0)
    seconds: Seconds = Field(60, gt=0)
    """How long a task is polled for."""
    poll_seconds: Seconds = Field(2, gt=0)
    retries: int = Field(5, ge=0)
    """How many polls in a row may fail."""
    retry: RetryPolicy | None = None
    """The retry policy of each request."""


async def ask_remote(
    context: NodeContext, key: str, remote: Remote, text: str, ask_user: Callable[[str, str], Awaitable[str]] | None
) -> str:
    """Ask a remote agent, and return its answer. Without `ask_user`, a question from the agent is its answer."""
    task: dict[str, Any] = {}
    for number in count(1):
        unit = f"{key}/{number}"
        task = await context.call(unit, partial(_send, context, remote, text, task), name="a2a")
        task = await _await_task(context, unit, remote, task)
        if task["state"] != "input_required" or not ask_user:
            break
        text = await ask_user(f"{unit} question", task["text"])
    if task["state"] not in ("completed", "input_required"):
        raise NodeError(f"the remote agent's task ended as {task['state']}: {task['text']}".removesuffix(": "))
    return as_text(task["text"])


async def _await_task(context: NodeContext, key: str, remote: Remote, task: dict[str, Any]) -> dict[str, Any]:
    async def poll() -> dict[str, Any]:
        try:
            return await _ask(context, remote, task["version"], "get", {"id": task["id"]})
        except NodeError as error:
            if error.permanent or task.get("misses", 0) >= remote.retries:
                raise
            return task | {"misses": task.get("misses", 0) + 1}

    for number in range(math.ceil(remote.seconds / remote.poll_seconds)):
        if task["state"] not in _BUSY:
            break
        await context.sleep(f"{key} pause {number}", remote.poll_seconds)
        task = await context.call(f"{key} poll {number}", poll, name="a2a")
    if task["state"] in _BUSY:
        raise NodeError(f"the remote agent had not finished after {remote.seconds:g} s", reason=Reason.TIMEOUT)
    return task


async def _send(context: NodeContext, remote: Remote, text: str, task: dict[str, Any]) -> dict[str, Any]:
    """Send one message. Its id is the same on every attempt, so that a server can recognise a repeat."""

    message = {"messageId": context.idempotency_key}
    if task:
        message |= {"taskId": task["id"], "contextId": task["contextId"]}
    if task.get("version") != "1.0":
        older = message | {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}]}
        try:
            return await _ask(context, remote, "0.3", "send", {"message": older})
        except NodeError as error:
            if error.details.get("code") not in _OTHER_VERSION:
                raise
    newer = message | {"role": "ROLE_USER", "parts": [{"text": text}]}
    return await _ask(context, remote, "1.0", "send", {"message": newer})


async def _ask(
    context: NodeContext, remote: Remote, version: str, method: str, params: dict[str, Any]
) -> dict[str, Any]:
    result = await _call(context, remote, version, method, params)
    try:
        return await _read(context, result, version)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise NodeError("the remote agent's reply is not one of the A2A protocol", permanent=True) from None


async def _call(context: NodeContext, remote: Remote, version: str, method: str, params: dict[str, Any]) -> Any:
    from sealflow.activities.net.http import Request

    body = {"jsonrpc": "2.0", "id": context.idempotency_key, "method": _METHODS[version][method], "params": params}
    headers = {**remote.headers, "A2A-Version": version, "Idempotency-Key": f"{context.idempotency_key}-{version}"}

    async def build() -> Request:
        tls = await remote.certificates.load(context) if remote.certificates else remote.verify
        seconds = (remote.retry and remote.retry.request_timeout) or remote.request_seconds
        return Request("POST", remote.url, headers, json=body, seconds=seconds, tls=tls)

    return dig((await send_retrying(context, build, remote.retry, _raise_for_error, f" of {version}")).data, ["result"])


def _raise_for_error(reply: "Reply") -> None:
    if isinstance(error := dig(reply.data, ["error"]), dict) and "code" in error:
        raise NodeError(f"the remote agent refused the request: {error.get('message')}", code=error["code"])
    reply.raise_for_status()


async def _read(context: NodeContext, result: Any, version: str) -> dict[str, Any]:
    """What we keep of a task, or of a message that stands for a finished one."""
    found = result.get("task") or result.get("message") or result
    if "status" not in found:
        return {"state": "completed", "text": await _text(context, [found])}
    state = found["status"]["state"].lower().removeprefix("task_state_").replace("-", "_")
    spoken = [found["status"].get("message"), *reversed(found.get("history") or [])]
    last = [message for message in spoken if message and "agent" in message["role"].lower()][:1]
    text = await _text(context, (state == "completed" and found.get("artifacts")) or last)
    return {"version": version, "id": found["id"], "contextId": found.get("contextId"), "state": state, "text": text}


async def _text(context: NodeContext, holders: list[dict[str, Any]]) -> str:
    lines = []
    for holder in holders:
        parts = holder["parts"]
        if spoken := [as_text(part.get("text", part.get("data"))) for part in parts if part.keys() & {"text", "data"}]:
            lines.append("".join(spoken))
        lines += [
            await _file(context, part.get("file", part)) for part in parts if part.keys() & {"file", "url", "raw"}
        ]
    return "\n".join(lines)


async def _file(context: NodeContext, file: dict[str, Any]) -> str:
    """A file's URL, or else the reference to a stored copy. Versions 0.3 and 1.0 name each member differently."""
    if url := file.get("uri") or file.get("url"):
        return as_text(url)
    written = {
        "name": file.get("name") or file.get("filename") or "file",
        "mimeType": file.get("mimeType") or file.get("mediaType"),
        "base64": file["bytes"] if "bytes" in file else file["raw"],
    }
    return as_text((await file_for(context, written)).reference)
