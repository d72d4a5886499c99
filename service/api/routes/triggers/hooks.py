"""Inbound webhooks. A delivery is acknowledged once its run is in the journal, and does not wait for Temporal."""

import asyncio
import logging
import re
import time
from contextlib import suppress
from http import HTTPStatus
from string import punctuation
from typing import Any
from urllib.parse import quote

from msgspec import DecodeError
from starlette.responses import Response

from sealflow.activities.masking import Masker, RunSecrets
from sealflow.flows.errors import Conflict, InvalidInput, QueueFull, SealflowError, TooLarge, Unavailable
from sealflow.flows.model import Node
from sealflow.flows.scheduler.codes import WAITS_FOR_A_PERSON
from sealflow.flows.values import as_text, decode, encode
from sealflow.service.api.responses import ANY_MEDIA, Refused, Reply, refuse
from sealflow.service.api.routing import Call, route
from sealflow.service.replies.common import Error
from sealflow.service.replies.triggers import (
    DeliveryAccepted,
    DeliveryFailed,
    DeliveryPublished,
    SlackChallenge,
    WebhookState,
)
from sealflow.service.saved_flows.starting import derived_run_id, origin_of, start_unattended
from sealflow.service.triggers.bodies import read_delivery
from sealflow.service.triggers.envelopes import envelope
from sealflow.service.triggers.senders import BadSignature, check_signature, delivery_id, slack_challenge
from sealflow.service.triggers.webhook_events import publish_delivery
from sealflow.store.runs.records import RunRecord
from sealflow.store.saved_flows.versions import SavedFlow
from sealflow.store.saved_flows.webhooks import RateLimited, Webhook, Webhooks

_log = logging.getLogger(__name__)
_PATH = "/api/v1/hooks/{key}"
_REPLIES = {
    200: "In sync mode: the reply of the flow's `webhook_response`",
    202: "The run or the event is accepted durably",
    401: "The signature is missing or wrong",
    410: "The webhook or its flow is switched off",
    422: "The flow cannot run, or refuses this input",
    429: "Over the rate limit, or the queue of runs is full",
}
Delivered = Reply[DeliveryAccepted | DeliveryPublished | SlackChallenge] | Refused[DeliveryFailed] | Response
_RESPONDER = "webhook_response"
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_RESERVED_HEADERS = re.compile(r"content-(length|encoding|security-policy)|transfer-encoding|connection|set-cookie")
"""Headers that frame the reply, or that would let a flow act on the origin which the dashboard shares."""


@route("GET", _PATH, None, lenient=True)
async def describe_hook(call: Call) -> Reply[WebhookState]:
    """Whether a webhook is there. It starts nothing."""
    webhook, saved_flow = await Webhooks(call.services.database).by_key(call.path("key"))
    return Reply(
        {
            "name": webhook.name,
            "active": bool(webhook.is_active and saved_flow.is_active),
            "method": "POST",
            "responseMode": webhook.response_mode,
            "totalCalls": webhook.total_calls,
            "lastCalledAt": webhook.last_called_at,
        }
    )


@route("POST", _PATH, None, replies=_REPLIES, media=[ANY_MEDIA], lenient=True)
async def deliver(call: Call) -> Delivered:
    """Run a flow with the body as its input, or publish the webhook's event. A repeated delivery id joins the first."""
    try:
        return await _deliver(call)
    except Unavailable as error:
        _log.warning("a webhook's delivery failed: %s", error)
        raise Unavailable("the delivery cannot be taken just now: send it again") from None


async def _deliver(call: Call) -> Delivered:
    services, headers = call.services, call.request.headers
    webhook, saved_flow = await Webhooks(services.database).by_key(call.path("key"))
    if not (webhook.is_active and saved_flow.is_active):
        return refuse({"error": "this webhook or its flow is switched off"}, HTTPStatus.GONE)
    body = await call.raw_body("webhook_bytes")
    secret = await _secret_of(call, webhook) if webhook.signed else None
    try:
        if secret:
            check_signature(secret, headers, body)
    except BadSignature as error:
        return refuse({"error": str(error)}, HTTPStatus.UNAUTHORIZED)
    payload = await read_delivery(body, headers, services.limits)
    if challenge := slack_challenge(headers, payload):
        return Reply({"challenge": challenge})
    delivery = delivery_id(headers, payload)
    sent = envelope(call.request.scope["query_string"], headers.raw, webhook.key, secret)
    try:
        if webhook.event:
            published = await publish_delivery(services.database, webhook, delivery, payload, sent)
            return Reply(published, HTTPStatus.ACCEPTED)
        run = await _accept(call, webhook, saved_flow, delivery, payload, sent)
    except RateLimited as error:
        return refuse(
            {"error": str(error)}, HTTPStatus.TOO_MANY_REQUESTS, {"Retry-After": f"{60 - time.time() % 60:.0f}"}
        )
    except InvalidInput as error:
        errors = [problem.to_json() for problem in error.problems if not problem.warning]
        return refuse({"error": str(error), "errors": errors}, HTTPStatus.UNPROCESSABLE_ENTITY)
    except (QueueFull, TooLarge, Unavailable):
        raise
    except SealflowError as error:
        # The cause may name the flow's nodes, secrets and owner.
        _log.warning("flow %s refused a webhook's delivery: %s", saved_flow.id, error)
        refusal: Error = {"error": "the flow cannot run this delivery: the server's log has the cause"}
        return refuse(refusal, HTTPStatus.CONFLICT if isinstance(error, Conflict) else HTTPStatus.UNPROCESSABLE_ENTITY)
    if webhook.response_mode == "sync":
        # The run has been accepted, so a failure to read its response still ends in an acknowledgement.
        with suppress(TimeoutError, SealflowError):
            async with asyncio.timeout(call.runtime.config.webhook_reply_seconds):
                return await _response_from_flow(call, run) or _acknowledge(saved_flow, run)
    return _acknowledge(saved_flow, run)


async def _secret_of(call: Call, webhook: Webhook) -> str:
    if secret := await call.services.vault.get(webhook.tenant, webhook.vault_name):
        return secret
    raise Unavailable("this webhook's secret is not in the store: set it again")


async def _accept(
    call: Call, webhook: Webhook, saved_flow: SavedFlow, delivery: str | None, payload: Any, sent: dict[str, Any]
) -> RunRecord:
    run_id = delivery and derived_run_id("delivery", webhook.key, delivery)
    # A flood is refused here, without a write. A repeat starts nothing, so it is never over the limit.
    if webhook.calls_this_minute >= webhook.rate_limit_per_minute:
        if run_id and (run := await call.services.runs.find(webhook.tenant, run_id)):
            return run
        webhook.check_rate(webhook.calls_this_minute + 1)
    cause = {"webhookId": webhook.id, "deliveryId": delivery, **sent}
    origin = origin_of(saved_flow, "webhook", run_id, [webhook.count_call()], triggerData=cause)
    return await start_unattended(call.runtime, saved_flow, payload, origin)


def _acknowledge(saved_flow: SavedFlow, run: RunRecord) -> Reply[DeliveryAccepted]:
    accepted: DeliveryAccepted = {
        "accepted": True,
        "executionId": run.id,
        "workflowId": saved_flow.id,
        "workflowName": saved_flow.name,
        "statusUrl": f"/api/workflows/executions/{run.id}",
    }
    return Reply(accepted, HTTPStatus.ACCEPTED, {"X-Execution-Id": run.id})


async def _response_from_flow(call: Call, run: RunRecord) -> Response | None:
    """Return the flow's first `webhook_response`, or None if it completes or waits for a person without one."""
    flow = await call.services.flows.get(run.tenant, run.flow_digest)
    responders = {node.id: node for node in flow.graph.all_nodes() if node.type == _RESPONDER}
    if not responders:
        return None
    subflows: set[str] = set()
    async for _, lines in call.services.journal.follow(run, 0, WAITS_FOR_A_PERSON):
        for event in map(decode, lines):
            if event["type"] == "node_complete" and event["nodeType"] == _RESPONDER:
                if subflows.isdisjoint(part.partition(":")[0] for part in event.get("path", "").split("/")):
                    return _http_response(
                        await _resolved(call, run, responders[event["nodeId"]], event.get("output")), run
                    )
            elif event["type"] == "scope_start" and "flowDigest" in event:
                subflows.add(quote(event["nodeId"], safe=""))
            elif event["type"] in ("execution_error", "execution_cancelled"):
                # The cause is for the flow's owner, and not for whoever sends to it.
                failure: DeliveryFailed = {"error": "the run ended before it made a response", "executionId": run.id}
                return Refused(failure, HTTPStatus.INTERNAL_SERVER_ERROR)
    return None


async def _resolved(call: Call, run: RunRecord, responder: Node, output: Any) -> Any:
    """Resolve the placeholders in a response. A body that only passes on the node's input gets no credentials."""
    secrets = RunSecrets(call.services.vault, run)
    await secrets.load(encode(output))
    is_chosen = bool(responder.settings.get("bodyTemplate"))
    return Masker(secrets).resolved(output, call.services.limits, credentials=is_chosen)


def _http_response(output: Any, run: RunRecord) -> Response | None:
    if not (isinstance(output, dict) and isinstance(status := output.get("statusCode"), int) and 200 <= status < 600):
        return None
    body = output.get("body")
    content = "" if status in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED) else as_text(body)
    headers = {
        name: quote(as_text(value).strip(), safe=punctuation + " ")
        for name, value in output.get("resolvedHeaders", {}).items()
        if _HEADER_NAME.fullmatch(name) and not _RESERVED_HEADERS.fullmatch(name.lower())
    }
    # A page that a flow returns runs no script, and has no access to this origin.
    headers |= {"Content-Security-Policy": "sandbox allow-forms", "X-Execution-Id": run.id}
    return Response(content, status, headers, "application/json" if _is_json(body) else "text/plain")


def _is_json(body: Any) -> bool:
    with suppress(DecodeError):
        return not isinstance(body, str) or isinstance(decode(body), dict | list)
    return False
