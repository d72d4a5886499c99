"""Replies about approvers' keys."""

from typing_extensions import TypedDict

from sealflow.service.replies.common import Success


class ApproverKeyInfo(TypedDict):
    id: str
    userId: str
    name: str | None
    publicKey: str
    fingerprint: str
    credentialId: str | None
    site: str | None
    """The host at which a passkey works."""
    createdAt: str
    line: str
    """What its owner hands to an auditor, for `--approver-keys`."""


class ApproverKeyList(TypedDict):
    keys: list[ApproverKeyInfo]


class ApproverKeyEnrolled(Success):
    key: ApproverKeyInfo


class Statement(TypedDict):
    statement: str
    """An SSH key signs its UTF-8. A passkey's challenge is the SHA-256 of that."""
