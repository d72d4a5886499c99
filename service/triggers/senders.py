"""How the senders of webhooks sign a delivery, and how they name it."""

import hmac
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from sealflow.flows.errors import SealflowError
from sealflow.flows.templates.rendering import dig

_TOLERANCE_SECONDS = 300
_SLACK, _STRIPE, _PAGERDUTY = "x-slack-signature", "stripe-signature", "x-pagerduty-signature"
_ID_HEADERS = (
    "idempotency-key",
    "x-github-delivery",
    "x-shopify-webhook-id",
    "x-delivery-id",
    "webhook-id",
    "svix-id",
    "x-amz-sns-message-id",
)
_SIGNED_ID_HEADERS = {"webhook-signature": "webhook-id", "svix-signature": "svix-id"}
_ID_IN_BODY = {_SLACK: ["event_id"], _STRIPE: ["id"], _PAGERDUTY: ["event", "id"]}
Headers = Mapping[str, str]


class BadSignature(SealflowError):
    """The delivery does not show that its sender knows the secret."""


class _Claim(NamedTuple):
    """What a delivery's headers say of its HMAC-SHA256."""

    signatures: list[str]
    spell: Callable[[bytes], str]
    prefix: str = ""
    """The text that is signed before the body."""
    signed_at: str | None = None


def _entries(name: str, header: str) -> list[str]:
    """The values of one name among `name=value` entries, which commas separate."""
    entries = (entry.strip().partition("=") for entry in header.split(","))
    return [value.lower() for key, _, value in entries if key == name]


def _base64(digest: bytes) -> str:
    return b64encode(digest).decode()


def _body_in_hex(version: str, header: str, headers: Headers) -> _Claim:
    return _Claim(_entries(version, header), bytes.hex)


def _slack(header: str, headers: Headers) -> _Claim:
    signed_at = headers.get("x-slack-request-timestamp", "")
    return _Claim(_entries("v0", header), bytes.hex, f"v0:{signed_at}:", signed_at)


def _stripe(header: str, headers: Headers) -> _Claim:
    signed_at = next(iter(_entries("t", header)), "")
    return _Claim(_entries("v1", header), bytes.hex, f"{signed_at}.", signed_at)


def _standard(family: str, header: str, headers: Headers) -> _Claim:
    signed_at = headers.get(f"{family}-timestamp", "")
    signatures = [entry.removeprefix("v1,").rstrip(",") for entry in header.split() if entry.startswith("v1,")]
    return _Claim(signatures, _base64, f"{headers.get(f'{family}-id', '')}.{signed_at}.", signed_at)


_SCHEMES: dict[str, Callable[[str, Headers], _Claim]] = {
    "webhook-signature": partial(_standard, "webhook"),
    "svix-signature": partial(_standard, "svix"),
    "x-webhook-signature": partial(_body_in_hex, "sha256"),
    "x-hub-signature-256": partial(_body_in_hex, "sha256"),
    _SLACK: _slack,
    _STRIPE: _stripe,
    _PAGERDUTY: partial(_body_in_hex, "v1"),
    "x-shopify-hmac-sha256": lambda header, _: _Claim([header.strip()], _base64),
}


def _keys(secret: str, header: str) -> list[bytes]:
    """Standard Webhooks signs with the bytes that a secret spells in base64. Some who use it sign with the text."""
    keys = [secret.encode()]
    if header in _SIGNED_ID_HEADERS:
        with suppress(ValueError):
            spelt = secret.removeprefix("v1,").removeprefix("whsec_").rstrip("=")
            keys.append(b64decode(spelt + "=" * (-len(spelt) % 4), validate=True))
    return list(filter(None, keys))


def check_signature(secret: str, headers: Headers, body: bytes) -> None:
    """Accept a delivery if any of its signatures holds, as a sender may sign in an old way and a new one."""
    refusal = "this webhook needs a signature: send X-Webhook-Signature: sha256=<hex HMAC of the body>"
    for header in (name for name in _SCHEMES if name in headers):
        claim = _SCHEMES[header](headers[header], headers)
        expected = (
            claim.spell(hmac.digest(key, claim.prefix.encode() + body, "sha256")) for key in _keys(secret, header)
        )
        if not any(hmac.compare_digest(one.encode(), given.encode()) for one in expected for given in claim.signatures):
            refusal = f"the signature in {header} does not match: sign the body's exact bytes with the secret"
        elif claim.signed_at is not None and not _is_recent(claim.signed_at):
            refusal = "the signature's time is over five minutes from ours: sign it anew, and check the clock"
        else:
            return
    raise BadSignature(refusal)


def _is_recent(epoch: str) -> bool:
    return epoch.isdecimal() and abs(float(epoch) - time.time()) <= _TOLERANCE_SECONDS


def delivery_id(headers: Headers, payload: Any) -> str | None:
    """Return the sender's id for a delivery, which stays the same when the sender retries. A signed one comes first."""
    signed = [headers.get(name) for header, name in _SIGNED_ID_HEADERS.items() if header in headers]
    signed += [dig(payload, path) for header, path in _ID_IN_BODY.items() if header in headers]
    candidates = (*signed, *(headers.get(name) for name in _ID_HEADERS))
    return next((candidate for candidate in candidates if isinstance(candidate, str) and candidate), None)


def slack_challenge(headers: Headers, payload: Any) -> str | None:
    """Return the challenge that Slack wants echoed before it will deliver to an address."""
    challenge = dig(payload, ["challenge"]) if dig(payload, ["type"]) == "url_verification" else None
    return challenge if _SLACK in headers and isinstance(challenge, str) else None
