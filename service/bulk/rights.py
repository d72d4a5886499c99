"""A job acts with the rights that its creator has now, whichever process works on it."""

from dataclasses import asdict, replace

from sealflow.flows.values import decode, encode
from sealflow.service.access.callers import Caller
from sealflow.store.access.users import User, Users
from sealflow.store.db.database import Database


async def _stored_user(database: Database, caller: Caller) -> User | None:
    return (
        await Users(database).find(caller.tenant, caller.user_id) if caller.user_id and not caller.is_operator else None
    )


async def stored_caller(database: Database, caller: Caller) -> str:
    """Return a caller as JSON, with only those roles that cannot be looked up later, such as an identity provider's."""
    user = await _stored_user(database, caller)
    roles = tuple(role for role in caller.roles if not (user and role in user.roles))
    return encode(asdict(replace(caller, roles=roles))).decode()


async def current_caller(database: Database, stored: str) -> Caller:
    caller = Caller(**decode(stored))
    if user := await _stored_user(database, caller):
        return replace(caller, roles=() if user.disabled else (*caller.roles, *user.roles))
    return caller
