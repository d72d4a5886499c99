"""What a node's function can see and do.

A node may be called several times for one execution: after a crash, a retry, a delay, an answer, or the
end of its nested scopes. Each time it starts from the top. What it did through `call`, `sleep`, `ask` and
`run_scopes` is in the journal under a key, so those return at once the second time, with the same result.
"""

import asyncio
import hashlib
import weakref
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from functools import cached_property
from random import Random
from threading import get_ident
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from sealflow.activities.errors import NodeError
from sealflow.activities.masking import Masker, RunSecrets
from sealflow.activities.masking.events import frozen, masked_field
from sealflow.activities.node_api.current import CURRENT, CallContext
from sealflow.activities.node_api.repeats import (
    arguments_digest,
    barred,
    failed_as_already_done,
    failure_of,
    is_at_most_once,
    unknown_outcome,
)
from sealflow.activities.node_api.secrets import Granted, SecretUse
from sealflow.activities.registry import Registry
from sealflow.activities.services import Resources, Services
from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.effects import digest_of
from sealflow.flows.scheduler.event_fields import Parts, split
from sealflow.flows.scheduler.events import (
    AnyEvent,
    CallComplete,
    CallResult,
    CallStart,
    EventWait,
    ExecutionPaused,
    ExecutionResumed,
    Request,
    ScopeFacts,
    ScopeStart,
)
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation, Event, Unit
from sealflow.flows.scheduler.waits import REQUESTS
from sealflow.flows.templates.rendering import Reference, Templates
from sealflow.flows.values import decode, encode, freeze
from sealflow.store.db.database import Write
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import timestamp

T = TypeVar("T")
_LONGEST_WAIT = 100 * 365 * 86_400


class Parked(BaseException):
    """Ends this call of a node, which is called again when one of these units is settled. Never catch it."""

    def __init__(self, *units: str) -> None:
        self.units = units


class Routed(NamedTuple):
    """The result of a node that chooses a branch."""

    output: Any
    branch: str | None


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
    def record(self) -> RunRecord: ...
    @property
    def services(self) -> Services: ...
    @property
    def secrets(self) -> RunSecrets | None: ...

    def append_parts(
        self,
        parts: Parts,
        *,
        body: bytes | None = None,
        writes: Sequence[Write] = (),
        author: "NodeContext | None" = None,
    ) -> Event: ...

    async def committed(self) -> None: ...

    def wording(self, error: NodeError) -> str:
        """The message to record for a failure. Replay gives the recorded one, as a release may word it otherwise."""


class NodeContext:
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
        return self._resolved_input if self.masker else self.activation.input

    @cached_property
    def _resolved_input(self) -> Any:
        return self.resolved(self.activation.input)

    def resolved(self, value: Any, *, credentials: bool = True) -> Any:
        """In an effect, a value from the journal with what its placeholders stand for. A model gets no credentials."""
        return self.masker.resolved(value, self.host.limits, credentials=credentials) if self.masker else value

    @property
    def version(self) -> int:
        """The version of the node's type that the run began with."""
        return self.activation.node.version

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
        """That of the running call, or else of the node. It is the key of their first attempt, wherever that was."""
        activation, unit = self.activation, CURRENT.get()[1]
        if call := activation.calls.get(unit):
            return _key(call.origin)
        return _key([*activation.effect.origin[:-1], unit]) if activation.effect else self.key_for(unit)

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
        return _key([self.host.state.start["nonce"], *self.activation.place_in_run, unit])

    def now(self) -> datetime:
        """The time of the node's first start: the only clock that a pure node may read."""
        return datetime.fromisoformat(self._started["timestamp"])

    @property
    def seed(self) -> int:
        """The only source of chance that a pure node may use."""
        return int.from_bytes(hashlib.sha256(self._started["salt"].encode()).digest()[:16])

    @cached_property
    def random(self) -> Random:
        return Random(self.seed)

    @property
    def _started(self) -> Event:
        return self.activation.started or {}

    @cached_property
    def templates(self) -> Templates:
        """They work as long as the context lives. A strong reference would be a cycle that holds the node's data."""
        context = weakref.proxy(self)
        return Templates(
            self.activation,
            self.host.state.start,
            self._secrets,
            lambda: context.now(),
            lambda: context.random,
            lambda reference: context._warn_missing(reference),
            self.host.limits,
            resolve=(lambda value: context.resolved(value)) if self.masker else None,
        )

    def render(self, template: str) -> str:
        return self.templates.render(template)

    def _warn_missing(self, reference: Reference) -> None:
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

    def mask(self, name: str, value: str) -> None:
        self.masker = self.masker or Masker()
        self.masker.add(name, value)

    def branches(self) -> list[str | None]:
        """The branch of each of its normal edges, in order."""
        return [link.edge.branch for link in self.activation.place.outgoing if not link.edge.on_error]

    def masked(self, value: T) -> T:
        """A JSON value as it may be stored outside the journal."""
        masked: T = decode(encode(value))
        return self.masker.stored(masked) if self.masker else masked

    def masked_arguments(self, arguments: T) -> T:
        """Those of a call, as they are recorded and shown."""
        masked: T = decode(encode(arguments))
        return self.masker.arguments(masked) if self.masker else masked

    # What it records

    def warn(self, message: str) -> None:
        """Record something that does not fail the node, and that a person should know."""
        self.emit({"type": "node_warning", "message": message})

    def progress(self, name: str, payload: dict[str, Any]) -> None:
        """Tell those who watch the run how far the node has come."""
        self.emit({"type": "node_progress", "eventType": name, "payload": payload})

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

    # Durable units

    async def call(
        self,
        key: str,
        work: Callable[[], Awaitable[Any]],
        *,
        name: str | None = None,
        arguments: Any = None,
        at_most_once: bool = False,
        final: bool = False,
        for_model: bool = False,
        report: Callable[[Any, str | None], CallResult] | None = None,
    ) -> Any:
        """Do one effect durably, such as a model turn. Returns its result as recorded, or raises NodeError.

        A retry of the node makes a failed call again, unless it is `final`: one whose failure the node goes on from.
        By its `name` and `arguments`, a call is recognised when something around the node runs it again.
        `report` is given the result or the error, and returns the event that records it.
        In a result that is `for_model`, credentials stay placeholders.
        """
        unit = self.activation.units.get(key)
        if not (unit and unit.result):
            if self.host.state.held:
                raise Parked
            call = _Call(key, name or key, arguments, at_most_once, final, report or _plain_report)
            await self._make_call(call, work)
        event = self.activation.units[key].result or {}
        if event.get("failed"):
            error = event.get("metadata", event)["error"]
            permanent, details = event.get("permanent", True), event.get("details", {})
            raise NodeError(error, permanent=permanent, reason=event.get("reason"), **details)
        result = self.host.secrets.result_of(result_in(event)) if self.host.secrets else result_in(event)
        return self.resolved(result, credentials=not for_model)

    async def _make_call(self, call: "_Call", work: Callable[[], Awaitable[Any]]) -> None:
        if call.key in self.activation.units and call.at_most_once:
            self._record_failed_call(call, unknown_outcome(f"'{call.name}' was interrupted"))
            return
        self._announce_call(call)
        effect = self.activation.calls.get(call.key)
        if effect and effect.bar:
            self._record_failed_call(call, barred(effect.bar, call.name))
        elif effect and effect.result:
            event = call.reported(result_in(effect.result), None)
            event["inherited"], event["inputs"] = True, [effect.result["seq"]]
            self.emit(event)
        else:
            await self.host.committed()
            caller = CURRENT.set((self, call.key))
            try:
                self.emit(call.reported(await work(), None))
            except Exception as error:
                once = call.at_most_once or (self.at_most_once and not call.final)
                self._record_failed_call(call, failure_of(error, at_most_once=once, semantics=self.semantics))
            finally:
                CURRENT.reset(caller)

    def _announce_call(self, call: "_Call") -> None:
        event: CallStart = {
            "type": "call_start",
            "unit": call.key,
            "name": call.name,
            "attempt": self.activation.attempt,
        }
        identity = None
        if call.arguments is not None:
            identity = [self.activation.node.id, call.name, self.masked_arguments(call.arguments)]
        elif call.at_most_once:
            identity = [
                arguments_digest(self.activation, self.host.state.start, self.host.registry),
                call.name,
                call.key,
            ]
        if call.at_most_once:
            event["atMostOnce"] = True
        if identity:
            event["argumentsDigest"] = digest_of(identity)
        self.emit(event)

    def _record_failed_call(self, call: "_Call", failure: NodeError) -> None:
        event = call.reported(None, str(failure))
        event["failed"], event["permanent"] = True, failure.permanent
        if failure.details:
            event["details"] = failure.details
        if call.final:
            event["final"] = True
        if failure.reason:
            event["reason"] = failure.reason
        self.emit(event)

    def _settled(self, key: str, begin: Callable[[], object]) -> Unit:
        if key not in self.activation.units:
            begin()
        unit = self.activation.units[key]
        if unit.result is None:
            raise Parked(key)
        return unit

    async def sleep(self, key: str, seconds: float, *, pause_reason: Reason | None = None) -> None:
        """Wait, holding no worker. The first deadline stands, however often the process restarts.

        With a `pause_reason`, the wait is also told as the node's pause and resumption.
        """

        def begin() -> None:
            due = deadline(seconds)
            self.emit({"type": "wait_start", "unit": key, "wakeAt": due})
            if pause_reason:
                self.emit({"type": "execution_paused", "reason": pause_reason, "resumeAt": due})

        unit = self._settled(key, begin)
        if pause_reason and not unit.resumed:
            self.emit({"type": "execution_resumed", "unit": key, "resumeInput": None})

    async def ask(self, key: str, request: Request, seconds: float | None = None) -> Unit:
        """Put a request to a person, and wait for its `result`; or for `timed_out`, after `seconds`."""
        id_field, status = REQUESTS[request["type"]]
        asked, again = self.activation.units.get(key), self.activation.failures_before
        request_id = asked.opened[id_field] if asked else self.key_for(f"request {key}" + f" {again}" * bool(again))

        def tell(event: Request | ExecutionPaused | ExecutionResumed) -> None:
            self.emit(cast(AnyEvent, {**event, id_field: request_id}))

        def begin() -> None:
            request["unit"] = key
            if seconds is not None:
                request["wakeAt"] = request["expiresAt"] = deadline(seconds)
            tell(request)
            tell({"type": "execution_paused", "reason": Reason(status)})

        unit = self._settled(key, begin)
        if not unit.resumed:
            answer = unit.result or {}
            given = answer.get("values", {"approved": answer["approved"]} if "approved" in answer else None)
            tell({"type": "execution_resumed", "unit": key, "resumeInput": given})
        return unit

    async def expect(
        self, key: str, name: str, correlation_key: str, *, look_back_seconds: float = 0, seconds: float | None = None
    ) -> Unit:
        """Wait for a published event, which is the unit's `result`; or for `timed_out`, after `seconds`."""
        wanted: EventWait = {
            "type": "event_wait",
            "unit": key,
            "event": name,
            "correlationKey": correlation_key,
            "lookBackSeconds": look_back_seconds,
        }
        if seconds is not None:
            wanted["wakeAt"] = deadline(seconds)
        return self._settled(key, lambda: self.emit(wanted))

    async def run_scopes(
        self,
        key: str,
        items: Sequence[Any] | None = None,
        *,
        bodies: Sequence[int] = (0,),
        flow: Flow | None = None,
        concurrency: int = 1,
        item_variable: str | None = None,
        settle: bool = False,
        fail_fast: bool = False,
        tolerates: int = 0,
        repeats: bool = False,
        seconds: float | None = None,
        facts: ScopeFacts | None = None,
    ) -> Unit:
        """Run nested scopes, and return the unit whose `scopes` hold their results, in order.

        There is one for each item, or without items one for each of `bodies` with this node's input. They
        run the node's bodies in rotation, or else a stored `flow`. After one fails no more are opened,
        unless `settle`; with `fail_fast` the open ones are stopped too. After `seconds` those still open are
        stopped, and the unit is `timed_out`. `facts` are further private fields of its opening event.

        A merge in them runs although this many of their branches have failed, if it `tolerates` that. A node that
        `repeats` its scopes after a failure opens them anew, and their effects take over from the failed ones'.
        """

        def begin() -> None:
            event: ScopeStart = {
                "type": "scope_start",
                "unit": key,
                "count": len(bodies if items is None else items),
                "concurrency": concurrency,
            }
            if flow:
                self.host.state.flows[flow.digest] = flow
                event["flowDigest"] = flow.digest
            elif tuple(bodies) != (0,):
                event["bodies"] = list(bodies)
            if item_variable:
                event["itemVariable"] = item_variable
            if settle:
                event["settle"] = True
            if fail_fast:
                event["failFast"] = True
            if tolerates:
                event["tolerates"] = tolerates
            if repeats:
                event["repeats"] = True
            if items is not None:
                event["items"] = list(items)
            if seconds is not None:
                event["wakeAt"] = deadline(seconds)
            self.emit(cast(ScopeStart, {**event, **facts}) if facts else event)

        return self._settled(key, begin)

    async def gather(self, works: Iterable[Awaitable[T]]) -> list[T]:
        """Do several things at once. One that has to wait parks the node only when the others have stopped too."""
        results = await asyncio.gather(*works, return_exceptions=True)
        parked = [result for result in results if isinstance(result, Parked)]
        for result in results:
            if isinstance(result, BaseException) and not isinstance(result, Parked):
                raise result
        if parked:
            raise Parked(*(unit for waiting in parked for unit in waiting.units))
        return [result for result in results if not isinstance(result, BaseException)]


class _Call(NamedTuple):
    key: str
    name: str
    arguments: Any
    at_most_once: bool
    final: bool
    report: Callable[[Any, str | None], CallResult]

    def reported(self, result: Any, error: str | None) -> CallResult:
        event = self.report(result, error)
        event["unit"] = self.key
        return event


def result_in(event: Event) -> Any:
    """What a call returned, given the event that records it."""
    return event.get("metadata", event).get("result")


def _key(origin: list[Any]) -> str:
    return hashlib.sha256(encode(origin)).hexdigest()[:32]


def deadline(seconds: float) -> str:
    return timestamp(min(seconds, _LONGEST_WAIT))


def _plain_report(result: Any, error: str | None) -> CallComplete:
    return {"type": "call_complete", "result": result} if error is None else {"type": "call_complete", "error": error}


def raise_for_failure(unit: Unit) -> None:
    """Fail with the first failure in a unit's scopes, if there was one."""
    if unit.timed_out:
        raise NodeError("its nested nodes did not finish in time", reason=Reason.TIMEOUT)
    for scope in sorted(unit.scopes, key=lambda scope: scope.halted):  # The cause, before those that it stopped.
        for failure in scope.failures:
            # Running the scopes again would repeat a node that may not be repeated.
            unknown = any(one.reason == Reason.OUTCOME_UNKNOWN for other in unit.scopes for one in other.failures)
            message = f"node '{failure.node_id}' failed: {failure.error}"
            reason = (
                Reason.OUTCOME_UNKNOWN if unknown else Reason.ALREADY_DONE if failed_as_already_done(unit) else None
            )
            raise NodeError(message, permanent=reason is not None, reason=reason)
