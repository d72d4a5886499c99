"""Processes that share a database must each be able to read what the others sign and encrypt."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from sealflow.flows.errors import SealflowError
from sealflow.store.db.database import Transaction


class KeyRing(NamedTuple):
    """The ids of one process's keys of one kind."""

    uses: str
    holds: list[str]


class KeyRings(NamedTuple):
    signing: KeyRing
    encryption: KeyRing


_SETTINGS = (
    ("signing secret", "SIGNING_SECRET", "PREVIOUS_SIGNING_SECRET"),
    ("encryption key", "SEALFLOW_ENCRYPTION_KEY", "SEALFLOW_OLD_ENCRYPTION_KEYS"),
)


def require_agreement(own: KeyRings, worker: str, stored: str) -> None:
    """Raise unless this process and a live worker each hold the keys that the other uses."""
    for mine, theirs, (kind, setting, spare) in zip(
        own, msgspec.json.decode(stored, type=KeyRings), _SETTINGS, strict=True
    ):
        if mine.uses not in theirs.holds or theirs.uses not in mine.holds:
            raise SealflowError(
                f"this process has another {kind} (key {mine.uses}) than the running process {worker} "
                f"(key {theirs.uses}). Give every process the same {setting}. To change it while they run, "
                f"first restart each with the new one in {spare}, and then each with the two swapped"
            )


def require_vault_keys(own: KeyRing, lost: Collection[str], transaction: Transaction) -> None:
    for key_id, count in transaction.execute("SELECT key_id, count(*) FROM vault GROUP BY key_id"):
        if key_id not in own.holds and key_id not in lost:
            raise SealflowError(
                f"{count} stored secret(s) need another encryption key (key {key_id}). Give it as "
                "SEALFLOW_ENCRYPTION_KEY or in SEALFLOW_OLD_ENCRYPTION_KEYS. If it was generated, it is in the data "
                f"folder's file `encryption-key`. If it is lost, set SEALFLOW_LOST_ENCRYPTION_KEYS={key_id} "
                "and set those secrets again"
            )


def require_current_signer(own: KeyRing, transaction: Transaction) -> None:
    """Raise if an automatically generated secret would replace the signing key that auditors already know."""
    for (key_id,) in transaction.execute("SELECT key_id FROM signing_keys WHERE retired_at IS NULL"):
        if key_id not in own.holds:
            raise SealflowError(
                f"this database's runs are signed with key {key_id}, and this process has only a secret that was "
                "generated in its own data folder. Give every process the same SIGNING_SECRET. If that one was "
                "generated too, it is in the file `signing-secret` of the first process's data folder"
            )
