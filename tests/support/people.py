"""Tenants and users for tests of the API."""

import secrets

PAGE = {"X-Sealflow-Page": "the-pages-half"}


def new_tenant(api):
    """The client in a tenant of its own, with the service key."""
    return api.acting(tenant=f"tenant-{secrets.token_hex(4)}")


async def signed_in(api, user, *roles, groups=()):
    """A client with the token of a new user of `api`'s tenant."""
    made = await api.ok("POST", "/api/admin/tokens", {"userId": user, "roles": roles, "groups": groups})
    return api.acting(token=made["token"], tenant=None, user=None)


def anonymous(api):
    return api.acting(token=None, tenant=None)


async def sign_in(api, token):
    return await anonymous(api).send("POST", "/api/session", {"token": token}, PAGE)


def headers_of(reply):
    return PAGE | {"Cookie": reply.headers["Set-Cookie"].partition(";")[0]}
