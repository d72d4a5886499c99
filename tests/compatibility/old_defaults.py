"""Runs that hit each default which semantics 2 changed. Release 0.1.0 recorded them in `semantics_1/`:

    python -m tests.compatibility.old_defaults

Each flow begins with an approval, and is stored twice: run to its end, and still waiting at that approval.
"""

import asyncio
import json
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from sealflow import Sealflow, context, load_flow, tool
from sealflow.service.runs.forks import fork
from tests.compatibility.record import KEYS
from tests.support.documents.scripts import boom, js
from tests.support.flows import call, flow, node

FOLDER = Path(__file__).with_name("semantics_1")
GIVEN = {"total": "50,000", "amount": 50, "rows": [{"n": "5"}, {"n": "50"}, {"n": ""}, {"n": 7}]}
RETRY = {"retryPolicy": {"maxRetries": 1, "delayMs": 1}}
paid = []


@tool
async def old_pay(seconds: float = 0, amount: int = 0):
    paid.append(context().run_id)
    await asyncio.sleep(seconds)
    return "paid"


PAY = call("pay", "old_pay", {})
LARGE = {"name": "large", "conditions": [{"left": "{{trigger.amount}}", "operator": "gt", "right": 1000}]}
ABSENT = {"name": "large", "conditions": [{"left": "{{trigger.absent}}", "operator": "gt", "right": 1000}]}
CHECKED = "first>check check>review@true check>pay@false"
SELECTED = "first>check check>review@large check>pay@else"
FALLBACK = {"fallback": {"fallbackValue": 1, "continueOnFailure": True, "propagateError": True}}
FLOWS = {
    "merge": ([boom("a"), js("b"), node("all", "merge"), PAY], "first>a first>b a>all b>all all>pay"),
    "parallel": (
        [node("fan", "parallel"), boom("a"), js("b"), node("all", "merge"), PAY],
        "first>fan fan>a fan>b a>all b>all all>pay",
    ),
    "throws": ([node("check", "condition", condition="input.order.total > 1"), js("review"), PAY], CHECKED),
    "unparsed": ([node("check", "condition", condition="input.a > 1 and input.b"), js("review"), PAY], CHECKED),
    "no-number": ([node("check", "condition", condition="{{trigger.total}} > 1000"), js("review"), PAY], CHECKED),
    "selector": ([node("check", "selector", branches=[ABSENT]), js("review"), PAY], SELECTED),
    "switch": ([node("it", "switch", expression="input.a.b", cases=[{"value": "default"}]), PAY], "first>it it>pay"),
    "filter": (
        [js("rows", "return input.rows"), node("it", "filter_data", field="n", operator="gt", value=6)],
        "first>rows rows>it",
    ),
    "gap": ([node("ask", "human_approval", message="Pay {{trigger.absent}}?"), PAY], "first>ask ask>pay"),
    "own": ([node("ask", "human_approval", approvers=["ann"], approverGroups=["finance"]), PAY], "first>ask ask>pay"),
    "guardrails": ([node("it", "guardrails", checks=["pii", "toxicity"]), PAY], "first>it it>pay"),
    "notify": ([boom("a"), node("it", "error_handler", errorAction="notify")], "first>a a>it@error"),
    "rethrow": (
        [boom("a"), js("tidy", "return 1"), node("it", "error_handler", errorAction="rethrow")],
        "first>a a>tidy@error tidy>it",
    ),
    "loop-retry": ([node("each", "loop", count=2, **RETRY), PAY, boom("a")], "first>each each>pay pay>a"),
    "fallback": ([boom("a", errorRecovery=FALLBACK, **RETRY), PAY], "first>a a>pay"),
    "unknown": (
        [
            node("again", "retry_with_backoff", maxRetries=1, baseDelayMs=1, timeoutMs=300),
            call("pay", "old_pay", {"seconds": 30}, atMostOnce=True),
        ],
        "first>again again>pay",
    ),
}


async def approve_all(app, run_id):
    while (run := await app.wait(run_id)).status == "awaiting_approval":
        await app.approve(run_id)
    return run


async def record(data_dir):
    outcomes = {}
    async with Sealflow(data_dir, resume_all=True, settings=KEYS, user_id="ann") as app:
        for name, (nodes, edges) in FLOWS.items():
            first = [
                node("gate", "human_approval"),
                js("first", "return given", inputVariables={"given": "{{trigger}}"}),
            ]
            loaded = load_flow(flow([*first, *nodes], f"start>gate gate>first {edges}"))
            await app.run(loaded, GIVEN, id=f"open-{name}")
            run = await approve_all(app, await app.start(loaded, GIVEN, id=name))
            outcomes[name] = {"status": run.status, "output": run.output, "paid": paid.count(name)}
        size = [node("check", "selector", branches=[LARGE]), node("review", "human_approval"), PAY]
        await app.run(load_flow(flow(size, f"{SELECTED} review>pay".replace("first", "start"))), GIVEN, id="small")
        small = await app.runtime.services.runs.get("default", "small")
        await app.wait(
            (await fork(app.runtime, app.caller, small, "pay", run_input={"amount": 500_000}, run_id="large")).id
        )
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "facts.json").write_text(json.dumps({"recordedAt": time.time(), "outcomes": outcomes}, indent=1) + "\n")
    with closing(sqlite3.connect(Path(data_dir, "sealflow.db"))) as database:
        (FOLDER / "sealflow.sql").write_text("\n".join(database.iterdump()) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(record(scratch))
