"""A LangGraph graph for a server that tests kill. Its nodes note each start in the file that its tools write to."""

import os
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from sealflow import approval, context, tool
from sealflow.langgraph import graph_flow


class State(TypedDict):
    done: Annotated[list[str], lambda done, more: sorted({*done, *more})]


def note(name):
    with open(os.environ["EFFECTS_FILE"], "a") as effects:
        effects.write(f"{context().run_id} {name} {context().idempotency_key} {context().attempt}\n")


@tool
def noted_by_graph(name: str) -> str:
    note(name)
    return name


def plain_node(name):
    def node(state):
        note(f"node-{name}")
        return {"done": [noted_by_graph(name), noted_by_graph(f"{name}-again")][:1]}

    return node


def branch(letter):
    builder = StateGraph(State).add_sequence([(name, plain_node(name)) for name in (f"{letter}0", f"{letter}1")])
    return builder.add_edge(START, f"{letter}0").compile()


async def approved(state):
    note("node-approved")
    await noted_by_graph("before-approval")
    await approval("Go on?")
    return {"done": [await noted_by_graph("approved")]}


def asked(state):
    note("node-asked")
    return {"done": [noted_by_graph("asked"), interrupt("first"), interrupt("second")]}


builder = StateGraph(State).add_node("last", plain_node("last"))
for name, node in {"a": branch("a"), "b": branch("b"), "approved": approved, "asked": asked}.items():
    builder.add_node(name, node).add_edge(START, name)
graph_flow(builder.add_edge(["a", "b", "approved", "asked"], "last").compile(), "graph_survivor")
