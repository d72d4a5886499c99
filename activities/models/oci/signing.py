"""Version 1 of OCI's request signature."""

import hashlib
from base64 import b64encode
from dataclasses import dataclass, field
from email.utils import formatdate
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from sealflow.activities.errors import NodeError
from sealflow.flows.scheduler.codes import Reason

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey


@dataclass(frozen=True)
class Signer:
    key_id: str = field(repr=False)
    pem: str = field(repr=False)
    passphrase: str | None = field(default=None, repr=False)

    @cached_property
    def key(self) -> "RSAPrivateKey":
        """The parsed key. Parsing validates it, which is slow, so read this on a thread the first time."""
        return _read_key(self.pem, self.passphrase)

    def headers(self, url: str, body: bytes, *, signs_host: bool = True) -> dict[str, str]:
        """The headers that sign a POST with this JSON body."""
        from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
        from cryptography.hazmat.primitives.hashes import SHA256

        parts = urlsplit(url)
        sent = {
            "date": formatdate(usegmt=True),
            **({"host": parts.netloc} if signs_host else {}),
            "content-length": str(len(body)),
            "content-type": "application/json",
            "x-content-sha256": b64encode(hashlib.sha256(body).digest()).decode(),
        }
        signed = {"(request-target)": f"post {parts._replace(scheme='', netloc='').geturl()}", **sent}
        text = "\n".join(f"{name}: {value}" for name, value in signed.items())
        proof = {
            "version": "1",
            "keyId": self.key_id,
            "algorithm": "rsa-sha256",
            "headers": " ".join(signed),
            "signature": b64encode(self.key.sign(text.encode(), PKCS1v15(), SHA256())).decode(),
        }
        return sent | {"authorization": "Signature " + ",".join(f'{name}="{value}"' for name, value in proof.items())}


@lru_cache(maxsize=64)
def _read_key(pem: str, passphrase: str | None) -> "RSAPrivateKey":
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    password = passphrase.encode() if passphrase and "ENCRYPTED" in pem else None
    try:
        key = load_pem_private_key(pem.encode(), password)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, RSAPrivateKey):
        fix = "give an RSA private key as PEM, and its pass phrase if it has one"
        raise NodeError(f"the OCI key cannot be read: {fix}", permanent=True, reason=Reason.MODEL_BAD_KEY)
    return key
