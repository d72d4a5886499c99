"""A signed statement of a ledger's size and root. An auditor keeps one, and checks that later ones extend it."""

import re
from typing import Annotated, Final, Literal, Self

import msgspec
from msgspec import Meta

from sealflow.tracing.certificates import Certificate, as_lines
from sealflow.tracing.encodings import as_text
from sealflow.tracing.keys import Signed, SigningKeys, Trusted
from sealflow.tracing.lines import InvalidTrace, timestamp

Hash = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Count = Annotated[int, Meta(ge=0, lt=2**62)]
_Text = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f]+\Z")]


class Checkpoint(msgspec.Struct, rename="camel", frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    format: Literal["sealflow-ledger/1", "sealflow-ledger/2"]
    tenant_id: _Text
    size: Count
    root: Hash
    signed_at: _Text
    key_id: _Text
    ed25519: str
    certificate: Certificate | None = None
    """In the second format only."""

    @classmethod
    def sign(cls, keys: SigningKeys, tenant: str, size: int, root: bytes) -> Self:
        signer = keys.signer(at := timestamp())
        name: Final = "sealflow-ledger/2" if signer.certificate else "sealflow-ledger/1"
        unsigned = cls(name, tenant, size, root.hex(), at, signer.key_id, "", signer.certificate)
        return msgspec.structs.replace(unsigned, ed25519=signer.sign(unsigned._text()).hex())

    @classmethod
    def parse(cls, data: bytes) -> Self:
        try:
            return msgspec.json.decode(as_text(data), type=cls)
        except (ValueError, RecursionError) as error:
            raise InvalidTrace("checkpoint", f"this is not a checkpoint in JSON: {error}") from None

    def _text(self) -> bytes:
        fields = as_lines(self.format, self.tenant_id, self.size, self.root, self.signed_at, self.key_id)
        return fields + (self.certificate.text() if self.certificate else b"")

    def check(self, trusted: Trusted) -> None:
        if not re.fullmatch("[0-9a-f]{128}", self.ed25519):
            raise InvalidTrace("signature", "the checkpoint has no Ed25519 signature")
        Signed("the checkpoint", self._text(), self.ed25519, self.signed_at, self.key_id, self.certificate).check(
            trusted
        )
