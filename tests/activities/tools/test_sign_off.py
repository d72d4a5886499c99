import itertools
import json

import pytest

from sealflow import InvalidFlow, NodeContext, Settings, context, load_flow, tool
from sealflow import node as node_type
from sealflow.activities.tools.calling import ToolCallFailed, ToolRef, bind_tools, call_tool
from sealflow.flows.errors import Forbidden
from sealflow.replay.replaying import Diverged, replay
from sealflow.tracing import verify
from sealflow.tracing.collector import TraceCollector
from tests.support.flows import call, chain, node
from tests.support.runs import audited

payments = {}
clock = itertools.count()


@tool(mutating=True)
def disburse(amount: int, key: str = ""):
    payments.setdefault(context().run_id, []).append((amount, key) if key else amount)
    return "paid"


class Paying(Settings):
    drifts: bool = False


@node_type("test_paying_agent", slow=True, tools=lambda settings: ["disburse"])
async def paying_agent(settings: Paying, context: NodeContext):
    (pay,) = await bind_tools(context, [ToolRef(name="disburse")])
    amounts = [100 + next(clock)] if settings.drifts else [1, 2]

    async def outcome(key, amount):
        try:
            return await call_tool(context, pay, {"amount": amount}, key=key)
        except ToolCallFailed as failure:
            return str(failure)

    return await context.gather(outcome(f"call {n}", amount) for n, amount in enumerate(amounts))


PAY = call("pay", "disburse", {"amount": 40})


async def test_a_mutating_tool_runs_only_after_its_sign_off(app, run_flow):
    approved, rejected = await run_flow(chain(PAY)), await run_flow(chain(PAY))
    assert approved.status == "awaiting_approval" and approved.id not in payments
    assert approved.of("approval_required")[0]["arguments"] == {"amount": 40, "key": ""}
    await app.approve(approved.id)
    await app.reject(rejected.id, "not today", user_id="bo")
    approved, rejected = [await audited(app, await app.wait(run.id)) for run in (approved, rejected)]
    assert (approved.output, payments[approved.id]) == ("paid", [40])
    assert rejected.error == "the call of 'disburse' was rejected by bo: not today" and rejected.id not in payments


async def test_a_waiver_is_for_one_tool_and_shows_in_the_trace(run_flow):
    run = await run_flow(chain(PAY, settings={"signOff": {"waive": ["disburse"]}}))
    assert run.output == "paid" and run.of("tool_authorized")[0]["waived"]
    assert (await run_flow(chain(PAY, settings={"signOff": {"waive": ["other"]}}))).status == "awaiting_approval"
    with pytest.raises(InvalidFlow, match="aprovers"):
        load_flow(chain(PAY, settings={"signOff": {"aprovers": ["ada"]}}))


async def test_an_agent_waits_for_each_call_and_hears_of_a_rejection(app):
    run = await app.run(
        load_flow(chain(node("agent", "test_paying_agent"), settings={"signOff": {"approvers": ["ada"]}}))
    )
    ids = {request["arguments"]["amount"]: request["id"] for request in run.waiting_for}
    with pytest.raises(Forbidden):
        await app.approve(run.id, request=ids[1], user_id="bo")
    await app.approve(run.id, request=ids[2], user_id="ada")
    await app.reject(run.id, "no", request=ids[1], user_id="ada")
    run = await audited(app, await app.wait(run.id))
    assert run.output == ["the call of 'disburse' was rejected by ada: no", "paid"]
    assert payments[run.id] == [2]


async def test_the_arguments_that_were_shown_are_the_ones_executed(app):
    run = await app.run(load_flow(chain(node("agent", "test_paying_agent", drifts=True))))
    await app.approve(run.id)
    await audited(app, await app.wait(run.id))
    assert payments[run.id] == [run.waiting_for[0]["arguments"]["amount"]]


async def test_an_approver_sees_no_secret_and_the_tool_still_gets_it(app, settings):
    await settings(SEALFLOW_SECRET_BANK="the-bank's-key")
    run = await app.run(load_flow(chain(call("pay", "disburse", {"amount": 3, "key": "{{secret:BANK}}"}))))
    assert run.waiting_for[0]["arguments"]["key"] == "[redacted:BANK]"
    await app.approve(run.id)
    assert b"bank's" not in (await audited(app, await app.wait(run.id))).trace
    assert payments[run.id] == [(3, "the-bank's-key")]


async def replay_forgery(app, run, forge):
    """Replays the trace as someone who holds the signing key could rewrite it."""
    services = app.runtime.services
    collector, moved = TraceCollector("default", run.id), {}
    lines = [line for line in run.trace.splitlines() if line.startswith(b'{"type":"flow"')]
    for event in filter(None, map(forge, run.events)):
        moved[event["seq"]] = collector.count
        public = {name: value for name, value in event.items() if name != "salt"} | {"seq": collector.count}
        if "inputs" in public:
            public["inputs"] = [moved[seq] for seq in public["inputs"]]
        lines.append(collector.add(json.dumps(public, separators=(",", ":")).encode(), event["salt"], b"{}"))
    trace = b"\n".join([*lines, collector.seal(services.keys, final=True).line(), b""])
    await replay(trace, verify(trace, services.keys), services.resources)


WAITING = {
    "approval_required",
    "approval_received",
    "execution_paused",
    "execution_resumed",
    "node_waiting",
    "node_resume",
}


def without(*kinds):
    return lambda event: None if event["type"] in kinds else event


def changing(kind, **fields):
    return lambda event: event | fields if event["type"] == kind else event


QUORUM = {"approvers": ["ada", "bo"], "requiredCount": 2}
FORGERIES = [
    without("approval_received"),
    without(*WAITING),
    without(*WAITING, "tool_authorized"),
    lambda event: None if event.get("partial") else event,
    lambda event: changing("approval_required", requiredCount=1)(event) if not event.get("partial") else None,
    lambda event: None if event["type"] in WAITING else changing("tool_authorized", waived=True)(event),
    changing("approval_received", by={"userId": "ada"}),
    lambda event: event | {"by": {"userId": "mallory"}} if event.get("partial") else event,
    changing("approval_required", approvers=[]),
    changing("approval_received", digest="0" * 64),
]


@pytest.mark.parametrize(
    "document",
    [
        chain(node("gate", "human_approval", **QUORUM)),
        chain(PAY, settings={"signOff": QUORUM}),
        chain(node("agent", "test_paying_agent", drifts=True), settings={"signOff": QUORUM}),
    ],
    ids=["gate", "tool", "agent"],
)
async def test_replay_refuses_a_signed_trace_whose_approval_was_removed_or_weakened(app, document):
    run = await app.run(load_flow(document))
    for user_id in ("ada", "bo"):
        await app.approve(run.id, user_id=user_id)
    run = await audited(app, await app.wait(run.id))
    await replay_forgery(app, run, lambda event: event)
    for forge in FORGERIES:
        with pytest.raises(Diverged):
            await replay_forgery(app, run, forge)


async def test_agent_spec_states_its_rules_in_its_metadata(run_flow):
    amount = [{"title": "amount", "type": "integer"}]
    parts = {
        "start": {"component_type": "StartNode", "inputs": amount, "outputs": amount},
        "pay": {
            "component_type": "ToolNode",
            "tool": {"component_type": "ServerTool", "name": "disburse", "inputs": amount},
        },
        "end": {"component_type": "EndNode"},
    }
    start, pay, end = ({"$component_ref": name} for name in parts)
    document = {
        "component_type": "Flow",
        "name": "paying",
        "start_node": start,
        "nodes": [start, pay, end],
        "control_flow_connections": [
            {"component_type": "ControlFlowEdge", "name": "edge", "from_node": source, "to_node": target}
            for source, target in ((start, pay), (pay, end))
        ],
        "$referenced_components": {name: part | {"id": name, "name": name} for name, part in parts.items()},
    }
    assert (await run_flow(document, {"amount": 5})).status == "awaiting_approval"
    waived = await run_flow(document | {"metadata": {"sealflow": {"signOff": {"waive": ["disburse"]}}}}, {"amount": 5})
    assert (waived.status, payments[waived.id]) == ("completed", [5])
