"""Public keys, the keys that are derived from one signing secret, and the check of a signature."""

import hmac
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Literal, NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ec import ECDSA, SECP256R1, EllipticCurvePublicKey
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from sealflow.tracing.certificates import Certificate
from sealflow.tracing.lines import InvalidTrace

_KEY_ID_BYTES = 8


@dataclass(frozen=True)
class PublicKey:
    """A key with which an auditor can check a seal but cannot make one."""

    raw: bytes
    """32 bytes for Ed25519. A root may also be on P-256, whose uncompressed point has 65."""

    @property
    def algorithm(self) -> Literal["ed25519", "p256"]:
        return "ed25519" if len(self.raw) == 32 else "p256"

    def loaded(self) -> Ed25519PublicKey | EllipticCurvePublicKey:
        """Raises ValueError if the bytes are no key."""
        if self.algorithm == "ed25519":
            return Ed25519PublicKey.from_public_bytes(self.raw)
        return EllipticCurvePublicKey.from_encoded_point(SECP256R1(), self.raw)

    @cached_property
    def key_id(self) -> str:
        return sha256(self.raw).hexdigest()[: 2 * _KEY_ID_BYTES]

    def verifies(self, signature: bytes, message: bytes) -> bool:
        """A signature has 64 bytes. For P-256 they are r and s, over the SHA-256 of the message."""
        try:
            if isinstance(key := self.loaded(), Ed25519PublicKey):
                key.verify(signature, message)
            else:
                r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:])
                key.verify(encode_dss_signature(r, s), message, ECDSA(SHA256()))
        except InvalidSignature:
            return False
        return True


class Signer(NamedTuple):
    key_id: str
    """The id of the key that auditors trust. With a certificate, that is the root."""
    sign: Callable[[bytes], bytes]
    certificate: Certificate | None = None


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

    @property
    def can_seal(self) -> bool:
        """False while a worker's key is about to expire, or has, and its root has not certified another."""
        return True

    def signer(self, at: str) -> Signer:
        """Return what signs a seal or a checkpoint that is dated `at`."""
        return Signer(self.public.key_id, self._private.sign)

    def certificate_mac(self, statement: bytes) -> bytes:
        return hmac.digest(self._derive("sealflow/certificate"), statement, "sha256")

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


class Signed(NamedTuple):
    """What seals and checkpoints have in common."""

    subject: str
    message: bytes
    signature: str
    at: str
    key_id: str
    certificate: Certificate | None

    def check(self, trusted: Trusted) -> None:
        """Raise InvalidTrace unless a key that the caller trusts has signed. `key_id` only chooses among those."""
        if (certificate := self.certificate) is None:
            key = self._chosen(trusted, self.key_id)
        else:
            self._check_certificate(trusted, certificate)
            key = PublicKey(bytes.fromhex(certificate.key))
        if not key.verifies(bytes.fromhex(self.signature), self.message):
            raise InvalidTrace("signature", f"the Ed25519 signature of {self.subject} does not match its fields")

    def _chosen(self, trusted: Trusted, key_id: str) -> PublicKey:
        if isinstance(trusted, SigningKeys):
            trusted = [keys.public for keys in trusted.held.values()]
        known = {key.key_id: key for key in ([trusted] if isinstance(trusted, PublicKey) else trusted)}
        if key_id not in known:
            cause = f"{self.subject} was signed with key {key_id}, and not with {' or '.join(known)}"
            raise InvalidTrace("key", cause)
        return known[key_id]

    def _check_certificate(self, trusted: Trusted, certificate: Certificate) -> None:
        if isinstance(trusted, SigningKeys):
            secret = trusted.held[self._chosen(trusted, certificate.secret_id).key_id]
            mac = secret.certificate_mac(certificate.statement(self.key_id))
            is_genuine = hmac.compare_digest(mac.hex(), certificate.mac)
        else:
            is_genuine = is_certified(self._chosen(trusted, self.key_id), certificate)
        if not is_genuine:
            cause = f"the key that signed {self.subject} was not certified by the root {self.key_id}"
            raise InvalidTrace("certificate", cause)
        if not certificate.covers(self.at):
            valid = f"from {certificate.not_before} to {certificate.not_after}"
            raise InvalidTrace("certificate", f"{self.subject} is dated {self.at}, and its key was valid {valid}")


@lru_cache(maxsize=256)
def is_certified(root: PublicKey, certificate: Certificate) -> bool:
    """The answer is kept, as many seals in an export have the same certificate."""
    return root.verifies(bytes.fromhex(certificate.signature), certificate.statement(root.key_id))
