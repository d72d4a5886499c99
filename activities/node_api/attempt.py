"""One attempt at one node, as the engine sees it: its claim, its secrets, its keys and the events that it appends.

A node's function never gets this. It gets a `NodeContext`, from which a library takes the attempt with `attempt_of`.
"""

import asyncio
import hashlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property, partial
from random import Random
from threading import get_ident
from typing import Any, Protocol, TypeVar

from sealflow.activities.errors import NodeError
from sealflow.activities.interception import Interceptor
from sealflow.activities.masking import Masker, RunSecrets
from sealflow.activities.masking.events import frozen, masked_field
from sealflow.activities.node_api.recent_values import RecentValues
from sealflow.activities.node_api.repeats import is_at_most_once
from sealflow.activities.node_api.secrets import Granted, SecretUse
from sealflow.activities.registry import Registry
from sealflow.activities.services import Resources, Services
from sealflow.activities.user_code.current import CURRENT, CallContext
from sealflow.flows.limits import Limits
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.effects import key_of
from sealflow.flows.scheduler.event_fields import Parts, split
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation, Event
from sealflow.flows.templates.rendering import Reference, Templates
from sealflow.flows.templates.undoing import UndoTemplates
from sealflow.flows.values import decode, encode, freeze, is_large
from sealflow.store.db.database import Write
from sealflow.store.runs.records import RunRecord
from sealflow.supervision.large_values import aside_if

T = TypeVar("T")


class Host(Protocol):
    """The run that a node is part of: a live one, or a replay."""

    @property
    def state(self) -> RunState: ...
    @property
    def limits(self) -> Limits: ...
    @property
    def resources(self) -> Resources: ...
    @property
    def registry(self) -> Registry: ...
    @property
    def interceptor(self) -> Interceptor | None:
        """That of the resources. Replay has none, and takes a use of the resources for a sign that time may differ."""

    @property
    def is_full(self) -> bool: ...
    @property
    def record(self) -> RunRecord: ...
    @property
    def services(self) -> Services: ...
    @property
    def secrets(self) -> RunSecrets | None: ...
    @property
    def recent(self) -> RecentValues: ...
    @property
    def durable(self) -> int: ...

    def foresee(self, arguments: Any) -> None:
        """Is told an effect's arguments before anything is looked up for it. Replay stops the node there."""

    def append_parts(
        self,
        parts: Parts,
        *,
        body: bytes | None = None,
        writes: Sequence[Write] = (),
        author: "Attempt | None" = None,
    ) -> Event: ...

    async def committed(self) -> None: ...

    async def until(self, holds: Callable[[], bool]) -> None:
        """Wait, while the node runs, until a condition on the state holds."""

    def wording(self, error: NodeError) -> str:
        """The message to record for a failure. Replay gives the recorded one, as a release may word it otherwise."""


class Attempt:
    """One attempt at a node, from its claim to the event that ends that claim."""

    is_draining = False
    """The process is stopping, so the node begins no further call here, and goes on elsewhere."""
    time_limit: asyncio.Timeout | None = None
    _resolved_input: tuple[Any] | None = None
    not_begun: frozenset[str] = frozenset()
    """The units whose calls were stopped before they began. The empty key stands for the node itself."""
    has_written: frozenset[str] = frozenset()
    """The units in which a request that may change something has gone out, keyed in the same way."""

    def __init__(self, host: Host, activation: Activation) -> None:
        self.host = host
        self.activation = activation
        self.claim = activation.claim
        self.masker: Masker | None = None
        self.writes: list[Write] = []
        """Changes to our own store, which commit together with the node's result."""
        self.granted: list[Granted] = []
        self._secrets: dict[str, str] = {}
        self._loop, self._thread = asyncio.get_running_loop(), get_ident()

    # What it sees. These values are shared with other nodes: copy before changing one.

    @property
    def input(self) -> Any:
        if not self.masker:
            return self.activation.input
        if self._resolved_input is None:  # `cached_property` takes a lock, which shows on the hot path.
            self._resolved_input = (self.resolved(self.activation.input),)
        return self._resolved_input[0]

    def resolved(self, value: Any, *, credentials: bool = True) -> Any:
        """In an effect, a value from the journal with what its placeholders stand for. A model gets no credentials."""
        return self.masker.resolved(value, self.host.limits, credentials=credentials) if self.masker else value

    @property
    def semantics(self) -> int:
        """The version of the scheduler's rules that the run began with."""
        return self.host.state.progress.semantics

    @property
    def at_most_once(self) -> bool:
        return bool(self._started.get("atMostOnce")) or is_at_most_once(self.activation.node, self.host.registry)

    @property
    def run_id(self) -> str:
        run_id: str = self.host.state.start["executionId"]
        return run_id

    @property
    def idempotency_key(self) -> str:
        """The key of the running call, or else of the node. It is that of their first attempt, wherever that was."""
        return self.idempotency_key_of(CURRENT.get()[1])

    @property
    def node_key(self) -> str:
        """The idempotency key of the node itself."""
        return self.idempotency_key_of("")

    def idempotency_key_of(self, unit: str) -> str:
        return self.activation.idempotency_key(self.host.state.start.get("nonce", ""), unit)

    @property
    def tenant(self) -> str:
        return self.host.record.tenant

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """The time inside does not count against the node's `timeoutMs`. Of overlapping stops, the first counts."""
        limit = self.time_limit
        if limit is None or (when := limit.when()) is None or limit.expired():
            yield
            return
        remaining = when - self._loop.time()
        limit.reschedule(None)
        try:
            yield
        finally:
            limit.reschedule(self._loop.time() + remaining)

    async def ready_to_act(self) -> None:
        """Wait until an effect's record is on disk. A slow store must not time out a call that has not been made."""
        if self.time_limit is None:
            await self.host.committed()
            return
        with self.clock_stopped():
            await self.host.committed()

    def note_not_begun(self, unit: str) -> None:
        self.not_begun |= {unit}

    @property
    def has_not_begun(self) -> bool:
        """The node's one call was stopped while it waited for a thread or a process, so nothing has happened."""
        return "" in self.not_begun and self.activation.node.type == "tool"

    def masked_for_log(self, value: object) -> object:
        """Raises NotJson or TooLarge. A node that declares sensitive paths has no value logged."""
        if self.activation.node.sensitive:
            return "(sensitive)"
        copy, data = frozen(self.masker, value, self.host.limits, "the result")
        return masked_field(self.masker, "node_warning", "message", copy, data) if self.masker else copy

    def call_context(self) -> CallContext:
        activation, user = self.activation, self.host.state.start.get("startedBy", {})
        return CallContext(
            self.idempotency_key,
            self.run_id,
            activation.scope.flow.name,
            self.host.record.tenant,
            activation.node.id,
            activation.attempt,
            user.get("userId"),
            user.get("email"),
        )

    def check_destination(self, url: str) -> None:
        for secret in self.granted:
            secret.check_destination(url)

    def key_for(self, unit: str) -> str:
        """An id for something that belongs to this execution alone."""
        return key_of([self.host.state.start["nonce"], *self.activation.location, unit])

    def now(self) -> datetime:
        """The time of the node's first start: the only clock that a pure node may read."""
        return datetime.fromisoformat(self._started["timestamp"])

    @property
    def seed(self) -> int:
        """The seed of the only randomness that a pure node may use."""
        return int.from_bytes(hashlib.sha256(self._started["salt"].encode()).digest()[:16])

    @cached_property
    def random(self) -> Random:
        return Random(self.seed)

    @property
    def _started(self) -> Event:
        return self.activation.started or {}

    @cached_property
    def templates(self) -> Templates:
        """The node's templates. They refer to the attempt weakly, as a cycle would keep the node's data alive."""
        attempt = weakref.proxy(self)
        return (UndoTemplates if self.activation.scope.undoes else Templates)(
            self.activation,
            self.host.state.start,
            self._secrets,
            lambda: attempt.now(),
            lambda: attempt.random,
            lambda reference: attempt._warn_missing(reference),
            self.host.limits,
            resolve=(lambda value: attempt.resolved(value)) if self.masker else None,
        )

    def _warn_missing(self, reference: Reference) -> None:
        if undone := self.activation.scope.undoes:
            why = "" if undone.confirmed else ", and the effect gave no output, as its outcome is unknown"
            raise NodeError(f"{{{{{reference.text}}}}} has no value{why}", permanent=True, reason=Reason.MISSING_VALUE)
        self.warn(f"{{{{{reference.text}}}}} has no value, and was left empty")

    async def secret(self, name: str) -> str:
        """A secret's value. From now on it is masked in all that this node records."""
        if name not in self._secrets:
            host, flow = self.host, self.activation.scope.flow
            use = SecretUse.of(host.services, host.record, host.state, flow)
            granted = await use.grant(flow, self.activation.node, name)
            self.masker = self.masker or Masker()
            self.masker.add_granted(name, granted.value, bound_to_hosts=bool(granted.hosts))
            self.granted.append(granted)
            self._secrets[name] = granted.value
        return self._secrets[name]

    async def fetch_secrets(self) -> None:
        """Fetch the secrets that the node's settings name, and mask all that the run's flows name."""
        host = self.host
        for flow in list(host.state.flows.values()):
            use = SecretUse.of(host.services, host.record, host.state, flow)
            for name, value in (await use.to_mask(host.state, flow)).items():
                self.mask(name, value)
        for name in self.activation.node.secrets:
            await self.secret(name)

    def stand_in_for_secrets(self, masks: dict[str, str]) -> None:
        """Replay has no secrets, so its templates give these for them."""
        self._secrets |= masks

    def mask(self, name: str, value: str) -> None:
        self.masker = self.masker or Masker()
        self.masker.add(name, value)

    def masked(self, value: T) -> T:
        """A JSON value as it may be stored outside the journal."""
        masked: T = decode(encode(value))
        return self.masker.stored(masked) if self.masker else masked

    def masked_arguments(self, arguments: T) -> T:
        """A call's arguments, masked as they are recorded and shown."""
        masked: T = decode(encode(arguments))
        return self.masker.arguments(masked) if self.masker else masked

    # What it records

    def warn(self, message: str) -> None:
        """Record something that does not fail the node, and that a person should know."""
        self.emit({"type": "node_warning", "message": message})

    def emit(self, event: AnyEvent, *, writes: Sequence[Write] = ()) -> Event:
        """Append an event about this node, with its private fields masked."""
        if get_ident() != self._thread:
            # A synchronous node runs on a thread, and the journal is written only from the event loop.
            async def on_loop() -> Event:
                return self.emit(event, writes=writes)

            return asyncio.run_coroutine_threadsafe(on_loop(), self._loop).result()
        parts = split(event, self.activation.address)
        body = self._freeze(parts.kind, parts.private) if parts.private else None
        return self.host.append_parts(parts, body=body, writes=writes, author=self)

    async def prepare(self, event: AnyEvent) -> Callable[..., Event]:
        """The first half of `emit`, which for a large event is done on a thread. Returns the second half."""
        parts = split(event, self.activation.address)
        has_large_field = any(map(is_large, parts.private.values()))
        body = await aside_if(has_large_field, self._freeze, parts.kind, parts.private)
        return partial(self.host.append_parts, parts, body=body, author=self)

    def _freeze(self, kind: str, fields: dict[str, Any]) -> bytes:
        """Replace each field by what will be read back from the journal. Returns the JSON of them all."""
        parts, masker, limits = [], self.masker, self.host.limits
        for name, value in fields.items():
            copy, data = frozen(masker, value, limits, f"the {name}")
            if masker:
                masked = masked_field(masker, kind, name, copy, data, self.activation.node.sensitive)
                if masked is not copy:
                    copy, data = freeze(masked, limits, f"the masked {name}")
            fields[name] = copy
            parts.append(b'"%b":%b' % (name.encode(), data))
        return b"{%b}" % b",".join(parts)


class HoldsAttempt(Protocol):
    _attempt: Attempt


def attempt_of(context: HoldsAttempt) -> Attempt:
    """The attempt behind a node's context. It is for libraries, and no node may import it."""
    return context._attempt
