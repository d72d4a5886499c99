"""A function for a server that tests kill. Each call is noted in a file, which a kill does not lose."""

import asyncio
import os

from sealflow import approval, context, flow, random, sleep, tool


@tool
async def noted(name: str, seconds: float) -> str:
    with open(os.environ["EFFECTS_FILE"], "a") as effects:
        effects.write(f"{context().run_id} {name} {context().idempotency_key} {context().attempt}\n")
    await asyncio.sleep(seconds)
    return name


@flow
async def survivor_child(name: str) -> str:
    return await noted(name, 0.02)


@flow
async def survivor() -> list[str]:
    dice, order = await random(), []

    async def branch(name: str) -> None:
        for number in range(3):
            order.append(await noted(f"{name}{number}", dice.uniform(0, 0.05)))

    async def decided() -> None:
        await approval("Go on?")
        order.append(await noted("approved", 0))

    await asyncio.gather(branch("a"), branch("b"), decided(), sleep("100ms"))
    async with asyncio.timeout(3600):
        await survivor_child("child")
    # Its arguments hold the order in which the branches finished, so any other order in a replay is drift.
    await noted("-".join(order), 0.02)
    return sorted(order)
