"""Public keys as text: hex, PEM, or the JSON that a server publishes."""

import json
import re

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import SECP256R1, EllipticCurvePublicKey
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from sealflow.tracing.keys import PublicKey

_PEM = re.compile(r"-----BEGIN PUBLIC KEY-----[^-]*-----END PUBLIC KEY-----")
_HEX = re.compile(r"[0-9a-fA-F]{64}|04[0-9a-fA-F]{128}")


def as_pem(key: PublicKey) -> str:
    return key.loaded().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def read_public_keys(text: str) -> list[PublicKey]:
    """Parse one or more public keys. Raises ValueError."""
    try:
        if text.lstrip().startswith("{"):
            words = [key["publicKey"] for key in json.loads(text)["keys"]]
        elif blocks := _PEM.findall(text):
            return [public_key_of(load_pem_public_key(block.encode())) for block in blocks]
        else:
            words = text.split()
        if words and all(_HEX.fullmatch(word) for word in words):
            return [public_key_of(PublicKey(bytes.fromhex(word)).loaded()) for word in words]
    except (ValueError, KeyError, TypeError, RecursionError, UnsupportedAlgorithm):
        pass
    raise ValueError("expected Ed25519 or P-256 public keys: in hex (64 or 130 digits), PEM, or a server's JSON")


def public_key_of(key: PublicKeyTypes) -> PublicKey:
    """Raises ValueError."""
    if isinstance(key, Ed25519PublicKey):
        return PublicKey(key.public_bytes_raw())
    if isinstance(key, EllipticCurvePublicKey) and isinstance(key.curve, SECP256R1):
        return PublicKey(key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint))
    raise ValueError("it is neither an Ed25519 nor a P-256 key")
