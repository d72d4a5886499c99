"""Effects with undos, for a server that tests kill. Each call is noted in a file, which a kill does not lose."""

import asyncio
import os

from sealflow import NodeError, context, flow, sleep, tool


async def note(order: str, kind: str, name: str, effect_key: str = "-") -> None:
    with open(os.environ["EFFECTS_FILE"], "a") as effects:
        effects.write(f"{order} {kind} {name} {context().idempotency_key} {effect_key}\n")
    await asyncio.sleep(0.03)


@tool
async def saga_undo(order: str, name: str, effect_key: str) -> None:
    await note(order, "undo", name, effect_key)


@tool
async def saga_effect(order: str, name: str) -> str:
    await note(order, "do", name)
    return name


@tool(undo=saga_undo)
async def saga_step(order: str, name: str) -> None:
    await note(order, "do", name)


@tool
async def saga_input(order: str, item: int) -> dict:
    return {"order": order, "item": item}


@tool
async def saga_check(order: str, fate: str, name: str) -> None:
    """Fails if the fate names it. An order's id is that of its first run, and `hold` fails in no other."""
    if name in fate and (name != "hold" or context().run_id == order):
        await note(order, "failure", name)
        raise NodeError("refused", permanent=True)


@flow
async def saga_item(order: str, item: int) -> None:
    await saga_step(order, f"c{item}")
    await saga_step(order, f"d{item}")


@flow(on_failure="hold")
async def saga_held(order: str, fate: str) -> None:
    await saga_check(order, fate, "hold")


@flow
async def saga(order: str, fate: str) -> None:
    await saga_step(order, "a")
    for item in range(2):
        await saga_step(order, f"b{item}")
        await saga_item(order, item)
    await saga_held(order, fate)
    await saga_step(order, "e")
    await saga_check(order, fate, "fail")
    if fate == "cancel":
        await sleep("1d")
