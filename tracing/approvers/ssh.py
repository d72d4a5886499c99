"""Checks what `ssh-keygen -Y sign` writes. OpenSSH's PROTOCOL.sshsig and PROTOCOL.u2f give the format."""

import hashlib
import re
from base64 import b64decode, b64encode
from typing import cast

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_ssh_public_key

from sealflow.tracing.approvers.algorithms import USER_PRESENT, BadSignature, Key, verify

NAMESPACE = "sealflow-decision"
KINDS = (
    "ssh-ed25519",
    "ssh-rsa",
    *(f"ecdsa-sha2-nistp{bits}" for bits in (256, 384, 521)),
    "sk-ssh-ed25519@openssh.com",
    "sk-ecdsa-sha2-nistp256@openssh.com",
)
_MAGIC, _VERSION = b"SSHSIG", b"\0\0\0\1"
_ARMOUR = re.compile(r"\s*-----BEGIN SSH SIGNATURE-----([^-]+)-----END SSH SIGNATURE-----\s*")
_HASHES = {b"sha256": hashlib.sha256, b"sha512": hashlib.sha512}
_RSA_HASHES = {b"rsa-sha2-256": hashes.SHA256(), b"rsa-sha2-512": hashes.SHA512()}


def _strings(data: bytes, count: int) -> list[bytes]:
    """Read strings that each follow their length. The last item is the rest of the data."""
    found = []
    for _ in range(count):
        if (end := 4 + int.from_bytes(data[:4])) > len(data):
            raise ValueError
        found.append(data[4:end])
        data = data[end:]
    return [*found, data]


def _joined(*strings: bytes) -> bytes:
    return b"".join(len(one).to_bytes(4) + one for one in strings)


def _on_a_device(kind: str) -> bool:
    return kind.startswith("sk-")


def load(kind: str, data: bytes) -> tuple[Key, bytes]:
    """Return a key, and its one spelling."""
    key = cast(Key, load_ssh_public_key(f"{kind} ".encode() + b64encode(data)))
    if _on_a_device(kind):
        return key, data
    return key, b64decode(key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).split()[1])


def _parts(armoured: str) -> list[bytes]:
    found = _ARMOUR.fullmatch(armoured)
    data = b64decode("".join(found[1].split()), validate=True) if found else b""
    *parts, rest = _strings(data[len(_MAGIC + _VERSION) :], 5)
    if rest or not data.startswith(_MAGIC + _VERSION):
        raise ValueError
    return parts


def signer_of(armoured: str) -> str:
    """The public key that a signature names, as text."""
    data = _parts(armoured)[0]
    return f"{_strings(data, 1)[0].decode()} {b64encode(data).decode()}"


def check(kind: str, data: bytes, key: Key, statement: bytes, armoured: str) -> None:
    signer, namespace, _, hash_name, signature = _parts(armoured)
    if signer != data:
        raise BadSignature("it was made by another key")
    if namespace != NAMESPACE.encode():
        raise BadSignature(f"it was not made with `-n {NAMESPACE}`")
    signed = _MAGIC + _joined(namespace, b"", hash_name, _HASHES[hash_name](statement).digest())
    algorithm, value, device = _strings(signature, 2)
    if algorithm not in (_RSA_HASHES if kind == "ssh-rsa" else (kind.encode(),)):
        raise BadSignature("its algorithm is weak, or not that of its key")
    if len(device) != (5 if _on_a_device(kind) else 0):  # A byte of flags, and a counter.
        raise ValueError
    if "ecdsa" in kind:
        value = encode_dss_signature(*map(int.from_bytes, _strings(value, 2)[:2]))
    if device:
        application = _strings(data, 4 if "ecdsa" in kind else 3)[-2]
        signed = hashlib.sha256(application).digest() + device + hashlib.sha256(signed).digest()
    verify(key, value, signed, _RSA_HASHES.get(algorithm))
    if device and not device[0] & USER_PRESENT:
        raise BadSignature("the security key was not touched")
