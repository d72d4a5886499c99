"""What a node's function can see and do. Built-in nodes and users' nodes get the same.

Each docstring is a row of the table in `docs/reference/extending.md`.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from random import Random
from typing import Any, TypeVar

from sealflow.activities.node_api import units
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.node_api.results import Answer, Incoming, Nested, User
from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.calls import CallResult, ScopeFacts
from sealflow.flows.scheduler.events.people import NeedsInput
from sealflow.flows.scheduler.state import report_digest
from sealflow.flows.templates.rendering import Templates
from sealflow.settings.config import Config

T = TypeVar("T")


class NodeContext:
    """The second argument of a node's function. Its values are shared with other nodes: copy before changing one."""

    __slots__ = ("_attempt",)

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    # What it is given

    @property
    def input(self) -> Any:
        """The node's input, which it must not change."""
        return self._attempt.input

    @property
    def inputs(self) -> list[Incoming]:
        """For a join, the `name` and `value` of each edge that delivered, in the order of the edges."""
        edges = ((arrival.link.edge, arrival.value) for arrival in self._attempt.activation.arrivals)
        return [Incoming(edge.label or edge.carries or edge.source, value) for edge, value in edges]

    @property
    def branches(self) -> list[str | None]:
        """The branch of each edge that leaves the node, in order, without the error edges."""
        edges = (link.edge for link in self._attempt.activation.compiled.outgoing)
        return [edge.branch or edge.name for edge in edges if not edge.on_error]

    def render(self, template: str) -> str:
        """Text with its templates filled in."""
        return self._attempt.templates.render(template)

    @property
    def templates(self) -> Templates:
        """For more than text: `templates.fill(value)` fills in any JSON value, and a lone template keeps its type."""
        return self._attempt.templates

    def now(self) -> datetime:
        """The time of the node's first start. It is the only clock that a pure node may read."""
        return self._attempt.now()

    @property
    def random(self) -> Random:
        """The only source of chance that a pure node may use."""
        return self._attempt.random

    # Where it runs

    @property
    def run_id(self) -> str:
        """The run's id."""
        return self._attempt.run_id

    @property
    def node_id(self) -> str:
        """The node's id in its flow."""
        return self._attempt.activation.node.id

    @property
    def tenant(self) -> str:
        """The tenant that the run belongs to. Only an effect may read it."""
        return self._attempt.host.record.tenant

    @property
    def user(self) -> User:
        """The `id` and `email` of whoever started the run. Both are None if nobody did."""
        starter = self._attempt.host.state.start.get("startedBy", {})
        return User(starter.get("userId"), starter.get("email"))

    @property
    def limits(self) -> Limits:
        """The run's limits, such as `limits.value_bytes`."""
        return self._attempt.host.limits

    @property
    def version(self) -> int:
        """The version of the node's type that the run began with."""
        return self._attempt.activation.node.version

    @property
    def attempt(self) -> int:
        """The number of this attempt, from 1. One that was lost with its worker counts."""
        return self._attempt.activation.attempt

    @property
    def failures(self) -> int:
        """How many attempts have failed. Put it in a key to do that work again on a retry, but not after a crash."""
        return self._attempt.activation.failures

    @property
    def idempotency_key(self) -> str:
        """The key of the running `call`, or else of the node. It is the same on every attempt."""
        return self._attempt.idempotency_key

    async def resource(self, opener: Callable[[Config], AbstractAsyncContextManager[T]]) -> T:
        """What the async context manager `opener(settings)` yields. It is opened once a process, and closed with it."""
        return await self._attempt.host.resources.get(opener)

    # Secrets

    async def secret(self, name: str) -> str:
        """A secret's value. From now on it is masked in all that the node records."""
        return await self._attempt.secret(name)

    def mask(self, name: str, value: str) -> None:
        """Mask a credential that came from elsewhere, such as a token, in all that the node records."""
        self._attempt.mask(name, value)

    def masked(self, value: T) -> T:
        """A copy of a JSON value with its secrets masked, to store outside the journal."""
        return self._attempt.masked(value)

    def resolved(self, value: Any) -> Any:
        """In an effect, a recorded value with what its placeholders stand for. `input` is resolved already."""
        return self._attempt.resolved(value)

    # What it tells

    def warn(self, message: str) -> None:
        """Record something that does not fail the node, and that a person should know."""
        self._attempt.warn(message)

    def progress(self, name: str, payload: dict[str, Any]) -> None:
        """Tell those who watch the run how far the node has come. A report is not repeated after a wait or a crash."""
        attempt = self._attempt
        if (
            attempt.claim == (attempt.activation.started or {}).get("seq")
            or report_digest(name, payload) not in attempt.activation.reports
        ):
            attempt.emit({"type": "node_progress", "eventType": name, "payload": payload})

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
        announce: Callable[[], None] | None = None,
    ) -> Any:
        """Do one effect, `await work()`, once under its key. Returns its result as recorded, or raises `NodeError`.

        A call that a crash cut short is made again, unless it is `at_most_once`.
        A retry of the node makes a failed call again, unless it is `final`: one whose failure the node goes on from.
        By its `name` and `arguments`, a call is recognised when something around the node runs it again.
        `report` is given the result or the error, and returns the event that records it.
        In a result that is `for_model`, credentials stay placeholders.
        `announce` is called if the call is really made. What it records is on disk before `work` begins.
        """
        return await units.call(
            self._attempt,
            key,
            work,
            name=name,
            arguments=arguments,
            at_most_once=at_most_once,
            final=final,
            for_model=for_model,
            report=report,
            announce=announce,
        )

    async def sleep(self, key: str, seconds: float, *, pause_reason: Reason | None = None) -> None:
        """Wait, holding no worker. The first deadline stands, however often the process restarts.

        With a `pause_reason`, the wait is also told as the node's pause and resumption.
        """
        await units.sleep(self._attempt, key, seconds, pause_reason=pause_reason)

    async def ask(self, key: str, request: NeedsInput, seconds: float | None = None) -> Answer:
        """Ask a person for input, and wait. The answer has `values` and `user_id`, or is `timed_out`."""
        unit = await units.ask(self._attempt, key, request, seconds)
        event = unit.result or {}
        return Answer(event.get("values"), event.get("by", {}).get("userId"), event["timestamp"], unit.timed_out)

    async def expect(
        self, key: str, name: str, correlation_key: str, *, look_back_seconds: float = 0, seconds: float | None = None
    ) -> dict[str, Any] | None:
        """Wait for a published event, and return it. Returns None if none came within `seconds`."""
        unit = await units.expect(
            self._attempt, key, name, correlation_key, look_back_seconds=look_back_seconds, seconds=seconds
        )
        return None if unit.timed_out or unit.result is None else unit.result["event"]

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
    ) -> Nested:
        """Run the node's body, once for each item. The result has `scopes`, in order, and `raise_for_failure()`.

        Without items there is one scope for each of `bodies`, with this node's input. The scopes
        run the node's bodies in rotation, or else a stored `flow`. After one fails no more are opened,
        unless `settle`; with `fail_fast` the open ones are stopped too. After `seconds` those still open are
        stopped, and the result is `timed_out`. `facts` are further private fields of the opening event.

        A merge in them runs although this many of their branches have failed, if it `tolerates` that. A node that
        `repeats` its scopes after a failure opens them anew, and their effects take over from the failed ones'.
        """
        unit = await units.run_scopes(
            self._attempt,
            key,
            items,
            bodies=bodies,
            flow=flow,
            concurrency=concurrency,
            item_variable=item_variable,
            settle=settle,
            fail_fast=fail_fast,
            tolerates=tolerates,
            repeats=repeats,
            seconds=seconds,
            facts=facts,
        )
        return Nested(unit)

    async def gather(self, works: Iterable[Awaitable[T]]) -> list[T]:
        """Do several things at once, where `asyncio.gather` would lose a wait. Returns their results, in order."""
        return await units.gather(works)
