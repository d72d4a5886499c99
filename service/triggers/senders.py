"""How the senders of webhooks sign a delivery, and how they name it."""

import hmac
import time
from collections.abc import Mapping
from typing import Any

from sealflow.flows.errors import SealflowError
from sealflow.flows.templates.rendering import dig

_TOLERANCE_SECONDS = 300
_SLACK, _STRIPE, _PAGERDUTY = "x-slack-signature", "stripe-signature", "x-pagerduty-signature"
_VERSIONS = {
    "x-webhook-signature": "sha256",
    "x-hub-signature-256": "sha256",
    _SLACK: "v0",
    _STRIPE: "v1",
    _PAGERDUTY: "v1",
}
"""Each header holds `name=value` entries, separated by commas. Those with this name are HMAC-SHA256 in hex."""
_ID_HEADERS = ("idempotency-key", "x-github-delivery", "x-shopify-webhook-id", "x-delivery-id", "webhook-id", "svix-id")
_ID_IN_BODY = {_SLACK: ["event_id"], _STRIPE: ["id"], _PAGERDUTY: ["event", "id"]}


class BadSignature(SealflowError):
    """The delivery does not show that its sender knows the secret."""


def check_signature(secret: str, headers: Mapping[str, str], body: bytes) -> None:
    header = next((name for name in _VERSIONS if name in headers), None)
    if header is None:
        raise BadSignature("this webhook needs a signature: send X-Webhook-Signature: sha256=<hex HMAC of the body>")
    entries = [entry.strip().partition("=")[::2] for entry in headers[header].split(",")]
    signed_at, prefix = None, ""
    if header == _SLACK:
        signed_at = headers.get("x-slack-request-timestamp", "")
        prefix = f"v0:{signed_at}:"
    elif header == _STRIPE:
        signed_at = dict(entries).get("t", "")
        prefix = f"{signed_at}."
    expected = hmac.new(secret.encode(), prefix.encode() + body, "sha256").hexdigest().encode()
    offered = [value.lower().encode() for name, value in entries if name == _VERSIONS[header]]
    if not any(hmac.compare_digest(expected, signature) for signature in offered):
        raise BadSignature(f"the signature in {header} does not match: sign the body's exact bytes with the secret")
    if signed_at is not None and not _is_recent(signed_at):
        raise BadSignature("the signature's time is over five minutes from ours: sign it anew, and check the clock")


def _is_recent(epoch: str) -> bool:
    return epoch.isdecimal() and abs(float(epoch) - time.time()) <= _TOLERANCE_SECONDS


def delivery_id(headers: Mapping[str, str], payload: Any) -> str | None:
    """Return the sender's id for a delivery, which stays the same when the sender retries."""
    in_body = [dig(payload, path) for header, path in _ID_IN_BODY.items() if header in headers]
    candidates = (*in_body, *(headers.get(name) for name in _ID_HEADERS))
    return next((candidate for candidate in candidates if isinstance(candidate, str) and candidate), None)


def slack_challenge(headers: Mapping[str, str], payload: Any) -> str | None:
    """Return the challenge that Slack wants echoed before it will deliver to an address."""
    challenge = dig(payload, ["challenge"]) if dig(payload, ["type"]) == "url_verification" else None
    return challenge if _SLACK in headers and isinstance(challenge, str) else None
