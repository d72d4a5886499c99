"""What one process shares among all its runs."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, TypeVar

from sealflow.activities.interception import Interceptor
from sealflow.activities.registry import DEFAULT, Registry
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.state import Event
from sealflow.settings.config import Config
from sealflow.store.access.tenants import Tenants
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.opening import open_database
from sealflow.store.governance.policies import Policies
from sealflow.store.journal.compiled_flows import Flows
from sealflow.store.journal.log import Journal
from sealflow.store.keys.key_agreement import KeyRing, KeyRings, require_current_signer, require_vault_keys
from sealflow.store.keys.roots.worker_keys import CertifiedKeys, keys_of_process
from sealflow.store.keys.signing_keys import adopt_keys, require_root
from sealflow.store.keys.vault import Vault, derive_keys
from sealflow.store.leases import require_same_keys
from sealflow.store.runs.records import RunRecord, Runs
from sealflow.supervision.fair_share import FairShare
from sealflow.supervision.supervisor import Supervisor
from sealflow.tracing.keys import SigningKeys

T = TypeVar("T")
Observer = Callable[[RunRecord, Sequence[Event]], None]
"""A callback for the events of each commit that this process makes. It must be quick, and change nothing."""


class Resources:
    """Things that are costly to open, such as a pool of sandboxes: opened on first use, and closed at the end."""

    def __init__(self, config: Config, registry: Registry = DEFAULT) -> None:
        self.config = config
        self.registry = registry
        self._opened: dict[object, asyncio.Task[Any]] = {}
        self._exits = AsyncExitStack()
        self.interceptor: Interceptor | None = None
        self.suspect_tools: set[str] | None = None
        """Tools that have killed a process, and so get one of their own from now on.

        It is None inside another program, whose tools may depend on its state, and are never moved unasked.
        """

    async def get(self, open_resource: Callable[[Config], AbstractAsyncContextManager[T]]) -> T:
        opening = self._opened.get(open_resource)
        if opening is None or (opening.done() and opening.exception()):
            entering = self._exits.enter_async_context(open_resource(self.config))
            opening = self._opened[open_resource] = asyncio.create_task(entering)
        resource: T = opening.result() if opening.done() else await asyncio.shield(opening)
        return resource

    async def close(self) -> None:
        await asyncio.gather(*self._opened.values(), return_exceptions=True)
        await self._exits.aclose()


class Services:
    """One process's settings, keys, database, stores and shared resources."""

    saved_flow: Callable[[RunRecord, Event, str], Awaitable[Flow]]
    """Finds a saved flow by tenant and name. The runtime supplies it, as compiling is not done at this level."""

    def __init__(self, config: Config, registry: Registry = DEFAULT, database: Database | None = None) -> None:
        config.make_data_dir()
        self.config = config
        self.registry = registry
        self.limits = config.limits
        self.keys = keys_of_process(config, create=True)
        self.database = database or open_database(config.database_url, config.data_dir)
        self.key_rings = self.database.transact(self._adopt_keys)
        self.observers: list[Observer] = []
        self.vault = Vault(self.database, config.encryption_keys)
        self.flows = Flows(self.database, self.vault)
        self.runs = Runs(self.database)
        self.journal = Journal(self.database)
        self.tenants = Tenants(self.database)
        self.policies = Policies(self.database)
        self.supervisor = Supervisor()
        self.large_reads = FairShare(2)
        self.resources = Resources(config, registry)
        self.compiled_versions: OrderedDict[tuple[str, str], Flow] = OrderedDict()
        """The latest used versions of saved flows, as this registry and these limits compile them."""
        if isinstance(self.keys, CertifiedKeys):
            self.keys.keep_valid(self.supervisor)

    def _adopt_keys(self, transaction: Transaction) -> KeyRings:
        rings = check_keys(self.config, self.keys, transaction)
        adopt_keys(self.keys, transaction)
        return rings

    async def close(self) -> None:
        if isinstance(self.keys, CertifiedKeys):
            self.keys.close()
        await self.resources.close()
        await self.database.close()


def check_keys(config: Config, keys: SigningKeys, transaction: Transaction) -> KeyRings:
    """Refuse keys that disagree with those of a running process, or with what is stored."""
    ciphers = list(derive_keys(config.encryption_keys()))
    rings = KeyRings(KeyRing(keys.public.key_id, list(keys.held)), KeyRing(ciphers[0], ciphers))
    require_root(config, transaction)
    require_same_keys(config.workers_dir, rings, transaction)
    require_vault_keys(rings.encryption, config.lost_encryption_keys, transaction)
    if config.signs_with_generated_secret and config.database_url:
        require_current_signer(rings.signing, transaction)
    return rings
