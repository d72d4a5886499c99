"""The tools of both tenants of the soak."""

import ctypes
import os
import time

from sealflow import tool
from tests.support.stress import unruly_app  # noqa: F401
from tests.support.stress.crash_app import note

ENDINGS = {error.__name__: error for error in (SystemExit, KeyboardInterrupt, StopIteration, GeneratorExit)}


@tool
def double_on_a_thread(n: int) -> dict:
    note()
    time.sleep(0.02)
    return {"n": 2 * n}


@tool
def raise_on_a_thread(name: str) -> None:
    raise ENDINGS[name]


@tool
async def raise_on_the_loop(name: str) -> None:
    raise ENDINGS[name]


@tool
def hang_while(path: str) -> None:
    note()
    while os.path.exists(path):
        time.sleep(0.5)


@tool
def sleep_with_the_gil(seconds: int) -> None:
    note()
    while seconds:
        seconds = ctypes.PyDLL(None).sleep(seconds)
