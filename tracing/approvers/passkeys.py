"""Checks a WebAuthn assertion whose challenge is the SHA-256 of a statement (https://www.w3.org/TR/webauthn-3/)."""

import json
from base64 import b64decode, urlsafe_b64encode
from collections.abc import Mapping
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_der_public_key

from sealflow.tracing.approvers.algorithms import USER_PRESENT, USER_VERIFIED, BadSignature, Key, verify


def load(data: bytes) -> tuple[Key, bytes]:
    """Return a key, and its one spelling."""
    key = load_der_public_key(data)
    if not isinstance(key, Key) or (isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name != "secp256r1"):
        raise ValueError
    return key, key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def check(key: Key, statement: bytes, signature: Mapping[str, Any]) -> None:
    authenticator, client_json, value = (
        b64decode(signature[name], validate=True) for name in ("authenticatorData", "clientData", "value")
    )
    verify(key, value, authenticator + sha256(client_json).digest())
    client, challenge = json.loads(client_json), urlsafe_b64encode(sha256(statement).digest()).decode().rstrip("=")
    if (client["type"], client["challenge"]) != ("webauthn.get", challenge):
        raise BadSignature("it was made for something else")
    # A browser also lets subdomains use a site's passkeys, and pages that frame the site.
    if client.get("crossOrigin") or sha256(urlsplit(client["origin"]).hostname.encode()).digest() != authenticator[:32]:
        raise BadSignature("it was made on another site than the passkey's own")
    if ~authenticator[32] & (USER_PRESENT | USER_VERIFIED):
        raise BadSignature("the passkey was not unlocked by its owner")
