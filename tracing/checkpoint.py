"""A signed statement of a ledger's size and root. An auditor keeps one, and checks that later ones extend it."""

import re
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta

from sealflow.tracing.encodings import as_text
from sealflow.tracing.keys import SigningKeys, Trusted, check_signature
from sealflow.tracing.lines import InvalidTrace, timestamp

Hash = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Count = Annotated[int, Meta(ge=0, lt=2**62)]
_Text = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f]+\Z")]


class Checkpoint(msgspec.Struct, rename="camel", frozen=True, forbid_unknown_fields=True):
    format: Literal["sealflow-ledger/1"]
    tenant_id: _Text
    size: Count
    root: Hash
    signed_at: _Text
    key_id: _Text
    ed25519: str = ""

    @classmethod
    def sign(cls, keys: SigningKeys, tenant: str, size: int, root: bytes) -> Self:
        unsigned = cls("sealflow-ledger/1", tenant, size, root.hex(), timestamp(), keys.public.key_id)
        return msgspec.structs.replace(unsigned, ed25519=keys.sign(unsigned._text()).hex())

    @classmethod
    def parse(cls, data: bytes) -> Self:
        try:
            return msgspec.json.decode(as_text(data), type=cls)
        except (ValueError, RecursionError) as error:
            raise InvalidTrace("checkpoint", f"this is not a checkpoint in JSON: {error}") from None

    def _text(self) -> bytes:
        return "".join(f"{value}\n" for value in msgspec.structs.astuple(self)[:-1]).encode()

    def check(self, trusted: Trusted) -> None:
        if not re.fullmatch("[0-9a-f]{128}", self.ed25519):
            raise InvalidTrace("signature", "the checkpoint has no Ed25519 signature")
        check_signature(trusted, self.key_id, self.ed25519, self._text(), "the checkpoint")
