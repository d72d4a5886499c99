"""Administrative changes. Each commits together with its entry in the tenant's audit log."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from sealflow.activities.services import Services
from sealflow.flows.errors import Conflict, NotFound
from sealflow.service.access.callers import Caller
from sealflow.settings.config import DEFAULT_TENANT
from sealflow.store.access.sessions import new_link
from sealflow.store.access.users import User, Users
from sealflow.store.audit.log import AuditLog, ConcurrentChange, audit_entry, require_latest
from sealflow.store.db.database import Transaction, Write

T = TypeVar("T")
_queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
"""A lock per tenant, which saves concurrent changes in this process from retrying.

The store settles races between processes.
"""


async def administer(services: Services, caller: Caller, action: str, details: dict[str, Any], *writes: Write) -> None:
    """Commit `writes`, and record who did so. `action` is such as `secret.created`; `details` hold no secret."""
    entry = audit_entry(caller.tenant, caller.for_trace(), action, details)

    def commit(transaction: Transaction) -> None:
        for write in (*writes, entry):
            write(transaction)

    await services.database.write(commit)


async def retry_on_conflict(services: Services, tenant: str, change: Callable[[Write], Awaitable[T]]) -> T:
    """Run a read-modify-write change under optimistic locking, and retry it if another change commits first.

    `change` receives a guard write, which it must pass to `administer` as the first write.
    """
    async with _queues.setdefault(tenant, asyncio.Lock()):
        while True:
            position = await AuditLog(services.database).position(tenant)
            with suppress(ConcurrentChange):
                return await change(partial(require_latest, tenant, position))


async def sign_in_link(services: Services, caller: Caller, user_id: str) -> str:
    """Return the path of a one-time sign-in link. A tenant's first user is created, as an administrator."""
    users = Users(services.database)
    user = await users.listed(caller.tenant, user_id)
    creation: list[Write] = []
    if user is None:
        if await users.all(caller.tenant):
            raise NotFound(f"there is no user '{user_id}': `sealflow users set` creates one")
        user = User(caller.tenant, user_id, roles=("admin",))
        creation.append(user.save)
    if user.disabled:
        raise Conflict(f"'{user_id}' is disabled, and cannot sign in: enable them first")
    secret, write = new_link(user)
    await administer(services, caller, "link.created", {"userId": user.id, "roles": user.roles}, *creation, write)
    # The secret goes in the fragment, which a browser sends to no server, so it reaches no log.
    return f"/#token={secret}"


async def first_link(services: Services) -> str | None:
    """Return a sign-in link for the first administrator, unless there is already a service key or a user."""
    if services.config.service_key or await Users(services.database).all(DEFAULT_TENANT):
        return None
    return await sign_in_link(services, Caller(), "admin")
