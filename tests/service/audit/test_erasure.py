"""Redaction of a trace, and erasure of the same from the store."""

import json
import secrets
import unicodedata

import pytest

from sealflow import NodeContext, NodeError, Settings, tool
from sealflow import node as node_type
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.replay.replaying import replay
from sealflow.service.chat import turns
from sealflow.tracing import verify
from sealflow.tracing.redaction import Redaction
from tests.support.flows import call, chain, flow, node
from tests.support.people import new_tenant, signed_in
from tests.support.processes import stored_bytes
from tests.support.runs import events_in, eventually, sealed_run
from tests.support.stress.forgery import KEYS
from tests.support.triggers import ended_runs, runs_of, says, triggered

NAME = "Zoë Quennell"
directory = {"1": NAME}


@tool
def erasure_echo(value=None):
    return value


@tool
def erasure_shout(value: str):
    return value.upper()[::-1]


@node_type("erasure_lookup")
async def lookup(settings: Settings, context: NodeContext):
    name = directory[context.input["id"]]
    for piece in (name[:6], name[6:]):
        attempt_of(context).emit({"type": "node_stream", "delta": piece})
    return {"name": name, "padding": "x" * 20_000, "again": name}


@node_type("erasure_breaks_off")
async def breaks_off(settings: Settings, context: NodeContext):
    for piece in unicodedata.normalize("NFD", f"Dear {NAME}, your"):
        attempt_of(context).emit({"type": "node_stream", "delta": piece})
    raise NodeError("the stream broke off")


PEOPLE = flow(
    [
        node("lookup", "erasure_lookup"),
        call("shout", "erasure_shout", {"value": "{{steps.lookup.name}}"}),
        node("each", "loop", iterateOver="[1, 2]"),
        call("inner", "erasure_shout", {"value": "{{item}}{{steps.shout}}"}),
        call("apart", "erasure_echo", {"value": "nothing private"}),
    ],
    "start>lookup lookup>shout shout>each each>inner start>apart",
)


def redacted(trace, nodes=(), texts=()):
    redaction, lines = Redaction(nodes, texts), trace.split(b"\n")[:-1]
    for line in lines:
        redaction.survey(line)
    return b"".join((redaction.apply(line) if b"\t" in line else line) + b"\n" for line in lines)


def readable(trace):
    return {event.get("nodeId") or event["type"] for event in events_in(trace) if "redacted" not in event}


@pytest.mark.parametrize(
    "chosen", [{"nodes": ["lookup"]}, {"texts": [unicodedata.normalize("NFD", NAME.upper())]}], ids=["node", "text"]
)
async def test_redaction_covers_streams_and_all_that_was_derived_and_no_more(app, run_flow, chosen):
    run = await run_flow(PEOPLE, {"id": "1"})
    trace = redacted(run.trace, **chosen)
    assert readable(trace) == {"execution_start", "start", "apart"}
    verified = verify(trace, KEYS, allow_redacted=True)
    assert verified.seal == verify(run.trace, KEYS).seal
    assert (await replay(trace, verified, app.runtime.services.resources)).unchecked
    assert redacted(trace, ["lookup"]) == trace


async def test_a_text_is_found_in_a_stream_that_never_gave_it_whole(run_flow):
    run = await run_flow(chain(node("talk", "erasure_breaks_off")))
    assert readable(redacted(run.trace, texts=[NAME])) == {"execution_start", "start"}


async def test_a_redacted_approval_still_shows_its_verdict_and_replays(app, run_flow):
    run = await run_flow(chain(node("gate", "human_approval"), node("after", "text")))
    await app.approve(run.id, f"for {NAME}", user_id="ada")
    trace = redacted((await sealed_run(app, run.id)).trace, texts=[NAME])
    assert b'"ada"' not in trace and b'"approved":true' in trace
    await replay(trace, verify(trace, KEYS, allow_redacted=True), app.runtime.services.resources)


async def test_redacting_the_trigger_also_hides_the_input_that_it_repeats(run_flow):
    run = await run_flow(chain(call("a", "erasure_echo")), {"value": NAME})
    assert not readable(redacted(run.trace, ["start"]))
    assert readable(redacted(run.trace, ["a"])) == {"execution_start", "start"}


async def test_one_item_is_redacted_with_its_loops_result_and_without_its_siblings(run_flow):
    nodes = [node("each", "loop", iterateOver='["ab", "cd"]'), call("inner", "erasure_shout", {"value": "{{item}}"})]
    trace = redacted((await run_flow(chain(*nodes))).trace, texts=["ba"])
    assert b'"BA"' not in trace
    assert [event.get("output") for event in events_in(trace) if event["type"] == "node_complete"] == [
        {},
        None,
        "DC",
        None,
    ]


async def test_erasure_reaches_forks_and_the_databases_files_and_leaves_seals_valid(app, api):
    api, name = new_tenant(api), secrets.token_hex(12)
    directory["2"] = name
    parent = (await api.finished(await api.start(await api.save(PEOPLE), {"id": "2"})))["id"]
    family = [parent]
    for _ in range(2):
        forked = await api.ok("POST", f"/api/workflows/executions/{family[-1]}/fork", {"nodeId": "each"})
        family.append((await api.finished(forked["executionId"]))["id"])
    before = [await api.trace(run_id) for run_id in family]
    assert all(name.encode() in trace for trace in before)

    path = f"/api/workflows/executions/{parent}/erase"
    done = await api.ok("POST", path, {"containing": [name]})
    assert [run["executionId"] for run in done["erased"]] == family
    for run_id, old in zip(family, before, strict=True):
        trace = await api.trace(run_id)
        verified = verify(trace, KEYS, allow_redacted=True)
        assert verified.seal == verify(old, KEYS).seal
        await replay(trace, verified, app.runtime.services.resources)
        assert (await api.execution(run_id))["output"] is None
    assert b"nothing private" in await api.trace(parent)
    assert_stored_nowhere(app, name, name[6:], name.upper()[::-1])

    assert {run["events"] for run in (await api.ok("POST", path, {"containing": [name]}))["erased"]} == {0}
    rows = await app.runtime.services.database.read(
        "SELECT entry FROM ledger WHERE tenant = ? ORDER BY key", (api.tenant,)
    )
    assert [entry["executionId"] for (row,) in rows if (entry := json.loads(row))["type"] == "erasure"] == family
    assert (await api.send("POST", f"/api/workflows/executions/{parent}/fork", {"nodeId": "each"})).status == 409


async def test_erasure_reaches_the_published_events_that_started_and_woke_a_run(app, api):
    api, first, second = new_tenant(api), secrets.token_hex(12), secrets.token_hex(12)
    document = chain(node("wait", "wait_for_event", event="paid", correlationKey="order 1"))
    document["nodes"][0]["data"] = {"triggerType": "event", "triggerConfig": {"event": "ordered"}}
    flow_id = await api.save(document)
    ordered = {"id": "e1", "name": "ordered", "data": {"who": first}}
    await api.ok("POST", "/api/events", ordered)
    await api.ok("POST", "/api/events", {"name": "paid", "correlationKey": "order 1", "data": second})

    async def runs():
        return (await api.ok("GET", f"/api/workflows/{flow_id}/executions"))["executions"]

    run = await api.finished((await eventually(runs))[0]["id"])
    assert second in json.dumps(run["output"])
    await api.ok("POST", f"/api/workflows/executions/{run['id']}/erase")
    assert_stored_nowhere(app, first, second)
    rows = await app.runtime.services.database.read("SELECT data, address FROM events WHERE tenant = ?", (api.tenant,))
    assert [(bytes(data), address) for data, address in rows] == [(b"null", None)] * 2
    await api.ok("POST", "/api/events", ordered)
    assert len(await runs()) == 1


async def test_erasure_takes_what_a_run_wrote_to_a_memory_and_leaves_the_rest(app, tenant):
    memory, erased = {"memoryId": "notes"}, secrets.token_hex(12)
    for text in ("kept", erased):
        run = await tenant.run_node("conversation_memory", {"content": text}, operation="write", **memory)
    assert run.output["total"] == 2
    await tenant.api.ok("POST", f"/api/workflows/executions/{run.id}/erase")
    left = await tenant.output_of("conversation_memory", operation="read", **memory)
    assert [message["content"] for message in left["messages"]] == ["kept"]
    assert_stored_nowhere(app, erased)


def assert_stored_nowhere(app, *texts):
    content = stored_bytes(app)
    assert [text for text in texts if text.encode() in content] == []


async def test_erasing_everything_also_forgets_who_started_the_run(api):
    api = new_tenant(api).acting(user="zoe")
    run = await api.finished(await api.start(await api.save(PEOPLE), {"id": "1"}))
    await api.ok("POST", f"/api/workflows/executions/{run['id']}/erase")
    assert not readable(await api.trace(run["id"]))
    assert (run["started_by"], (await api.execution(run["id"]))["started_by"]) == ("zoe", None)


async def test_a_mistaken_or_untimely_erasure_erases_nothing(api):
    api = new_tenant(api)
    run_id = (await api.finished(await api.start(await api.save(PEOPLE), {"id": "1"})))["id"]
    path = f"/api/workflows/executions/{run_id}/erase"
    for order in ({"nodes": ["lokup"]}, {"node": ["lookup"]}, {"containing": [" "]}):
        assert (await api.send("POST", path, order)).status == 400
    assert (await (await signed_in(api, "eve", "editor", "auditor")).send("POST", path)).status == 403
    assert (await new_tenant(api).send("POST", path)).status == 404
    waits = PEOPLE | {"nodes": [*PEOPLE["nodes"][:-1], node("apart", "wait", duration=1, unit="days")]}
    forked = await api.ok("POST", path.replace("erase", "fork"), {"nodeId": "apart", "definition": waits})
    refused = await api.send("POST", path)
    assert refused.status == 409 and forked["executionId"] in refused.json["error"]
    verify(await api.trace(run_id), KEYS)


async def say(api, flow_id, message):
    return await api.ok("POST", f"/api/workflows/{flow_id}/chat", {"message": message, "conversation_id": "c"})


async def erased_by(api, run_id, **order):
    done = await api.ok("POST", f"/api/workflows/executions/{run_id}/erase", order)
    return [run["executionId"] for run in done["erased"] if run["events"]]


async def test_erasure_reaches_the_later_turns_that_carry_what_was_said_and_no_others(app, api):
    api, name = new_tenant(api), secrets.token_hex(12)
    flow_id = await api.save(says("you said {{trigger.message}}"))
    said = [(await say(api, flow_id, message))["execution_id"] for message in ("before", name, "then", "again")]
    forked = (await api.ok("POST", f"/api/workflows/executions/{said[3]}/fork", {"nodeId": "end"}))["executionId"]
    await api.finished(forked)
    await api.ok("POST", f"/api/workflows/{flow_id}/conversations/c/clear")
    await say(api, flow_id, "afresh")
    assert await erased_by(api, said[1], containing=[name]) == [*said[1:], forked]
    assert_stored_nowhere(app, name)
    assert (await say(api, flow_id, "on we go"))["reply"] == "you said on we go"
    told = (await api.ok("GET", f"/api/workflows/{flow_id}/conversations/c"))["conversation"]["turns"]
    assert [turn["message"] for turn in told] == ["on we go", "afresh", None, None, None, "before"]


async def test_a_turn_that_read_its_history_just_before_an_erasure_does_not_bring_it_back(app, api, monkeypatch):
    api, name = new_tenant(api), secrets.token_hex(12)
    flow_id = await api.save(says("noted"))
    first, exchange = await say(api, flow_id, name), turns.Chat.exchange

    async def then_erase(chat, turn):
        monkeypatch.setattr(turns.Chat, "exchange", exchange)
        found = await exchange(chat, turn)
        await erased_by(api, first["execution_id"])
        return found

    monkeypatch.setattr(turns.Chat, "exchange", then_erase)
    assert (await say(api, flow_id, "next"))["reply"] == "noted"
    assert_stored_nowhere(app, name)


async def test_erasure_follows_an_output_through_the_runs_that_it_triggered(app, api):
    api, name = new_tenant(api), secrets.token_hex(12)
    document = flow([node("end", "end", reply="{{trigger.who}}"), node("aside", "text")], "start>end start>aside")
    flows = [await api.save(document)]
    for _ in range(2):
        follower = triggered("workflow_finished", says("{{trigger.sourceOutput}}"), sourceWorkflowId=flows[-1])
        flows.append(await api.save(follower))
    await api.start(flows[0], {"who": name})
    runs = [(await ended_runs(api, flow_id, 1))[0] for flow_id in flows]
    assert name in runs[2]["output"]["reply"]
    assert await erased_by(api, runs[0]["id"], nodes=["aside"]) == [runs[0]["id"]]
    assert await erased_by(api, runs[0]["id"], containing=[name]) == [run["id"] for run in runs]
    assert_stored_nowhere(app, name)


async def test_a_triggered_run_that_still_needs_its_copy_holds_the_whole_erasure_back(api):
    api = new_tenant(api)
    source = await api.save(says("done"))
    waits = chain(node("wait", "wait", duration=1, unit="days"))
    follower = await api.save(triggered("workflow_finished", waits, sourceWorkflowId=source))
    run_id = await api.start(source)
    (waiting,) = await eventually(lambda: runs_of(api, follower))
    refused = await api.send("POST", f"/api/workflows/executions/{run_id}/erase")
    assert refused.status == 409 and waiting["id"] in refused.json["error"]
    verify(await api.trace(run_id), KEYS)
