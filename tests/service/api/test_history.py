import json

from tests.support.documents.scripts import boom, js
from tests.support.flows import chain, flow, node
from tests.support.people import new_tenant


async def test_runs_are_found_by_flow_status_person_and_date(api):
    tenant = new_tenant(api)
    quick, gated = await tenant.save(chain(), "quick"), await tenant.save(chain(node("gate", "approval")), "gated")
    first = await tenant.finished(await tenant.acting(user="ada").start(quick))
    second = (await tenant.acting(user="bo").ok("POST", f"/api/workflows/{gated}/execute"))["execution"]

    async def found(path="", user=None, **query):
        page = await tenant.acting(user=user).ok("GET", f"/api/workflows/executions{path}", params=query)
        return [run["id"] for run in page["executions"]]

    assert await found(since="2000-01-01") == [second["id"], first["id"]]
    assert await found(flow_name="quick") == await found(until=second["started_at"]) == [first["id"]]
    assert await found("/mine", "ada") == await found(started_by="ada") == [first["id"]]
    assert await found(status="awaiting_approval") == await found(since=second["started_at"]) == [second["id"]]
    assert await found("/mine") == []


async def test_a_cursor_neither_repeats_nor_misses_a_run_while_more_start(api):
    tenant = new_tenant(api)
    flow_id = await tenant.save(chain())
    runs, seen, query = [await tenant.start(flow_id) for _ in range(5)], [], {"limit": 2}
    while query.get("cursor", True):
        page = await tenant.ok("GET", f"/api/workflows/{flow_id}/executions", params=query)
        seen += [run["id"] for run in page["executions"]]
        query["cursor"] = page["next_cursor"]
        await tenant.start(flow_id)
    assert seen == runs[::-1]


async def test_the_log_has_a_span_for_each_node_and_can_be_filtered(api):
    flow_id = await api.save(chain(node("parse", "parse_json", input="{{nothing}}{")))
    run = await api.finished(await api.acting(user="ada").start(flow_id))
    whole = await api.ok("GET", f"/api/workflows/{flow_id}/executions/{run['id']}")
    logs = whole["logs"]
    assert logs[0]["message"] == "run started by ada"
    assert len({entry["trace_id"] for entry in logs}) == 1
    assert (
        len({entry["span_id"] for entry in logs}) == len({(entry["node_id"], entry["span_id"]) for entry in logs}) == 3
    )
    assert [entry["level"] for entry in whole["nodeSummary"]["parse"]["logs"]] == ["info", "warn", "error"]
    query = {"level": "warn", "node_id": "parse", "limit": 1}
    (warning,) = (await api.ok("GET", f"/api/workflows/executions/{run['id']}/logs", params=query))["logs"]
    assert "{{nothing}}" in warning["message"]


async def next_message(response):
    fields = dict(
        line.split(": ", 1) for line in (await response.content.readuntil(b"\n\n")).decode().split("\n") if line
    )
    return fields["id"], json.loads(fields["data"])


async def test_the_feed_resumes_where_it_was_left_and_shows_one_tenant_only(api):
    tenant, other = new_tenant(api), new_tenant(api)
    flow_id, feed = await tenant.save(chain(node("gate", "approval"))), "/api/workflows/executions/feed"
    async with tenant.open("GET", feed) as response:
        await next_message(response)
        await other.start(await other.save(chain()))
        run_id = await tenant.start(flow_id)
        last_id, change = await next_message(response)
    assert (change["id"], change["status"]) == (run_id, "pending")
    await tenant.send("GET", f"/api/workflows/executions/{run_id}/stream?until=waiting")
    await tenant.ok("POST", f"/api/workflows/executions/{run_id}/cancel")
    async with tenant.open("GET", feed, headers={"Last-Event-ID": last_id}) as response:
        assert (await next_message(response))[0] == last_id
        statuses = []
        while "cancelled" not in statuses:
            statuses.append((await next_message(response))[1]["status"])
    assert [status for status in statuses if status != "running"] == ["awaiting_approval", "cancelled"]


async def test_a_list_shows_inputs_and_outcomes_and_names_those_too_large_for_it(api):
    tenant = new_tenant(api)
    echo = await tenant.save(chain(js("echo", "if (input.fail) throw 'no'; return input.text.repeat(input.times)")))
    inputs = [{"text": "é\n", "times": 1}, {"text": "x", "times": 20_000}, {"text": "x" * 20_000, "fail": True}]
    inputs.append({"text": "x" * 3_000_000, "times": 1})
    whole = [await tenant.finished(await tenant.start(echo, given)) for given in inputs]
    await tenant.ok("POST", f"/api/workflows/{await tenant.save(chain(node('gate', 'approval')))}/execute")
    waiting, *rows = (await tenant.ok("GET", "/api/workflows/executions"))["executions"]
    assert [waiting[name] for name in ("input", "output", "error", "omitted")] == [{}, None, None, []]
    assert [row["omitted"] for row in rows] == [["input", "output"], ["input"], ["output"], []]
    assert (rows[1]["error"], rows[1]["error_node_id"]) == ("no", "echo")
    for row, run in zip(rows, reversed(whole), strict=True):
        omitted = row.pop("omitted")
        assert row == {name: None if name in omitted else run[name] for name in row}


async def test_each_node_shows_the_input_that_it_was_given(api):
    nodes = [node("check", "condition", condition="true"), node("each", "loop", iterateOver="{{rows}}")]
    nodes += [boom("body"), node("handler", "error_handler")]
    document = flow(nodes, "start>check check>each@true each>body body>handler@error")
    results = (await api.finished(await api.start(await api.save(document), {"rows": [1, 2]})))["node_outputs"]
    assert [results[name]["input"] for name in ("start", "check", "each", "body")] == [{"rows": [1, 2]}] * 3 + [2]
    assert results["handler"]["input"]["failedNodeId"] == "body"


async def test_a_large_input_is_not_repeated_for_every_node_that_got_it(api):
    names = [f"n{index}" for index in range(30)]
    nodes = [node(name, "extract_key", path="text.length") for name in names]
    flow_id = await api.save(flow(nodes, " ".join(f"start>{name}" for name in names)))
    run = await api.finished(await api.start(flow_id, {"text": "x" * 1_000_000}))
    shown = [result["input"] for result in run["node_outputs"].values() if result.get("omitted") != ["input"]]
    assert shown == [run["input"]] * 4
    assert len(json.dumps(run)) < 7_000_000


async def test_a_repeated_request_is_told_that_it_is_one(api):
    path = f"/api/workflows/{await api.save(chain())}/execute"
    replies = [await api.send("POST", path, {}, {"Idempotency-Key": path}) for _ in range(2)]
    assert [reply.headers.get("Idempotent-Replay") for reply in replies] == [None, "true"]
    assert replies[0].json == replies[1].json
