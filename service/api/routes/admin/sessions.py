"""Signing a browser in and out."""

import secrets

from pydantic import Field

from sealflow.service.access.administration import administer, sign_in_link
from sealflow.service.api.auth import UNKNOWN_TOKEN, caller_for
from sealflow.service.api.cookies import check_same_origin, joined, session_secret, set_cookie
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.admin.identity import Name
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.replies.access import SignInLink
from sealflow.service.replies.common import Success
from sealflow.store.access.sessions import LINK_PREFIX, LINK_SECONDS, Sessions, new_session
from sealflow.store.access.users import Users

_USED_LINK = "this link was used already, or has expired: `sealflow sign-in` prints another"


class SignIn(Model):
    token: str = Field(max_length=200, description="A user's token, or the secret of a sign-in link.")


class LinkRequest(Model):
    user_id: Name = Field(alias="userId", description="A tenant's first user is created, as an administrator.")


@route("POST", "/api/session", None)
async def sign_in(call: Call[SignIn]) -> Reply[Success]:
    """Sign the dashboard in. A sign-in link works only once."""
    check_same_origin(call.request)
    token, database = (await call.body()).token.strip(), call.services.database
    by_link = token.startswith(LINK_PREFIX)
    user = await (Sessions(database).use_link(token) if by_link else Users(database).user_for_secret(token))
    caller = caller_for(user, _USED_LINK if by_link else UNKNOWN_TOKEN)
    cookie, seconds = secrets.token_urlsafe(32), call.runtime.config.session_seconds
    write = new_session(
        joined(call.request, cookie), caller.tenant, caller.user_id or "", seconds, None if by_link else token
    )
    await administer(call.services, caller, "session.opened", {"by": "link" if by_link else "token"}, write)
    return set_cookie(call.request, Reply({"success": True}), cookie, seconds)


@route("DELETE", "/api/session", None, revokes=True)
async def sign_out(call: Call) -> Reply[Success]:
    """End the dashboard's session."""
    check_same_origin(call.request)
    if secret := session_secret(call.request):
        await Sessions(call.services.database).end(secret)
    return set_cookie(call.request, Reply({"success": True}), "", 0)


@route("POST", "/api/admin/sign-in-links", "admin", replies={201: "The link, shown only now"})
async def create_link(call: Call[LinkRequest]) -> Reply[SignInLink]:
    """Make a link that signs a user in to the dashboard, once."""
    path = await sign_in_link(call.services, call.caller, (await call.body()).user_id)
    return Reply({"url": str(call.request.base_url).rstrip("/") + path, "path": path, "expiresIn": LINK_SECONDS}, 201)
