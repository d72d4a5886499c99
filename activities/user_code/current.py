"""The node that is running, for code that is not handed its context: users' tools, and whatever opens a connection."""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from sealflow.activities.masking import Masker
from sealflow.flows.errors import SealflowError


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


class RunningNode(Protocol):
    @property
    def masker(self) -> Masker | None: ...

    @property
    def tenant(self) -> str: ...
    @property
    def node_key(self) -> str: ...

    def clock_stopped(self) -> AbstractContextManager[None]: ...

    def note_not_begun(self, unit: str) -> None: ...

    def masked_for_log(self, value: object) -> object: ...

    def call_context(self) -> CallContext: ...

    def check_destination(self, url: str) -> None: ...


CURRENT: ContextVar[tuple[RunningNode, str]] = ContextVar("sealflow_call")
"""The node, and the key of the durable call that it is in, if any."""


def context() -> CallContext:
    """Inside a tool or a node: its idempotency key, its run, and who started that."""
    if (current := CURRENT.get(None)) is None:
        raise SealflowError("sealflow.context() works only inside a tool or node that a run is calling")
    return current[0].call_context()


def place_of(caller: CallContext) -> str:
    """For the process's log. An operator needs the tenant to look the run up."""
    return f"node '{caller.node_id}' of run {caller.run_id} (tenant '{caller.tenant}')"


def check_destination(url: str) -> None:
    """Call before each request. Refuses a host that any secret of the running node may not be sent to."""
    if current := CURRENT.get(None):
        current[0].check_destination(url)


def check_host(host: str, port: int) -> None:
    """The same, for a connection that has no URL."""
    check_destination(f"//[{host}]:{port}" if ":" in host else f"//{host}:{port}")
