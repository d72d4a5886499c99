"""The keys that are derived from one signing secret."""

import hmac
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from sealflow.tracing.lines import InvalidTrace

_KEY_ID_BYTES = 8


@dataclass(frozen=True)
class PublicKey:
    """An Ed25519 public key, with which an auditor can check a seal but cannot make one."""

    raw: bytes

    @cached_property
    def key_id(self) -> str:
        return sha256(self.raw).hexdigest()[: 2 * _KEY_ID_BYTES]

    def verifies(self, signature: bytes, message: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.raw).verify(signature, message)
        except InvalidSignature:
            return False
        return True


class SigningKeys:
    """The keys of the current signing secret. The keys of `previous` secrets only verify what they once signed."""

    def __init__(self, secret: str, previous: Iterable[str] = ()) -> None:
        self._secret = secret.encode()
        self._derived: dict[str, bytes] = {}
        self._private = Ed25519PrivateKey.from_private_bytes(self._derive("sealflow/ed25519"))
        self.public = PublicKey(self._private.public_key().public_bytes_raw())
        self._journal_hmac = HMAC(self._derive("sealflow/journal"), SHA256())
        self._id = bytes.fromhex(self.public.key_id)
        self.held: dict[str, SigningKeys] = {keys.public.key_id: keys for keys in (*map(SigningKeys, previous), self)}

    def _derive(self, purpose: str) -> bytes:
        if purpose not in self._derived:
            self._derived[purpose] = HKDF(SHA256(), 32, salt=None, info=purpose.encode()).derive(self._secret)
        return self._derived[purpose]

    def sign(self, message: bytes) -> bytes:
        return self._private.sign(message)

    def tenant_mac(self, tenant: str, message: bytes) -> bytes:
        return hmac.digest(self._derive(f"sealflow/hmac/{tenant}"), message, "sha256")

    def journal_mac(self, tenant: str, run_id: str, count: int, root: bytes) -> bytes:
        """Return the MAC that binds an open journal to its run.

        Its key signs nothing else, so it cannot forge a seal.
        """
        mac = self._journal_hmac.copy()
        mac.update(f"{tenant}\n{run_id}\n{count}\n".encode() + root)
        return self._id + mac.finalize()


def key_id_of(journal_mac: bytes) -> str:
    """A journal's MAC begins with the id of its key, so that another secret is never taken for tampering."""
    return journal_mac[:_KEY_ID_BYTES].hex()


Trusted = SigningKeys | PublicKey | Sequence[PublicKey]


def check_signature(trusted: Trusted, key_id: str, signature: str, message: bytes, subject: str) -> None:
    """Verify a signature, or raise InvalidTrace. `key_id` only chooses among the keys that the caller trusts."""
    if isinstance(trusted, SigningKeys):
        trusted = [keys.public for keys in trusted.held.values()]
    known = {key.key_id: key for key in ([trusted] if isinstance(trusted, PublicKey) else trusted)}
    if key_id not in known:
        raise InvalidTrace("key", f"{subject} was signed with key {key_id}, and not with {' or '.join(known)}")
    if not known[key_id].verifies(bytes.fromhex(signature), message):
        raise InvalidTrace("signature", f"the Ed25519 signature of {subject} does not match its fields")
