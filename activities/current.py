"""The node that is running, for code that is not handed its context: users' tools, and whatever opens a connection."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sealflow.flows.errors import SealflowError

if TYPE_CHECKING:
    from sealflow.activities.context import NodeContext


@dataclass(frozen=True)
class CallContext:
    """Who and what a tool or node is running for."""

    idempotency_key: str
    """The same on every attempt at this call, and different for every other call."""
    run_id: str
    flow: str
    tenant: str
    node_id: str
    attempt: int
    user_id: str | None
    user_email: str | None


CURRENT: ContextVar[tuple["NodeContext", str]] = ContextVar("sealflow_call")


def context() -> CallContext:
    """Inside a tool or a node: its idempotency key, its run, and who started that."""
    if (current := CURRENT.get(None)) is None:
        raise SealflowError("sealflow.context() works only inside a tool or node that a run is calling")
    running = current[0]
    user = running.host.state.start.get("startedBy", {})
    return CallContext(
        running.idempotency_key,
        running.run_id,
        running.activation.scope.flow.name,
        running.host.record.tenant,
        running.activation.node.id,
        running.activation.attempt,
        user.get("userId"),
        user.get("email"),
    )


def check_destination(url: str) -> None:
    """Call before each request. Refuses a host that any secret of the running node may not be sent to."""
    if current := CURRENT.get(None):
        for secret in current[0].granted:
            secret.check_destination(url)


def check_host(host: str, port: int) -> None:
    """The same, for a connection that has no URL."""
    check_destination(f"//[{host}]:{port}" if ":" in host else f"//{host}:{port}")
