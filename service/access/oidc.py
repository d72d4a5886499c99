"""Sign-in with a JWT from an OpenID Connect provider."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import jwt

from sealflow.activities.services import Services
from sealflow.flows.errors import Unavailable
from sealflow.flows.templates.rendering import dig
from sealflow.service.access.callers import ROLES, Caller
from sealflow.settings.config import Config
from sealflow.store.access.users import Users

_log = logging.getLogger(__name__)
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
"""HMAC algorithms are left out, as they would let a token be signed with the provider's public key."""
_KEYS_LAST_SECONDS = 600
_REFETCH_SECONDS = 5
"""Tokens that name unknown keys make us ask the provider no more often than this."""
_CLOCK_SKEW_SECONDS = 30


class Provider:
    """Verifies JWTs against an OpenID Connect provider's keys, which it fetches and caches."""

    def __init__(self, config: Config, session: aiohttp.ClientSession) -> None:
        self._issuer = config.oidc_issuer or ""
        self._audience = config.oidc_audience
        self._session = session
        self._keys: dict[str | None, list[jwt.PyJWK]] = {}
        self._asked_at = -math.inf
        self._asking = asyncio.Lock()

    async def claims(self, token: str) -> dict[str, Any]:
        """Return a token's claims.

        Raises PyJWTError unless the provider signed it for our audience and it is valid now.
        """
        header = jwt.get_unverified_header(token)
        key_id = header.get("kid")
        async with self._asking:
            if time.monotonic() - self._asked_at > (_KEYS_LAST_SECONDS if key_id in self._keys else _REFETCH_SECONDS):
                await self._fetch_keys()
        if not self._keys:
            raise Unavailable("the identity provider's keys cannot be fetched: the server's log has the cause")
        key = next((key for key in self._keys.get(key_id, ()) if key.algorithm_name == header.get("alg")), None)
        if key is None:
            raise jwt.InvalidKeyError("the provider has no such key")
        return jwt.decode(
            token,
            key,
            _ALGORITHMS,
            options={"require": ["exp", "sub"]},
            audience=self._audience,
            issuer=self._issuer,
            leeway=_CLOCK_SKEW_SECONDS,
        )

    async def _fetch_keys(self) -> None:
        self._asked_at = time.monotonic()
        try:
            discovery = await self._get(f"{self._issuer.rstrip('/')}/.well-known/openid-configuration")
            published = (await self._get(discovery["jwks_uri"]))["keys"]
            keys = jwt.PyJWKSet([each for key in published for each in _by_algorithm(key)]).keys
            self._keys = {key.key_id: [other for other in keys if other.key_id == key.key_id] for key in keys}
        except (aiohttp.ClientError, TimeoutError, KeyError, TypeError, ValueError, jwt.PyJWTError) as error:
            _log.warning("could not fetch the keys of %s: %r", self._issuer, error)

    async def _get(self, url: str) -> Any:
        async with self._session.get(url, raise_for_status=True) as response:
            return await response.json(content_type=None)


def _by_algorithm(key: dict[str, Any]) -> list[dict[str, Any]]:
    """An RSA key that names no algorithm is for any of RSA's. PyJWT would take it for RS256 alone."""
    if "alg" in key or key["kty"] != "RSA":
        return [key]
    return [key | {"alg": name} for name in _ALGORITHMS if name.startswith(("RS", "PS"))]


@asynccontextmanager
async def _open_provider(config: Config) -> AsyncIterator[Provider]:
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(10), trust_env=True) as session:
        yield Provider(config, session)


def _claim(claims: dict[str, Any], name: str) -> Any:
    """A claim's name may have dots, as a URL does, or be a path, as Keycloak's `realm_access.roles` is."""
    return claims.get(name, dig(claims, name.split(".")))


def _names(claim: Any) -> tuple[str, ...]:
    return tuple(name for name in (claim if isinstance(claim, list) else [claim]) if isinstance(name, str))


async def sign_in(services: Services, token: str) -> Caller | None:
    """Return the caller for a valid JWT, with the token's roles and those of the stored user with the same id."""
    config = services.config
    try:
        claims = await (await services.resources.get(_open_provider)).claims(token)
    except jwt.PyJWTError as error:
        _log.info("refused a JWT: %s", error)
        return None
    tenant = config.oidc_tenant
    if claim := config.oidc_tenant_claim:
        tenant = claims.get(claim, "")
    if claims.get("email_verified") in (False, "false"):
        claims.pop("email", None)  # An unverified address may be anyone's.
    user_id = claims.get(config.oidc_user_claim)
    if not (tenant and user_id and isinstance(tenant, str) and isinstance(user_id, str)):
        return None
    stored = await Users(services.database).find(tenant, user_id)
    if stored and stored.disabled:
        return None
    roles = {
        *_names(_claim(claims, config.oidc_roles_claim)),
        *(stored.roles if stored else ()),
    }
    groups = _names(_claim(claims, config.oidc_groups_claim))
    email = next(iter(_names(claims.get("email"))), None)
    held = tuple(role for role in ROLES if role in roles)
    return Caller(tenant, user_id, email, held, groups, authenticated_by="oidc")
