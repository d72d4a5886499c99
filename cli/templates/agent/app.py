"""A support agent, written with Pydantic AI. It looks orders up freely, and a person signs off each refund."""

import os

from pydantic_ai import Agent
from scripted_model import scripted_model

from sealflow import flow, tool
from sealflow.pydantic_ai import SealflowDurability

ORDERS = {"A-1": 25, "A-3": 900}


def order_total(order: str) -> int:
    """What the customer paid for an order, in EUR. It is 0 if there is no such order."""
    return ORDERS.get(order, 0)


# `mutating` asks a person first. `at_most_once` keeps a call that a crash cuts off from being made again.
@tool(mutating=True, at_most_once=True)
async def refund(order: str, amount: int) -> str:
    """Pay an amount in EUR back to the customer."""
    return f"Refunded {amount} EUR for order {order}."


agent = Agent(
    os.environ.get("AGENT_MODEL") or scripted_model,  # Such as AGENT_MODEL=openai:gpt-5, with OPENAI_API_KEY.
    name="support",
    instructions="You help a shop's customers. Refund an order in full if it arrived broken.",
    tools=[order_total, refund],
    capabilities=[SealflowDurability()],
)


@flow
async def help_customer(message: str) -> str:
    return (await agent.run(message)).output
