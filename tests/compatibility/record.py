"""Records what this release stores, for later releases to be held to: `python -m tests.compatibility.record`.

It writes `stored/<version>/`. Once that version is released, its folder is never recorded again.
"""

import asyncio
import json
import os
import sqlite3
import tempfile
import time
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from sealflow import Sealflow, approval, flow, load_flow, tool
from sealflow.service.audit.ledger import checkpoint_of, export
from sealflow.service.temporal.dispatcher import workflow_id
from tests.support.flows import chain, node
from tests.support.processes import SETTINGS
from tests.support.runs import eventually, run_to_end

STORED = Path(__file__).with_name("stored")
KEYS = SETTINGS | {"SEALFLOW_ENCRYPTION_KEY": "an-encryption-key-that-only-tests-use"}
SECRET = ("default", "secret/bank", "a stored value")
ORDER = {"order": 7812}
FLOW = chain(node("before", "text"), node("gate", "human_approval", message="Refund?"), node("after", "text"))
booked = []


@tool(register=False)
async def stored_release(order: int) -> None:
    booked.append(("release", order))


@tool(undo=stored_release, register=False)
async def stored_reserve(order: int) -> int:
    booked.append(("reserve", order))
    return order + 1


@flow(on_failure="hold", register=False)
async def stored_function(order: int) -> int:
    reservation = await stored_reserve(order)
    await approval("Ship it?")
    return reservation


CODE = {"tools": [stored_reserve, stored_release], "flows": [stored_function]}
"""The code of the runs `function`, which waits, and `held`, which has failed with its effect standing."""


async def record(data_dir, folder):
    async with Sealflow(data_dir, resume_all=True, settings=KEYS, **CODE) as app:
        services, worker = app.runtime.services, await app.runtime.worker()
        await services.database.write(services.vault.put(*SECRET))
        finished = await run_to_end(app, chain(node("only", "text")), ORDER, id="finished")
        await app.run(stored_function, ORDER, id="function", labels={"shop": "berlin"})
        await app.run(stored_function, ORDER, id="held")
        await app.reject("held")
        await app.wait("held")
        await app.run(load_flow(FLOW), ORDER, id="waiting")
        waiting = await services.runs.get("default", "waiting")
        await eventually(lambda: worker.dispatcher.last_seen(waiting))
        history = await worker.client.get_workflow_handle(workflow_id(waiting)).fetch_history()
        checkpoint = await checkpoint_of(services, "default")
        exported = [piece async for piece in await export(services, "default", "2000", "3000", None)]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "finished.jsonl").write_bytes(finished.trace)
    (folder / "export.zip").write_bytes(b"".join(exported))
    compact = json.dumps(json.loads(history.to_json()))
    (folder / "history.json").write_text(compact.replace(f"@{os.uname().nodename}", "@host") + "\n")
    facts = {"recordedAt": time.time(), "ledgerSize": checkpoint.size, "ledgerRoot": checkpoint.root}
    (folder / "facts.json").write_text(json.dumps(facts) + "\n")
    with closing(sqlite3.connect(Path(data_dir, "sealflow.db"))) as database:
        (folder / "sealflow.sql").write_text("\n".join(database.iterdump()) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(record(scratch, STORED / version("sealflow")))
