"""Changing a connection without typing its credentials again.

A stored credential is kept only while it goes to the same place in the same way. Otherwise whoever may change the
address could have it sent there.
"""

from typing import Any

from sealflow.activities.connections.kinds import HIDDEN, Connection
from sealflow.flows.errors import Invalid, Problem
from sealflow.flows.values import decode

_FREE_TO_CHANGE = {
    "description",
    "timeout_ms",
    "trust_annotations",
    "read_only_tools",
    "unattended_tools",
    "pool_size",
    "procedures",
    "idempotent_procedures",
    "options",
    "sender",
    "to",
}


def with_stored_credentials(given: Any, stored: Connection) -> Any:
    """A connection's JSON, in which each `[hidden]` is replaced by the credential that is stored at its place."""
    return _filled(given, decode(stored.model_dump_json()), decode(stored.revealed()))


def _filled(given: Any, shown: Any, revealed: Any) -> Any:
    if isinstance(given, dict) and isinstance(shown, dict):
        return {name: _filled(member, shown.get(name), revealed.get(name)) for name, member in given.items()}
    return revealed if given == shown == HIDDEN else given


def require_same_destination(changed: Connection, stored: Connection) -> None:
    def destination(connection: Connection) -> tuple[Any, Any]:
        # A webhook's URL is itself a credential, which the dump would hide.
        return connection.model_dump(exclude=_FREE_TO_CHANGE), getattr(connection, "url", None)

    if destination(changed) != destination(stored):
        cause = "a stored credential is not kept when the address, or the way of reaching it, changes"
        raise Invalid(Problem("MISSING_CREDENTIAL", cause, "send the credential itself again"))
