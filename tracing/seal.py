"""The last line of a trace."""

import hmac
import json
import re
from functools import lru_cache
from typing import Literal, NamedTuple, Self

import msgspec

from sealflow.tracing.certificates import Certificate, as_lines
from sealflow.tracing.keys import Signed, SigningKeys, Trusted
from sealflow.tracing.lines import FORMAT, InvalidTrace

CERTIFIED_FORMAT = "sealflow-trace/2"
"""It differs from the first only in its seal, which is signed by a worker's key and carries that key's certificate."""
_ALGORITHM = "hmac-sha256"
_NAME = rb'"(?:[^"\\\x00-\x1f\x7f]|\\["\\])*"'
_FORM = re.compile(
    rb'\{"type":"seal","format":"(%b|%b)","tenantId":(%b),"executionId":(%b),"eventCount":([1-9][0-9]{0,17}),'
    rb'"contentHash":"([0-9a-f]{64})","state":"(final|open)",'
    rb'"signedAt":"([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?(?:Z|\+00:00))",'
    rb'"algorithm":"%b","keyId":"([0-9a-f]{16})","signature":"([0-9a-f]{64})","ed25519":"([0-9a-f]{128})"'
    rb'(?:,"certificate":(\{[^{}]*\}))?\}'
    % (FORMAT.encode(), CERTIFIED_FORMAT.encode(), _NAME, _NAME, _ALGORITHM.encode())
)
SEAL_START = b'{"type":"seal",'


class SignedExecutionTrace(NamedTuple):
    tenant_id: str
    execution_id: str
    event_count: int
    content_hash: str
    state: Literal["final", "open"]
    signed_at: str
    key_id: str
    signature: str = ""
    ed25519: str = ""
    certificate: Certificate | None = None

    @property
    def secret_id(self) -> str:
        """The id of the signing secret that made the HMAC."""
        return self.certificate.secret_id if self.certificate else self.key_id

    def signed_fields(self) -> dict[str, str | int]:
        return {
            "format": CERTIFIED_FORMAT if self.certificate else FORMAT,
            "tenantId": self.tenant_id,
            "executionId": self.execution_id,
            "eventCount": self.event_count,
            "contentHash": self.content_hash,
            "state": self.state,
            "signedAt": self.signed_at,
            "algorithm": _ALGORITHM,
            "keyId": self.key_id,
        }

    def _text(self) -> bytes:
        return as_lines(*self.signed_fields().values()) + (self.certificate.text() if self.certificate else b"")

    def signed(self, keys: SigningKeys) -> Self:
        signer = keys.signer(self.signed_at)
        seal = self._replace(key_id=signer.key_id, certificate=signer.certificate)
        text = seal._text()
        signature = keys.tenant_mac(self.tenant_id, text).hex()
        return seal._replace(signature=signature, ed25519=signer.sign(text + as_lines(signature)).hex())

    def check(self, trusted: Trusted) -> None:
        text = self._text()
        message = text + as_lines(self.signature)
        Signed("the seal", message, self.ed25519, self.signed_at, self.key_id, self.certificate).check(trusted)
        if isinstance(trusted, SigningKeys) and not hmac.compare_digest(
            trusted.held[self.secret_id].tenant_mac(self.tenant_id, text).hex(), self.signature
        ):
            raise InvalidTrace("signature", "the seal's HMAC does not match its fields")

    def line(self) -> bytes:
        fields = {"type": "seal", **self.signed_fields(), "signature": self.signature, "ed25519": self.ed25519}
        if self.certificate:
            fields["certificate"] = msgspec.to_builtins(self.certificate)
        return json.dumps(fields, separators=(",", ":"), ensure_ascii=False).encode()

    @classmethod
    def parse(cls, line: bytes) -> Self:
        try:
            if (match := _FORM.fullmatch(line)) is None:
                raise ValueError
            *groups, attached = match.groups()
            name, tenant, run, count, content_hash, state, at, key_id, mac, ed25519 = map(bytes.decode, groups)
            certificate = _exact_certificate(attached) if attached else None
            if (name == CERTIFIED_FORMAT) != (certificate is not None):
                raise ValueError
        except (ValueError, RecursionError):
            cause = f"the seal is not in the exact form of {FORMAT} or {CERTIFIED_FORMAT}"
            raise InvalidTrace("seal", cause) from None
        ended: Literal["final", "open"] = "final" if state == "final" else "open"
        tenant, run = json.loads(tenant), json.loads(run)
        return cls(tenant, run, int(count), content_hash, ended, at, key_id, mac, ed25519, certificate)


@lru_cache(maxsize=256)
def _exact_certificate(data: bytes) -> Certificate:
    certificate = msgspec.json.decode(data, type=Certificate)
    if msgspec.json.encode(certificate) != data:
        raise ValueError
    return certificate
