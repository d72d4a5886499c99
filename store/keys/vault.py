"""Values that are encrypted at rest, with AES-256-GCM.

Each value is bound to its tenant and name, so a row that is copied to another tenant or name cannot be decrypted.
Callers keep their names apart with a prefix, such as `secret/` or `webhook/`.
"""

import hashlib
import hmac
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from sealflow.flows.errors import SealflowError
from sealflow.flows.values import encode
from sealflow.store.db.database import Database, Transaction, Write
from sealflow.store.db.locks import SHARED, lock_on, needs
from sealflow.store.runs.records import RunRecord

_NONCE_BYTES = 12
_NAMES_A_QUERY = 500


class Undecryptable(SealflowError):
    """A stored value cannot be decrypted with this process's keys."""


def derive_keys(secrets: Sequence[str]) -> dict[str, bytes]:
    """Derive an AES key from each secret. The result maps key ids to keys, in the order of `secrets`."""
    derived = [hmac.digest(secret.encode(), b"sealflow vault", "sha256") for secret in secrets]
    return {hashlib.sha256(key).hexdigest()[:16]: key for key in derived}


def _prefix_of(run_id: str) -> str:
    return f"run/{run_id}/"


def remove_run_values(run: RunRecord, transaction: Transaction) -> None:
    transaction.execute("DELETE FROM vault WHERE run = ?", (run.key,))


class Vault:
    """Encrypts, stores and decrypts values, by tenant and name."""

    def __init__(self, database: Database, keys: Callable[[], Sequence[str]]) -> None:
        """`keys` returns the current key followed by earlier ones. It is first called when a key is needed."""
        self._database = database
        self._keys = keys

    @cached_property
    def _ciphers(self) -> dict[str, AESGCM]:
        return {key_id: AESGCM(key) for key_id, key in derive_keys(self._keys()).items()}

    def _seal(self, tenant: str, name: str, value: str) -> tuple[str, bytes]:
        key_id, cipher = next(iter(self._ciphers.items()))
        nonce = os.urandom(_NONCE_BYTES)
        return key_id, nonce + cipher.encrypt(nonce, value.encode(), encode([tenant, name]))

    def _open(self, tenant: str, name: str, key_id: str, sealed: bytes) -> str:
        if key_id not in self._ciphers:
            raise Undecryptable(f"'{name}' was encrypted with another key: add it to SEALFLOW_OLD_ENCRYPTION_KEYS")
        nonce, data = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
        try:
            return self._ciphers[key_id].decrypt(nonce, data, encode([tenant, name])).decode()
        except (InvalidTag, ValueError):
            raise Undecryptable(f"the stored value of '{name}' was altered: set it again") from None

    def fingerprint(self, tenant: str, value: str) -> str:
        """Return a keyed hash of a value. Only a holder of the key can test a guess against it."""
        return hmac.digest(self._keys()[0].encode(), encode(["fingerprint", tenant, value]), "sha256").hex()

    def put(self, tenant: str, name: str, value: str) -> Write:
        """Return the write that stores a value, to be committed with the row that describes it."""
        row = (tenant, name, *self._seal(tenant, name, value))
        sql = (
            "INSERT INTO vault (tenant, name, key_id, sealed) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (tenant, name) DO UPDATE SET key_id = excluded.key_id, sealed = excluded.sealed"
        )
        return needs(lock_on("vault", tenant, name))(lambda transaction: transaction.execute(sql, row))

    def delete(self, tenant: str, name: str) -> Write:
        sql = "DELETE FROM vault WHERE tenant = ? AND name = ?"
        return lambda transaction: transaction.execute(sql, (tenant, name))

    async def get(self, tenant: str, name: str) -> str | None:
        sql = "SELECT key_id, sealed FROM vault WHERE tenant = ? AND name = ?"
        rows = await self._database.read(sql, (tenant, name))
        return self._open(tenant, name, *rows[0]) if rows else None

    def put_for_run(self, run: RunRecord, values: Mapping[str, str]) -> Write:
        """Return the write that stores a run's values by name. They are deleted when the run is erased or archived."""
        prefix = _prefix_of(run.id)
        rows = [(prefix + name, *self._seal(run.tenant, prefix + name, value)) for name, value in values.items()]
        sql = "INSERT INTO vault (tenant, run, name, key_id, sealed) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"

        @needs(SHARED)
        def write(transaction: Transaction) -> None:
            # A new run gets its key in the same transaction.
            transaction.execute_many(sql, [(run.tenant, run.key, *row) for row in rows])

        return write

    async def get_for_run(self, tenant: str, run_id: str, names: Collection[str]) -> dict[str, str | Undecryptable]:
        """Return the run's value for each name that it has, or the error if that value cannot be decrypted."""
        prefix, found = _prefix_of(run_id), dict[str, str | Undecryptable]()
        wanted = [prefix + name for name in names]
        for start in range(0, len(wanted), _NAMES_A_QUERY):
            batch = wanted[start : start + _NAMES_A_QUERY]
            sql = f"SELECT name, key_id, sealed FROM vault WHERE tenant = ? AND name IN ({', '.join('?' * len(batch))})"
            for name, key_id, sealed in await self._database.read(sql, (tenant, *batch)):
                try:
                    found[name.removeprefix(prefix)] = self._open(tenant, name, key_id, sealed)
                except Undecryptable as error:
                    found[name.removeprefix(prefix)] = error
        return found

    async def names_for_run(self, run: RunRecord) -> list[str]:
        rows = await self._database.read("SELECT name FROM vault WHERE run = ?", (run.key,))
        return [name.removeprefix(_prefix_of(run.id)) for (name,) in rows]

    async def tenants_to_rotate(self) -> list[str]:
        """Return the tenants that have a value encrypted with an earlier key."""
        sql = "SELECT DISTINCT tenant FROM vault WHERE key_id <> ? ORDER BY tenant"
        return [tenant for (tenant,) in await self._database.read(sql, (next(iter(self._ciphers)),))]

    def rotate(self, tenant: str, transaction: Transaction) -> int:
        """Re-encrypt with the current key every value that is under an earlier one. Returns how many there were."""
        sql = "SELECT name, key_id, sealed FROM vault WHERE tenant = ? AND key_id <> ?"
        rows = transaction.execute(sql, (tenant, next(iter(self._ciphers))))
        transaction.execute_many(
            # Matching the old bytes leaves alone a value that someone has set since it was read.
            "UPDATE vault SET key_id = ?, sealed = ? WHERE tenant = ? AND name = ? AND sealed = ?",
            [
                (*self._seal(tenant, name, self._open(tenant, name, key_id, sealed)), tenant, name, sealed)
                for name, key_id, sealed in rows
            ],
        )
        return len(rows)
