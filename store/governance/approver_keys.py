"""The public keys with which a tenant's approvers sign. Each enrolment and removal is an entry in its ledger."""

from dataclasses import astuple, dataclass

from sealflow.store.audit.ledger import append_to_ledger
from sealflow.store.db.database import Database, Transaction
from sealflow.tracing.approvers.enrolments import ENROLMENT, enrolment

_COLUMNS = "id, user_id, name, public_key, fingerprint, credential_id, site, created_at"


@dataclass(frozen=True)
class EnrolledKey:
    id: str
    user_id: str
    name: str | None
    public_key: str
    fingerprint: str
    credential_id: str | None
    site: str | None
    created_at: str


def add_key(tenant: str, key: EnrolledKey, authenticated_by: str | None, transaction: Transaction) -> None:
    sql = f"INSERT INTO approver_keys (tenant, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    transaction.execute(sql, (tenant, *astuple(key)))
    entry = enrolment(key.public_key, key.fingerprint, key.user_id, authenticated_by)
    append_to_ledger(transaction, tenant, ENROLMENT, entry)


def remove_keys(
    tenant: str, user_id: str, key_id: str | None, authenticated_by: str | None, transaction: Transaction
) -> None:
    """Remove one key of a user, or else all of them."""
    sql = "DELETE FROM approver_keys WHERE tenant = ? AND user_id = ? AND id = coalesce(?, id)"
    for public_key, fingerprint in transaction.execute(
        f"{sql} RETURNING public_key, fingerprint", (tenant, user_id, key_id)
    ):
        entry = enrolment(public_key, fingerprint, user_id, authenticated_by)
        append_to_ledger(transaction, tenant, ENROLMENT, entry | {"withdrawn": True})


async def enrolled_keys(database: Database, tenant: str, user_id: str | None = None) -> list[EnrolledKey]:
    """Return the keys of one user, or else of all."""
    rows = await database.read(
        f"SELECT {_COLUMNS} FROM approver_keys WHERE tenant = ? AND user_id = coalesce(?, user_id) "
        "ORDER BY user_id, created_at, id",
        (tenant, user_id),
    )
    return [EnrolledKey(*row) for row in rows]
