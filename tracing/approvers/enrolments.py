"""The ledger's entries about approvers' keys."""

from hashlib import sha256
from typing import Any

ENROLMENT = "enrolment"


def holder_digest(public_key: str, user_id: str) -> str:
    """An entry cannot be erased, so it names its user only to those who have the whole public key."""
    return sha256(f"{public_key} {user_id}".encode()).hexdigest()


def enrolment(public_key: str, fingerprint: str, user_id: str, authenticated_by: str | None) -> dict[str, Any]:
    return {"subject": fingerprint, "holder": holder_digest(public_key, user_id), "authenticatedBy": authenticated_by}
