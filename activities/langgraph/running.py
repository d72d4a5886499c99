"""Runs a compiled graph as one durable step, in which its checkpoints, its nodes' steps and its requests are nested."""

import asyncio
from collections.abc import Generator, Mapping
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.pregel import Pregel
from langgraph.pregel._loop import PregelLoop

from sealflow.activities.errors import NodeError
from sealflow.activities.functions.definitions import FlowFunction, flow
from sealflow.activities.functions.steps import current_steps, durable_step
from sealflow.activities.langgraph.checkpointer import JournalSaver
from sealflow.activities.langgraph.node_steps import NodeSteps
from sealflow.activities.langgraph.records import Records
from sealflow.activities.langgraph.requests import answer_to, pass_breakpoint
from sealflow.activities.langgraph.serializing import dump, load
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.python_tools import NESTED_STEPS
from sealflow.flows.errors import RegistrationError

Graph = Pregel[Any, Any, Any, Any]

_SKIPPED = "which a crash would skip: call interrupt() in its node instead"


class _NothingToSave:
    """A finished future, for code that is async and for code that is not."""

    def result(self) -> None: ...

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


# With `durability="sync"`, LangGraph 1.3 waits for this even in a subgraph with `checkpointer=False`, which lacks it.
if not hasattr(PregelLoop, "_put_checkpoint_fut"):
    PregelLoop._put_checkpoint_fut = _NothingToSave()  # type: ignore[assignment]


def graph_flow(
    graph: Graph,
    name: str,
    *,
    config: RunnableConfig | None = None,
    context: Any = None,
    ask: Mapping[str, Any] | None = None,
    **options: Any,
) -> FlowFunction[..., Any]:
    """Make a compiled graph a flow, whose input and output are the graph's.

    `config`, `context` and `ask` are those of `run_graph`, and `options` are those of `@flow`.
    """
    _require_compiled(graph)

    async def run(**input: Any) -> Any:
        return await run_graph(graph, input, config=config, context=context, ask=ask)

    declared: FlowFunction[..., Any] = flow(name=name, **options)(run)
    return declared


async def run_graph(
    graph: Graph,
    input: Any,
    *,
    config: RunnableConfig | None = None,
    context: Any = None,
    ask: Mapping[str, Any] | None = None,
) -> Any:
    """In a `@flow`, run a compiled graph to its end, and return its output.

    `config` and `context` are passed to the graph. `ask` holds the options of its requests, such as `assign_to`.
    """
    _require_compiled(graph)
    as_json = partial(dump, conceal=partial(current_steps("run_graph()").values.as_json, subject="a secret"))
    given = as_json(input)

    async def work(node: NodeContext, key: str) -> Any:
        steps = NodeSteps(current_steps("run_graph()"))
        saver = JournalSaver(Records(node, key, steps.values))
        # A retry is another run, on the thread of the first.
        thread = saver.thread_id or (config or {}).get("configurable", {}).get("thread_id") or node.run_id
        settings = merge_configs(config, {"configurable": {"thread_id": thread}, "callbacks": [steps]})
        outer = NESTED_STEPS.set(steps)
        try:
            # LangGraph gives ids to the messages in its input, which must not change the caller's.
            return await _to_the_end(graph, saver, steps, load(given), settings, context, ask or {})
        except Exception:
            await steps.finish_calls()
            raise
        finally:
            steps.close()
            NESTED_STEPS.reset(outer)

    return await durable_step(graph.get_name(), given, work, dump=as_json, load=load)


async def _to_the_end(
    graph: Graph,
    saver: JournalSaver,
    steps: NodeSteps,
    input: Any,
    config: RunnableConfig,
    context: Any,
    options: Mapping[str, Any],
) -> Any:
    graph = graph.copy({"checkpointer": saver})
    passed = await pass_breakpoint(graph, config, options) if saver.thread_id else None
    while True:
        if saver.interrupts:
            await saver.resume(await asyncio.gather(*(answer_to(one, options) for one in saver.interrupts)))
        steps.begin_again()
        given = None if saver.thread_id else input
        result = await graph.ainvoke(given, config, context=context, durability="sync", version="v2")
        if result.interrupts:
            await saver.pause(result.interrupts)
            continue
        earlier, passed = passed, await pass_breakpoint(graph, config, options)
        if not (await graph.aget_state(config)).next:
            return result.value
        if passed in (None, earlier):
            # LangGraph finds only the subgraphs that a node's code names.
            raise NodeError(f"a subgraph has a breakpoint, {_SKIPPED}", permanent=True)


def _require_compiled(graph: Graph) -> None:
    if not isinstance(graph, Pregel):
        raise RegistrationError(f"a compiled graph is needed, and this is a {type(graph).__name__}. Fix: compile() it")
    for name, inner in graph.get_subgraphs(recurse=True):
        if isinstance(inner, Pregel) and (inner.interrupt_before_nodes or inner.interrupt_after_nodes):
            raise RegistrationError(f"the subgraph '{name}' has a breakpoint, {_SKIPPED}")
