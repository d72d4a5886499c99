"""Replies about keys, the ledger, the audit log and erasures."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from sealflow.service.replies.common import JsonObject


class PublishedKey(TypedDict):
    keyId: str
    algorithm: Literal["ed25519", "p256"]
    publicKey: str
    pem: str
    createdAt: str
    retiredAt: str | None


class KeyList(TypedDict):
    keys: list[PublishedKey]


class InclusionProof(TypedDict):
    index: int
    size: int
    entry: str
    proof: list[str]


ConsistencyProof = TypedDict("ConsistencyProof", {"from": int, "size": int, "proof": list[str]})


class Actor(TypedDict):
    userId: str | None
    email: NotRequired[str | None]
    groups: NotRequired[list[str]]


class AuditEntry(TypedDict):
    id: int
    at: str
    action: str
    by: Actor
    details: JsonObject
    salt: str
    line: str
    digest: str
    """The SHA-256 of `line`, which is what the ledger holds."""


class AuditEntryList(TypedDict):
    entries: list[AuditEntry]


class ErasedRun(TypedDict):
    executionId: str
    events: int


class ErasedFiles(TypedDict):
    deletedFiles: list[str]
    keptFiles: list[str]


class ErasureReport(ErasedFiles):
    erased: list[ErasedRun]
    stillPublic: list[str]
    notInArchive: list[str]
    retryOf: str | None
    """The run that this one retries or undoes. It had the same data, and this erasure does not reach it."""
