"""Tools that misbehave. Each notes what it does in the file that it is given."""

import asyncio
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

from pydantic import BaseModel, SecretStr

from sealflow import NodeError, context, tool


def note(log, word):
    with open(log, "a") as file:
        file.write(f"{word}\n")


def noted(log):
    return Path(log).read_text().split() if Path(log).exists() else []


async def gate(log):
    while "go" not in noted(log):
        await asyncio.sleep(0.02)


def crash():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), signal.SIGSEGV)


@tool
async def unruly_bystander(log: str, name: str) -> str:
    note(log, name)
    await gate(log)
    return context().idempotency_key


@tool
def unruly_poison(log: str) -> None:
    note(log, "poison")
    crash()


@tool
async def unruly_subtask() -> None:
    async def leave():
        sys.exit(3)

    await asyncio.gather(leave())


class Order(BaseModel):
    cents: int
    token: SecretStr | None = None


@tool(isolated=True)
async def unruly_isolated(log: str, does: str, order: Order | None = None) -> object:
    note(log, os.getpid())
    match does:
        case "hang":
            note(log, subprocess.Popen(["sleep", "600"]).pid)
            time.sleep(600)
        case "crash":
            crash()
        case "exit":
            os._exit(0)
        case "refuse":
            raise NodeError("declined", status=402)
        case "lose the reply":
            raise ValueError("no answer") from TimeoutError()
        case "return a lambda":
            return lambda: 1
    return {"order": Order(cents=order.cents + 1, token="t" * 20), "run": context().run_id, "large": "x" * 300_000}
