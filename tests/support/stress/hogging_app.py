"""Tools that hold something which the whole process needs."""

import asyncio
import ctypes
import os
import threading

from sealflow import tool
from tests.support.stress.crash_app import note


@tool
async def hold_every_thread() -> None:
    blocked = [asyncio.create_task(asyncio.to_thread(threading.Event().wait)) for _ in range(100)]
    await asyncio.sleep(0)
    note()
    await asyncio.wait(blocked)


@tool
async def use_a_thread() -> int:
    return await asyncio.to_thread(abs, -1)


@tool
def hold_the_gil() -> str:
    """Stays in one C call until the test opens the FIFO `<EFFECTS_FILE>.fifo`."""
    note()
    ctypes.PyDLL(None).open(os.fsencode(os.environ["EFFECTS_FILE"] + ".fifo"), os.O_RDONLY)
    return "through"
