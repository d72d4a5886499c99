"""Public keys as text: hex, PEM, or the JSON that a server publishes."""

import json
import re

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from sealflow.tracing.keys import PublicKey

_PEM = re.compile(r"-----BEGIN PUBLIC KEY-----[^-]*-----END PUBLIC KEY-----")
_HEX = re.compile(r"[0-9a-fA-F]{64}")


def as_pem(key: PublicKey) -> str:
    loaded = Ed25519PublicKey.from_public_bytes(key.raw)
    return loaded.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def read_public_keys(text: str) -> list[PublicKey]:
    """Parse one or more public keys. Raises ValueError."""
    try:
        if text.lstrip().startswith("{"):
            words = [key["publicKey"] for key in json.loads(text)["keys"]]
        elif blocks := _PEM.findall(text):
            return [_from_pem(block) for block in blocks]
        else:
            words = text.split()
        if words and all(_HEX.fullmatch(word) for word in words):
            return [PublicKey(bytes.fromhex(word)) for word in words]
    except (ValueError, KeyError, TypeError, RecursionError, UnsupportedAlgorithm):
        pass
    raise ValueError("expected Ed25519 public keys: 64 hex digits each, PEM, or a server's published JSON")


def _from_pem(block: str) -> PublicKey:
    key = load_pem_public_key(block.encode())
    if not isinstance(key, Ed25519PublicKey):
        raise ValueError
    return PublicKey(key.public_bytes_raw())
