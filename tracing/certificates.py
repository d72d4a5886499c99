"""A root key's word that a worker's key may sign in its name for a short time."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta

_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{3}Z"
_Time = Annotated[str, Meta(pattern=rf"\A{_TIME}\Z")]
_Hex32 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


def as_lines(*values: object) -> bytes:
    """The form in which values are signed."""
    return "".join(f"{value}\n" for value in values).encode()


class Certificate(msgspec.Struct, rename="camel", frozen=True, forbid_unknown_fields=True):
    key: _Hex32
    not_before: _Time
    not_after: _Time
    signature: Annotated[str, Meta(pattern=r"\A[0-9a-f]{128}\Z")]
    secret_id: Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
    """The id of the signing secret that the worker had."""
    mac: _Hex32
    """With this, whoever has that secret can check the certificate without the root's public key."""

    def statement(self, root_id: str) -> bytes:
        """What the root signs."""
        return as_lines("sealflow-worker-key/1", root_id, self.key, self.not_before, self.not_after)

    def text(self) -> bytes:
        """What the worker's key appends to all that it signs, so that no byte of the certificate can change."""
        return as_lines(*msgspec.structs.astuple(self))

    def covers(self, at: str) -> bool:
        return bool(re.fullmatch(_TIME, at)) and self.not_before <= at <= self.not_after
