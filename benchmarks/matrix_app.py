"""The code of `matrix`'s flows. It imports little, as its start-up is part of what `sealflow run` is timed with."""

from sealflow import tool
from sealflow.graph import BaseNode, FlowDefinition, NodeResult, register_flow


@tool
async def carry(n: int, text: str) -> dict:
    return {"n": n + 1, "text": text}


class Carry(BaseNode):
    async def run(self, ctx):
        last = ctx.state.get("Carry", ctx.input_data)
        n = last["n"] + 1
        return NodeResult({"n": n, "text": last["text"]}, "Carry" if n < ctx.input_data["nodes"] else None)


register_flow(FlowDefinition(name="carrying", entry_node="Carry", nodes={"Carry": Carry()}))
