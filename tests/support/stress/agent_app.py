"""An agent of Pydantic AI for a server that tests kill. Each turn and call is noted in a file, as in `function_app`."""

import asyncio
import os

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from sealflow import context, flow, tool
from sealflow.pydantic_ai import SealflowDurability

TURNS = 3


async def note(name: str) -> str:
    with open(os.environ["EFFECTS_FILE"], "a") as effects:
        effects.write(f"{context().run_id} {name} {context().idempotency_key} {context().attempt}\n")
    await asyncio.sleep(0.02)
    return name


async def respond(messages, info):
    """Each turn makes three calls at once. In the second, one of them waits for a person."""
    number = len(messages) // 2
    said = TextPart(await note(f"turn{number}"))
    tools = ("plain", "ours", "guarded" if number == 1 else "plain") if number < TURNS else ()
    calls = [ToolCallPart(one, {"name": f"call{number}{place}"}) for place, one in enumerate(tools)]
    return ModelResponse([said, *calls])


@tool(name="agent_noted")
async def ours(name: str) -> str:
    return await note(name)


agent = Agent(FunctionModel(respond), name="clerk", tools=[ours], capabilities=[SealflowDurability()])
agent.tool_plain(name="plain")(note)
agent.tool_plain(name="guarded", requires_approval=True)(note)


@flow
async def surviving_agent() -> list[str]:
    parts = [part for message in (await agent.run("Go")).all_messages() for part in message.parts]
    return sorted(part.content for part in parts if part.part_kind == "tool-return")
