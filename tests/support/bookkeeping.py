"""Tools that move money at a bank in memory, which ignores idempotency keys."""

import asyncio
from collections import defaultdict

import sealflow
from sealflow import NodeError, tool
from tests.support.flows import call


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


def refusal():
    return NodeError("refused", permanent=True)


def book(node_id, entry=None, **data):
    return call(node_id, "book_entry", {"entry": entry or node_id}, **data)


def undone_by(entry, **more):
    return {"tool": "book_entry", "arguments": {"entry": entry}, "retryPolicy": {"maxRetries": 1, "delayMs": 1}, **more}


def undoable(node_id, entry=None, **data):
    """An effect whose undo books a minus and its receipt."""
    return book(node_id, entry, compensate=undone_by("-{{output.receipt}}"), **data)


BOOKS = [Books()]


@tool
async def book_entry(entry: str) -> dict:
    await BOOKS[0].note(entry)
    return {"receipt": f"r-{entry}"}


@tool(mutating=True)
async def book_with_sign_off(entry: str) -> dict:
    return await book_entry(entry)
