"""Callback addresses: one is made, sent to an outside service, and then waited on.

The token in an address is a credential of the run. Events hold its placeholder, which is also what names the wait.
"""

import secrets
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.units import deadline
from sealflow.flows.placeholders import PLACEHOLDER
from sealflow.flows.scheduler.events.waits import EventWait
from sealflow.store.triggers.callbacks import Callbacks

CALLBACK_PATH = "/api/v1/callbacks/"
_TOKEN = "callbackToken"
"""With this name, an effect that is sent another address still keeps its idempotency key."""


async def new_address(context: NodeContext) -> str:
    """Make the address of the running effect, with a placeholder for its token. Repeating the effect gives the same."""
    host, effect = attempt_of(context).host, context.idempotency_key
    services, run = host.services, host.record
    if not services.config.public_url:
        fix = "set SEALFLOW_PUBLIC_URL to the address at which others reach this server"
        raise NodeError(f"it cannot make a callback address: {fix}", permanent=True)
    assert host.secrets
    callbacks = Callbacks(services.database)
    seed = await callbacks.seed_of(run, effect) or secrets.token_hex(16)
    # The seed is stored in the clear, and is of no use without the encryption key.
    token = services.vault.fingerprint(run.tenant, f"callback {seed}")
    placeholder = host.secrets.placeholder("credential", _TOKEN, token)
    await callbacks.open(run, effect=effect, seed=seed, token=token, address=placeholder)
    return services.config.public_url.rstrip("/") + CALLBACK_PATH + placeholder


async def await_call(context: NodeContext, key: str, address: str, seconds: float | None) -> dict[str, Any] | None:
    """Wait for the call to an address, and return its `data` and `receivedAt`; or None, after `seconds`."""
    attempt = attempt_of(context)
    placeholder = attempt.masked(address).strip().rpartition(CALLBACK_PATH)[2]
    if not ((found := PLACEHOLDER.fullmatch(placeholder)) and found[1] == _TOKEN):
        raise NodeError("what it is to wait on is not a callback address that this run has made", permanent=True)
    if key not in attempt.activation.units:
        wait: EventWait = {
            "type": "event_wait",
            "unit": key,
            "callback": True,
            "event": "callback",
            "correlationKey": placeholder,
            "lookBackSeconds": 0,
        }
        if seconds is not None:
            wait["wakeAt"] = deadline(seconds)
        attempt.emit(wait)
    return await context.expect(key, "callback", placeholder)
