"""LangGraph with `durability="sync"`: each step's checkpoint is written before the next step starts."""

import operator
import os
import uuid
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated, TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from benchmarks.contenders import Contender, on_threads


class State(TypedDict):
    n: Annotated[int, operator.add]


async def increment(state: State):
    return {"n": 1}


def increment_on_thread(state: State):
    return {"n": 1}


def graph_of(work, node):
    graph = StateGraph(State)
    if work.shape == "chain":
        graph.add_sequence([(f"n{index}", node) for index in range(work.nodes)])
        return graph.add_edge(START, "n0")
    graph.add_node("n0", node)
    if work.shape == "fan-out":
        return graph.add_conditional_edges(START, lambda state: [Send("n0", state) for _ in range(work.nodes)])
    return graph.add_edge(START, "n0").add_conditional_edges(
        "n0", lambda state: "n0" if state["n"] < work.nodes else END
    )


async def open_saver(stack, folder, variant):
    if "PostgreSQL" not in variant:
        path = f"{folder}/langgraph.sqlite"
        if "threads" in variant:
            return stack.enter_context(SqliteSaver.from_conn_string(path))
        return await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(path))
    url = os.environ["BENCHMARK_POSTGRES"]
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
    pool = {"min_size": 8, "kwargs": {"autocommit": True, "prepare_threshold": 0}}
    if "threads" in variant:
        return PostgresSaver(stack.enter_context(ConnectionPool(url, **pool)))
    if "pool" in variant:
        return AsyncPostgresSaver(await stack.enter_async_context(AsyncConnectionPool(url, open=False, **pool)))
    return await stack.enter_async_context(AsyncPostgresSaver.from_conn_string(url))


@asynccontextmanager
async def start(work, folder, variant):
    def options():
        config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": work.nodes + 10}
        return {"config": config, "durability": "sync"}

    async def run():
        return (await graph.ainvoke({"n": 0}, **options()))["n"]

    async with AsyncExitStack() as stack:
        threads = "threads" in variant
        saver = await open_saver(stack, folder, variant)
        graph = graph_of(work, increment_on_thread if threads else increment).compile(checkpointer=saver)
        yield Contender(on_threads(work, lambda: graph.invoke({"n": 0}, **options())["n"]) if threads else run)
