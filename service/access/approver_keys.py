"""Enrols and removes approvers' keys, and checks the signature on a vote before it is recorded."""

import secrets
from collections.abc import Mapping
from functools import partial
from typing import Any

from sealflow.activities.services import Services
from sealflow.flows.errors import Conflict, Forbidden, Invalid, NotFound, Problem
from sealflow.service.access.administration import administer, retry_on_conflict
from sealflow.service.access.callers import Caller
from sealflow.service.access.claimed_names import refuse_claimed_name
from sealflow.store.db.database import Write
from sealflow.store.governance.approver_keys import EnrolledKey, add_key, enrolled_keys, remove_keys
from sealflow.tracing.approvers.algorithms import BadSignature
from sealflow.tracing.approvers.keys import PASSKEY, ApproverKey
from sealflow.tracing.lines import timestamp

_MOST_KEYS = 20
"""For each user. Every export of the ledger carries an entry for each key."""


def signer_name(caller: Caller) -> str:
    if caller.user_id is None:
        raise Forbidden("a key belongs to a person: use a user's token, X-User-Id or SEALFLOW_USER")
    return caller.user_id


def _parsed(text: str) -> ApproverKey:
    try:
        return ApproverKey.parse(text)
    except ValueError as error:
        problem = Problem("INVALID_KEY", f"the key cannot be used: {error}", "give the line of an SSH key's .pub file")
        raise Invalid(problem) from None


def _details(key: EnrolledKey) -> dict[str, Any]:
    return {"id": key.id, "userId": key.user_id, "fingerprint": key.fingerprint}


async def enrol(
    services: Services,
    caller: Caller,
    public_key: str,
    name: str | None = None,
    credential_id: str | None = None,
    site: str | None = None,
) -> EnrolledKey:
    """Enrol a key of the caller's own. Nobody enrols one for another."""
    await refuse_claimed_name(services, caller)
    user_id, parsed = signer_name(caller), _parsed(public_key)
    if {credential_id is None, site is None} != {parsed.kind != PASSKEY}:
        cause = "a passkey has a `credentialId` and a `site`, and an SSH key has neither"
        raise Invalid(Problem("INVALID_KEY", cause, "add a passkey in the dashboard"))

    async def add(guard: Write) -> EnrolledKey:
        keys = await enrolled_keys(services.database, caller.tenant)
        if same := next((one for one in keys if one.fingerprint == parsed.fingerprint), None):
            if same.user_id != user_id:
                raise Conflict("another user has enrolled this key: an administrator can remove it")
            return same
        if sum(one.user_id == user_id for one in keys) >= _MOST_KEYS:
            raise Conflict(f"'{user_id}' has {_MOST_KEYS} keys, which is the most: remove one")
        key = EnrolledKey(
            secrets.token_hex(6), user_id, name, str(parsed), parsed.fingerprint, credential_id, site, timestamp()
        )
        write = partial(add_key, caller.tenant, key, caller.authenticated_by)
        await administer(services, caller, "approver_key.enrolled", _details(key), guard, write)
        return key

    return await retry_on_conflict(services, caller.tenant, add)


async def remove(services: Services, caller: Caller, key_id: str) -> None:
    """Remove a key of the caller's own, or anyone's for an administrator."""
    keys = await enrolled_keys(services.database, caller.tenant, None if caller.has("admin") else signer_name(caller))
    if (key := next((one for one in keys if one.id == key_id), None)) is None:
        raise NotFound(f"there is no key '{key_id}'" + ("" if caller.has("admin") else " among yours"))
    write = partial(remove_keys, caller.tenant, key.user_id, key.id, caller.authenticated_by)
    await administer(services, caller, "approver_key.removed", _details(key), write)


async def accepted_signature(
    services: Services, caller: Caller, statement: bytes, signature: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a signature as its vote records it. Raises Forbidden unless the caller's key has signed the statement."""
    user_id, key = signer_name(caller), _parsed(signature["key"])
    if all(one.public_key != str(key) for one in await enrolled_keys(services.database, caller.tenant, user_id)):
        fix = "add it with `sealflow approver-keys add`, or in the dashboard"
        raise Forbidden(f"the key {key.fingerprint} is not enrolled for '{user_id}': {fix}")
    try:
        key.check(statement, signature)
    except BadSignature as error:
        raise Forbidden(f"the signature is not valid for this vote: {error}") from None
    return {**signature, "key": str(key)}
