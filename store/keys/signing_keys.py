"""The public keys that have signed here, with their dates."""

from typing import NamedTuple

from sealflow.flows.errors import SealflowError
from sealflow.settings.config import Config
from sealflow.store.db.database import Database, Transaction
from sealflow.store.keys.roots.worker_keys import CertifiedKeys
from sealflow.tracing.keys import PublicKey, SigningKeys
from sealflow.tracing.lines import timestamp

_OPEN_RUNS_UNDER_KEY = (
    "SELECT count(*) FROM runs WHERE ended_at IS NULL AND EXISTS "
    "(SELECT 1 FROM journal WHERE run = runs.key AND substr(mac, 1, ?) = ?)"
)


class PublishedKey(NamedTuple):
    public: PublicKey
    created_at: str
    retired_at: str | None


def check_open_runs(keys: SigningKeys, transaction: Transaction) -> set[str]:
    """Raise if open runs depend on a key whose secret is missing. Returns the missing keys that no run needs."""
    needed = transaction.execute("SELECT key_id FROM signing_keys WHERE needed = 1")
    missing_keys = {key_id for (key_id,) in needed} - keys.held.keys()
    for key_id in missing_keys:
        prefix = bytes.fromhex(key_id)
        ((open_runs,),) = transaction.execute(_OPEN_RUNS_UNDER_KEY, (len(prefix), prefix))
        if open_runs:
            raise SealflowError(
                f"the signing secret has changed, and {open_runs} open run(s) need the earlier one (key {key_id}). "
                "Put that secret back, or also give it as PREVIOUS_SIGNING_SECRET until they have ended. "
                "If it was generated, it is in the data folder's file `signing-secret`"
            )
    return missing_keys


def require_root(config: Config, transaction: Transaction) -> None:
    """Raise if a forgotten setting would have runs sealed with a key that auditors do not trust."""
    if config.root_key is None:
        for (key_id,) in transaction.execute("SELECT key_id FROM root_keys WHERE retired_at IS NULL"):
            raise SealflowError(
                f"this database's runs are signed under the root key {key_id}: give every process the same "
                "SEALFLOW_ROOT_KEY. To sign with the signing secret again, set it to `none`"
            )


def adopt_keys(keys: SigningKeys, transaction: Transaction) -> None:
    """Make the current key the signing key. Raises if open runs depend on an earlier key whose secret is missing."""
    own, now = keys.public.key_id, timestamp()
    for key_id in check_open_runs(keys, transaction):
        transaction.execute("UPDATE signing_keys SET needed = 0 WHERE key_id = ?", (key_id,))
    if (own,) not in transaction.execute("SELECT key_id FROM signing_keys WHERE needed = 1 AND retired_at IS NULL"):
        transaction.execute("UPDATE signing_keys SET retired_at = ? WHERE retired_at IS NULL", (now,))
        transaction.execute(
            "INSERT INTO signing_keys VALUES (?, ?, ?, NULL, 1, 0) "
            "ON CONFLICT (key_id) DO UPDATE SET retired_at = NULL, needed = 1",
            (own, keys.public.raw.hex(), now),
        )
    root = keys.root.public if isinstance(keys, CertifiedKeys) else None
    retire_others = "UPDATE root_keys SET retired_at = ? WHERE retired_at IS NULL AND key_id != ?"
    transaction.execute(retire_others, (now, root.key_id if root else ""))
    if root:
        transaction.execute(
            "INSERT INTO root_keys VALUES (?, ?, ?, NULL) ON CONFLICT (key_id) DO UPDATE SET retired_at = NULL",
            (root.key_id, root.raw.hex(), now),
        )
    else:
        transaction.execute("UPDATE signing_keys SET has_sealed = 1 WHERE key_id = ? AND has_sealed = 0", (own,))


async def is_known_secret(database: Database, key_id: str) -> bool:
    return bool(await database.read("SELECT 1 FROM signing_keys WHERE key_id = ?", (key_id,)))


async def published_keys(database: Database) -> list[PublishedKey]:
    """Return every public key that has signed here, oldest first. A secret's key counts as retired under a root."""
    rows = await database.read(
        "SELECT public_key, created_at, coalesce(retired_at, "
        "(SELECT min(created_at) FROM root_keys WHERE retired_at IS NULL)) FROM signing_keys WHERE has_sealed = 1 "
        "UNION ALL SELECT public_key, created_at, retired_at FROM root_keys ORDER BY 2"
    )
    return [PublishedKey(PublicKey(bytes.fromhex(key)), *dates) for key, *dates in rows]
