"""An approver's public key, and the check of a signature that it made."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import rsa

from sealflow.tracing.approvers import passkeys, ssh
from sealflow.tracing.approvers.algorithms import BadSignature, Key

PASSKEY = "passkey"
KINDS = (PASSKEY, *ssh.KINDS)
_LEAST_RSA_BITS = 2048


@dataclass(frozen=True)
class ApproverKey:
    """As text, it is OpenSSH's `TYPE BASE64`, or `passkey` with the base64 of a DER public key."""

    kind: str
    data: bytes
    loaded: Key = field(compare=False, repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError. A comment after the key is ignored."""
        kind, encoded, *_ = *text.split(), "", ""
        if "PRIVATE KEY" in text:
            raise ValueError("it is a private key, and only the public one is needed, which is in the .pub file")
        if kind not in KINDS:
            raise ValueError(f"it does not begin with one of {', '.join(KINDS)}")
        try:
            data = b64decode(encoded, validate=True)
            # One key must have one spelling, or two people could hold it.
            loaded, data = passkeys.load(data) if kind == PASSKEY else ssh.load(kind, data)
        except (ValueError, UnsupportedAlgorithm, NotImplementedError):
            raise ValueError(f"what follows '{kind}' is not such a key") from None
        if isinstance(loaded, rsa.RSAPublicKey) and loaded.key_size < _LEAST_RSA_BITS:
            raise ValueError(f"an RSA key needs at least {_LEAST_RSA_BITS} bits")
        return cls(kind, data, loaded)

    def __str__(self) -> str:
        return f"{self.kind} {b64encode(self.data).decode()}"

    @property
    def fingerprint(self) -> str:
        """For an SSH key, what `ssh-keygen -l` prints."""
        return "SHA256:" + b64encode(sha256(self.data).digest()).decode().rstrip("=")

    def check(self, statement: bytes, signature: Mapping[str, Any]) -> None:
        """Raise BadSignature unless this key has signed the statement. `signature` is as a vote records it."""
        try:
            if self.kind == PASSKEY:
                passkeys.check(self.loaded, statement, signature)
            else:
                ssh.check(self.kind, self.data, self.loaded, statement, signature["value"])
        except InvalidSignature:
            raise BadSignature("it was made for something else, or by another key") from None
        except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError):
            raise BadSignature("it is malformed") from None
