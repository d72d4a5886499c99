"""Users, their tokens, and the audit log."""

from dataclasses import asdict, replace
from functools import partial
from typing import Annotated, Any, cast

from pydantic import Field, StringConstraints

from sealflow.flows.durations import counted_in
from sealflow.flows.errors import Conflict, NotFound
from sealflow.service.access.administration import administer, retry_on_conflict
from sealflow.service.access.callers import Role
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.replies.access import Me, TokenCreated, TokenList, UserInfo, UserList, UserSaved
from sealflow.service.replies.audit import AuditEntry, AuditEntryList
from sealflow.service.replies.common import Success
from sealflow.store.access.sessions import end_sessions
from sealflow.store.access.users import User, Users, new_token, revoke_token
from sealflow.store.audit.log import AuditLog
from sealflow.store.db.database import Write
from sealflow.store.governance.approver_keys import remove_keys

Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]+$", max_length=256)]

_USER = "/api/admin/users/{userId:path}"


class UserFields(Model):
    """A user's fields. A field that is left out stays as it is, and a new user is a viewer."""

    email: Name | None = None
    roles: list[Role] | None = None
    groups: list[Name] | None = None


class UserAmendment(UserFields):
    disabled: bool | None = Field(None, description="Their sessions end, and their tokens are refused meanwhile.")


class UserChange(UserAmendment):
    user_id: Name = Field(alias="userId")
    new: bool = Field(False, description="Refuse if there is already a user of this id.")


class TokenRequest(UserFields):
    user_id: Name = Field(alias="userId")
    name: Name | None = Field(None, description="What the token is for.")
    expires_in_days: Annotated[float, Field(gt=0, le=36_500), counted_in("d")] | None = Field(
        None, alias="expiresInDays"
    )


class AuditPage(Model):
    limit: int = Field(100, ge=1, le=1000)
    before: int | None = Field(None, ge=1, lt=2**62, description="The `id` of the last entry of the previous page.")
    action: str | None = None


def _describe(user: User) -> UserInfo:
    return {
        "userId": user.id,
        "email": user.email,
        "roles": user.roles,
        "groups": user.groups,
        "disabled": user.disabled,
    }


async def _changed(call: Call, user_id: str, change: UserFields) -> User:
    user = await Users(call.services.database).listed(call.tenant, user_id) or User(call.tenant, user_id)
    return replace(user, **change.model_dump(include={"email", "roles", "groups", "disabled"}, exclude_none=True))


async def _named_user(call: Call) -> User:
    if user := await Users(call.services.database).listed(call.tenant, call.path("userId")):
        return user
    raise NotFound(f"there is no user '{call.path('userId')}'")


async def _save(call: Call, user: User, guard: Write) -> UserSaved:
    users = await Users(call.services.database).all(call.tenant)
    # Whoever has the service key can always make another administrator.
    if not (user.administers or call.caller.is_operator) and [one.id for one in users if one.administers] == [user.id]:
        raise Conflict(f"'{user.id}' is the only administrator: make another user one first")
    writes: list[Write] = [guard, user.save]
    if user.disabled or any(one.id == user.id and one.disabled for one in users):
        writes.append(partial(end_sessions, user))
    if user.removed:
        writes += user.revoke_tokens, partial(remove_keys, user.tenant, user.id, None, call.caller.authenticated_by)
    action = "user.removed" if user.removed else "user.saved"
    await administer(call.services, call.caller, action, {**_describe(user)}, *writes)
    return {"success": True, "user": _describe(user)}


@route("GET", "/api/me", "any")
async def read_caller(call: Call) -> Reply[Me]:
    """Who the credentials stand for."""
    caller = call.caller
    groups = await Users(call.services.database).groups_of(call.tenant, caller.user_id, caller.groups)
    return Reply(cast(Me, {"tenant": call.tenant, **caller.for_trace(), "roles": caller.roles, "groups": groups}))


@route("GET", "/api/admin/users", "admin")
async def list_users(call: Call) -> Reply[UserList]:
    """The tenant's users."""
    users = await Users(call.services.database).all(call.tenant)
    return Reply({"users": [_describe(user) for user in users], "total": len(users)})


@route("POST", "/api/admin/users", "admin", revokes=True)
async def save_user(call: Call[UserChange]) -> Reply[UserSaved]:
    """Create or change a user. The change holds for all their tokens at once."""
    change = await call.body()

    async def save(guard: Write) -> Reply[UserSaved]:
        if change.new and await Users(call.services.database).listed(call.tenant, change.user_id):
            raise Conflict(f"there is already a user '{change.user_id}': change that one, or choose another id")
        return Reply(await _save(call, await _changed(call, change.user_id, change), guard))

    return await retry_on_conflict(call.services, call.tenant, save)


@route("PATCH", _USER, "admin", revokes=True)
async def change_user(call: Call[UserAmendment]) -> Reply[UserSaved]:
    """Change a user who exists. What is left out stays as it is, and null empties a field."""
    empty: dict[str, Any] = {"email": None, "roles": (), "groups": (), "disabled": False}
    given = (await call.body()).model_dump(exclude_unset=True)
    change = {name: empty[name] if value is None else value for name, value in given.items()}

    async def save(guard: Write) -> Reply[UserSaved]:
        return Reply(await _save(call, replace(await _named_user(call), **change), guard))

    return await retry_on_conflict(call.services, call.tenant, save)


@route("DELETE", _USER, "admin", revokes=True)
async def remove_user(call: Call) -> Reply[Success]:
    """Remove a user, and end their tokens and sessions. Their flows and runs stay."""

    async def remove(guard: Write) -> None:
        user = await _named_user(call)
        await _save(call, User(user.tenant, user.id, roles=(), disabled=True, removed=True), guard)

    await retry_on_conflict(call.services, call.tenant, remove)
    return Reply({"success": True})


@route("POST", "/api/admin/tokens", "admin", replies={201: "The token, which is shown only now"})
async def create_token(call: Call[TokenRequest]) -> Reply[TokenCreated]:
    """Make a token for a user, who is created if need be."""
    return await retry_on_conflict(call.services, call.tenant, partial(_create_token, call, await call.body()))


async def _create_token(call: Call, request: TokenRequest, guard: Write) -> Reply[TokenCreated]:
    user = await _changed(call, request.user_id, request)
    stored = await Users(call.services.database).listed(call.tenant, user.id)
    if stored and request.roles is not None and set(stored.roles) != set(user.roles):
        # Saving the new roles would also change what the user's other tokens may do.
        raise Conflict(f"'{user.id}' has the roles {', '.join(stored.roles)}: change the user, or use another")
    token, secret, write = new_token(user, request.name, (request.expires_in_days or 0) * 86_400)
    details = {"id": token.id, **_describe(user)}
    await administer(call.services, call.caller, "token.created", details, guard, user.save, write)
    return Reply(cast(TokenCreated, {"success": True, "token": secret, **asdict(token), "user": _describe(user)}), 201)


@route("GET", "/api/admin/tokens", "admin")
async def list_tokens(call: Call) -> Reply[TokenList]:
    """The tenant's tokens, without their text."""
    tokens = await Users(call.services.database).tokens(call.tenant)
    return Reply({"tokens": tokens, "total": len(tokens)})


@route("DELETE", "/api/admin/tokens/{tokenId}", "admin", revokes=True)
async def delete_token(call: Call) -> Reply[Success]:
    """Revoke a token. Its open streams are cut, and so are those of the sessions that it opened."""
    revoke = partial(revoke_token, call.tenant, call.path("tokenId"))
    await administer(call.services, call.caller, "token.revoked", {"id": call.path("tokenId")}, revoke)
    return Reply({"success": True})


@route("GET", "/api/admin/audit-log", "auditor")
async def read_audit_log(call: Call[None, AuditPage]) -> Reply[AuditEntryList]:
    """Administrative changes, newest first."""
    entries = await AuditLog(call.services.database).page(call.tenant, **dict(call.query()))
    return Reply({"entries": cast(list[AuditEntry], entries)})
