"""Turns a request's credentials into a caller."""

import hmac

from starlette.requests import Request

from sealflow.activities.services import Services
from sealflow.flows.errors import Forbidden, Invalid, Problem, SealflowError
from sealflow.service.access.callers import Authentication, Caller, Need
from sealflow.service.api.cookies import session_secret
from sealflow.service.runs.runtime import Runtime
from sealflow.store.access.sessions import Sessions
from sealflow.store.access.users import TOKEN_PREFIX, User, Users

UNKNOWN_TOKEN = "the token is unknown, expired or revoked"


class Unauthenticated(SealflowError):
    """The request has no credentials that we accept."""


async def authenticate(request: Request, runtime: Runtime, local_key: str, role: Need) -> Caller:
    """Return the request's caller. `local_key`, which commands read from the data folder, counts as the service key."""
    if "authorization" not in request.headers and (secret := session_secret(request)):
        user = await Sessions(runtime.services.database).user_for_secret(secret)
        caller = caller_for(user, "the session has ended", "session")
        caller.require(role)
        return caller
    token = _credential(request)
    tenant = request.headers.get("x-tenant-id", "").strip()
    service_key = runtime.config.service_key
    is_local = _is_key(token, local_key)
    if is_local or _is_key(token, service_key.value if service_key else ""):
        if not tenant:
            fix = "send the header X-Tenant-Id"
            raise Invalid(Problem("missing_tenant_id", "the service key needs a tenant", fix))
        user_id, email = (request.headers.get(name, "").strip() or None for name in ("x-user-id", "x-user-email"))
        way: Authentication = "command_line" if is_local else "service_key"
        return Caller(tenant, user_id, email, is_operator=True, authenticated_by=way)
    caller = await identify(runtime.services, token)
    if tenant not in ("", caller.tenant):
        raise Forbidden("this token is not of the tenant that X-Tenant-Id names")
    caller.require(role)
    return caller


def _is_key(token: str, key: str) -> bool:
    return bool(key) and hmac.compare_digest(token.encode("latin-1"), key.encode())


def credentials_of(request: Request) -> str | None:
    return request.headers.get("authorization") or session_secret(request)


def _credential(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthenticated("send `Authorization: Bearer` with a user's token or the service key")
    return token.strip()


async def identify(services: Services, token: str) -> Caller:
    """Return the caller for one of our tokens, or for a JWT of the configured identity provider."""
    if token.startswith(TOKEN_PREFIX):
        return caller_for(await Users(services.database).user_for_secret(token), UNKNOWN_TOKEN)
    if services.config.oidc_issuer and token.count(".") == 2:
        from sealflow.service.access.oidc import sign_in

        if caller := await sign_in(services, token):
            return caller
    raise Unauthenticated(UNKNOWN_TOKEN)


def caller_for(user: User | None, refusal: str, way: Authentication = "token") -> Caller:
    if user is None or user.disabled:
        raise Unauthenticated(refusal)
    return Caller(user.tenant, user.id, user.email, tuple(user.roles), authenticated_by=way)
