"""The steps that a graph's nodes take. A node that runs again from its top must find the same ones."""

import asyncio
import os
from collections import Counter
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import ensure_config
from langgraph.errors import GraphBubbleUp

from sealflow.activities.errors import NodeError
from sealflow.activities.functions.execution import settle
from sealflow.activities.functions.failures import Rejected
from sealflow.activities.functions.steps import Step, Steps
from sealflow.activities.functions.tool_steps import tool_step
from sealflow.activities.functions.works import call_on
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.registry.tools import Tool
from sealflow.flows.scheduler.state import Unit
from sealflow.flows.values import encode

T = TypeVar("T")

_NAMESPACE = "langgraph_checkpoint_ns"
_SHARED_THREADS = min(32, (os.cpu_count() or 1) + 4)
"""The size of asyncio's own pool, on which LangGraph runs the nodes that are not async."""
_waiting_threads: set[object] = set()
_NODES_AT_WORK = Step("nodes", None, lambda _context, _key: asyncio.Event().wait(), lambda _unit, _values: None)
_APART = ContextVar("sealflow_graph_request", default="")


@contextmanager
def apart(name: str) -> Iterator[None]:
    """Match the steps inside under this name, as they belong to no node."""
    outer = _APART.set(name)
    try:
        yield
    finally:
        _APART.reset(outer)


@dataclass(eq=False)
class _Node:
    """One try at a task of the graph."""

    place: str
    """Names the task by its superstep and path. Its id is random where nothing is checkpointed."""
    parent: "_Node | None" = None
    asked: Counter[bytes] = field(default_factory=Counter)
    waits: int = 0


class NodeSteps(BaseCallbackHandler):
    """Takes the steps of one graph's nodes, which it follows by LangChain's callbacks."""

    run_inline = raise_error = True

    def __init__(self, steps: Steps) -> None:
        self._steps, self.values, self.registry = steps, steps.values, steps.registry
        self._loop = asyncio.get_running_loop()
        self._nodes: dict[str, _Node] = {}
        self._running: dict[UUID, str] = {}
        self._failed: set[str] = set()
        """The places of the nodes whose last try raised an error."""
        self._taken: dict[bytes, asyncio.Task[Unit]] = {}
        self._setbacks: Counter[bytes] = Counter()
        self._acting: set[asyncio.Future[None]] = set()
        self._hold: asyncio.Future[None] | None = None
        self._waiting = 0
        self._is_closed = False

    # What LangGraph tells, on any thread

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, metadata: Any = None, **_: Any) -> None:
        if (namespace := (metadata or {}).get(_NAMESPACE)) and namespace not in self._nodes:
            outer, rest = namespace, ""
            while outer and outer not in self._nodes:
                outer, _bar, part = outer.rpartition("|")
                rest = f"{part.partition(':')[0]}|{rest}"
            parent = self._nodes.get(outer)
            place = f"{parent.place if parent else ''}{rest}{metadata['langgraph_step']}{metadata['langgraph_path']}"
            self._nodes[namespace], self._running[run_id] = _Node(place, parent), namespace
            self._failed.discard(place)
            self._loop.call_soon_threadsafe(self._hold_if_busy)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        if namespace := self._running.pop(run_id, None):
            del self._nodes[namespace]
            self._loop.call_soon_threadsafe(self._hold_if_busy)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._running and isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
            self._failed.add(self._nodes[self._running[run_id]].place)
        self.on_chain_end(None, run_id=run_id)

    # What nodes ask

    def call_tool(self, tool: Tool, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> Any:
        is_on_loop = asyncio._get_running_loop() is self._loop

        async def call() -> Any:
            _waiting_threads.update([] if is_on_loop else [call])
            try:
                return await self.perform(tool_step(tool, arguments, named, self.values, self.registry))
            finally:
                _waiting_threads.discard(call)

        return call_on(self._loop, call())

    def perform(self, step: Step[T]) -> Awaitable[T]:
        namespace = _APART.get() or ensure_config().get("metadata", {}).get(_NAMESPACE, "")
        return self._perform(self._nodes.get(namespace) or _Node(namespace), step)

    async def _perform(self, node: _Node, step: Step[T]) -> T:
        """A node's further try gets the results of its earlier ones. Only a step that failed is taken again."""
        if self._is_closed:
            raise asyncio.CancelledError
        node.asked[stem := encode([node.place, step.name, step.identity])] += 1
        call = stem + b"%d" % node.asked[stem]
        name = call + b" %d" % self._setbacks[call]
        if name not in self._taken:
            identity = [node.place, step.identity, node.asked[stem], self._setbacks[call]]
            self._taken[name] = self._loop.create_task(self._take(step, identity))
        task, failed_before = self._taken[name], set(self._failed)
        self._count_wait(node, 1)
        try:
            outcome: asyncio.Future[T] = self._loop.create_future()
            settle(outcome, step, await asyncio.shield(task), self.values)
            return outcome.result()
        except Rejected:
            raise
        except GraphBubbleUp as error:
            fix = "call it in the node, or make the tool `mutating`"
            raise NodeError(f"the tool '{step.name}' cannot call interrupt(): {fix}", permanent=True) from error
        except Exception:
            self._setbacks[call] += 1
            raise
        except asyncio.CancelledError:
            # LangGraph cancels the siblings of a node that fails, but a payment in flight has to finish.
            if self._failed <= failed_before:
                task.cancel()
                self._setbacks[call] += 1
            raise
        finally:
            self._count_wait(node, -1)

    async def _take(self, step: Step[Any], identity: Any) -> Unit:
        async def begin(context: NodeContext, key: str) -> None:
            self._acting.add(acting := self._loop.create_future())
            try:
                await step.begin(context, key)
            finally:
                self._acting.discard(acting)
                acting.set_result(None)

        taken: Step[Unit] = replace(step, identity=identity, begin=begin, read=lambda unit, _: unit)
        return await self._steps.perform(taken)

    # Staying in memory

    def _count_wait(self, node: _Node, change: int) -> None:
        node.waits += change
        self._waiting += change
        self._loop.call_soon(self._hold_if_busy)

    def _hold_if_busy(self) -> None:
        """A graph whose steps all wait is stopped. So while a node is at work, a step that never waits is open."""
        # If every thread waits, the other nodes are only queued, and so is all else in the process that needs one.
        may_hold = self._waiting and not self._is_closed and len(_waiting_threads) < _SHARED_THREADS
        nodes = [*self._nodes.values()] if may_hold else []
        is_busy = bool({node for node in nodes if not node.waits} - {node.parent for node in nodes})
        if is_busy and not self._hold:
            self._hold = asyncio.ensure_future(self._steps.perform(_NODES_AT_WORK))
        elif self._hold and not is_busy:
            self._hold.cancel()
            self._hold = None

    # What the graph's runner tells

    def begin_again(self) -> None:
        """After an interrupt a node must come the same way to its question, so its failed steps fail again."""
        self._setbacks.clear()

    async def finish_calls(self) -> None:
        self._is_closed = True
        if self._acting:
            await asyncio.wait(self._acting)

    def close(self) -> None:
        self._is_closed = True
        self._hold_if_busy()
        for task in self._taken.values():
            if not task.cancel():
                with suppress(asyncio.CancelledError):
                    task.exception()
