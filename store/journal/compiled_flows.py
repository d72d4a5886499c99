"""Stores compiled flows by digest."""

from collections import OrderedDict

from msgspec.structs import replace

from sealflow.flows.model import Flow
from sealflow.flows.values import decode, encode
from sealflow.store.db.database import Database
from sealflow.store.db.locks import lock_on
from sealflow.store.errors import IntegrityError
from sealflow.store.keys.vault import Vault

_CACHED = 256


class Flows:
    """Stores compiled flows, and caches them in memory. Each is checked against its digest when it is read."""

    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault
        self._cache: OrderedDict[tuple[str, str], Flow] = OrderedDict()

    async def put(self, tenant: str, flow: Flow) -> Flow:
        """Store a flow. Returns it as every other process will read it back."""
        if flow.inline_secrets:
            flow = await self._put_secrets(tenant, flow)
        if (tenant, flow.digest) not in self._cache:
            sql = "INSERT INTO flows VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            await self._database.execute(
                sql, (tenant, flow.digest, flow.attachment), locks=lock_on("flow", tenant, flow.digest)
            )
        return await self.get(tenant, flow.digest)

    async def _put_secrets(self, tenant: str, flow: Flow) -> Flow:
        """Store a flow's inline secrets.

        Their tag enters the digest, so flows that differ only in a secret stay apart.
        """
        secrets = encode(flow.inline_secrets).decode()
        tagged = replace(flow, secrets_tag=self._vault.fingerprint(tenant, secrets))
        if (tenant, tagged.digest) not in self._cache:
            await self._database.write(self._vault.put(tenant, f"inline/{tagged.secrets_tag}", secrets))
        return tagged

    async def secrets_of(self, tenant: str, flow: Flow) -> dict[str, str]:
        """Return the secrets that were written inline in a stored flow's document."""
        stored = flow.secrets_tag and await self._vault.get(tenant, f"inline/{flow.secrets_tag}")
        return dict(decode(stored)) if stored else {}

    async def get(self, tenant: str, digest: str) -> Flow:
        key = tenant, digest
        if key not in self._cache:
            rows = await self._database.read("SELECT attachment FROM flows WHERE tenant = ? AND digest = ?", key)
            if not rows or Flow.digest_of(rows[0][0]) != digest:
                raise IntegrityError(f"the stored flow {digest} is missing or was altered")
            self._cache.setdefault(key, Flow.from_attachment(rows[0][0]))
        self._cache.move_to_end(key)
        if len(self._cache) > _CACHED:
            self._cache.popitem(last=False)
        return self._cache[key]
