"""What passkeys and SSH keys have in common."""

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

Key = ed25519.Ed25519PublicKey | ec.EllipticCurvePublicKey | rsa.RSAPublicKey
USER_PRESENT, USER_VERIFIED = 0x01, 0x04
"""The flags by which an authenticator says that it was touched, and that it was unlocked."""
_CURVE_HASHES = {256: hashes.SHA256(), 384: hashes.SHA384(), 521: hashes.SHA512()}


class BadSignature(Exception):
    """The message says what is wrong with the signature."""


def verify(key: Key, signature: bytes, data: bytes, rsa_hash: hashes.HashAlgorithm | None = None) -> None:
    """Raises InvalidSignature."""
    if isinstance(key, rsa.RSAPublicKey):
        key.verify(signature, data, padding.PKCS1v15(), rsa_hash or hashes.SHA256())
    elif isinstance(key, ec.EllipticCurvePublicKey):
        key.verify(signature, data, ec.ECDSA(_CURVE_HASHES[key.curve.key_size]))
    else:
        key.verify(signature, data)
