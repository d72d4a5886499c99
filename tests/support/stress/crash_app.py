"""Tools for a server that tests kill. Each call is noted in a file, which a kill does not lose."""

import asyncio
import os
import time

from sealflow import context, tool


def note():
    call = context()
    with open(os.environ["EFFECTS_FILE"], "a") as effects:
        effects.write(f"{call.run_id} {call.node_id} {call.idempotency_key} {call.attempt}\n")


@tool
async def effect(seconds: float = 0.0, n: int = 0) -> dict:
    note()
    await asyncio.sleep(seconds)
    return {"n": n + 1}


@tool
async def gated() -> str:
    """Runs until the test creates the file `<EFFECTS_FILE>.go`."""
    note()
    while not os.path.exists(os.environ["EFFECTS_FILE"] + ".go"):
        await asyncio.sleep(0.02)
    return "through"


@tool
async def block_the_loop(seconds: float) -> None:
    note()
    time.sleep(seconds)


@tool
def large(size: int) -> str:
    note()
    return os.urandom(size // 2).hex()
