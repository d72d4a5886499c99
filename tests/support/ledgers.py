"""Tools that move money at a bank in memory, which ignores idempotency keys."""

import asyncio
from collections import defaultdict

import sealflow
from sealflow import NodeError, tool


class Books:
    """What one test's tools have done, and the faults that they are to have."""

    def __init__(self):
        self.entries, self.keys, self.faults = [], defaultdict(list), defaultdict(list)
        self.entered, self.gate = asyncio.Event(), asyncio.Event()

    async def note(self, entry):
        """A fault is an exception to raise before acting, `lost` for a lost reply, or `slow` to wait at the gate."""
        self.keys[entry].append(sealflow.context().idempotency_key)
        fault = self.faults[entry].pop(0) if self.faults[entry] else None
        if isinstance(fault, Exception):
            raise fault
        self.entries.append(entry)
        if fault == "lost":
            raise TimeoutError("no reply")
        if fault == "slow":
            self.entered.set()
            await self.gate.wait()


REFUSED = NodeError("refused", permanent=True)
BOOKS = [Books()]


@tool
async def book_entry(entry: str) -> dict:
    await BOOKS[0].note(entry)
    return {"receipt": f"r-{entry}"}


@tool(mutating=True)
async def book_with_sign_off(entry: str) -> dict:
    return await book_entry(entry)
