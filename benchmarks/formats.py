"""What a node costs in Agent Spec and in Python classes, at two sizes: the figures should be about level."""

import tempfile
import time
from functools import partial

import uvloop

from benchmarks.reading import median_ms
from sealflow import Sealflow, load_flow, tool
from sealflow.graph import BaseNode, FlowDefinition, NodeResult
from tests.support.documents.agentspec import component, line, tool_node

N = {"n": "integer"}


@tool
async def successor(n: int) -> int:
    return n + 1


class Count(BaseNode):
    async def run(self, ctx):
        n = ctx.state.get("Count", 0) + 1
        return NodeResult(n, "Count" if n < ctx.input_data["to"] else None)


class Fill(BaseNode):
    async def run(self, ctx):
        return NodeResult([{"row": row} for row in range(20_000)], "Count")


def spec_chain(size):
    return line("chain", N, [tool_node(f"n{index}", "successor", N, N) for index in range(size)], N)


def cases(size):
    """A name, a flow, its input, and how many nodes it executes."""
    yield "Agent Spec chain of tools", load_flow(spec_chain(size)), {"n": 0}, size + 2
    for kind in ("MapNode", "ParallelMapNode"):
        each = component(kind, "each", subflow=spec_chain(1))
        yield f"Agent Spec {kind}", load_flow(each), {"iterated_n": list(range(size))}, 3 * size + 3
    for name, entry in (("class loop", "Count"), ("class loop beside a large state", "Fill")):
        definition = FlowDefinition(name=entry, entry_node=entry, nodes={"Count": Count(), "Fill": Fill()})
        yield name, load_flow(definition), {"to": size}, size


async def main():
    print(f"reading 1,000 Agent Spec nodes: {median_ms(partial(load_flow, spec_chain(1000))):.0f} ms")
    with tempfile.TemporaryDirectory() as folder:
        async with Sealflow(folder) as app:
            for size in (500, 5000):
                for name, flow, run_input, nodes in cases(size):
                    began = time.perf_counter()
                    run = await app.run(flow, run_input)
                    assert run.status == "completed", run.error
                    print(f"{name:<32} {size:>6,} {(time.perf_counter() - began) / nodes * 1e6:>8.0f} µs a node")


if __name__ == "__main__":
    uvloop.run(main())
