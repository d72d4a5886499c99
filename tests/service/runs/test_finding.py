import pytest

from sealflow import Client, NodeError, load_flow, tool
from sealflow.flows.errors import Invalid
from sealflow.service.audit.retention import apply_retention
from tests.support.flows import call, chain, flow, node
from tests.support.people import signed_in
from tests.support.processes import stored_bytes
from tests.support.runs import eventually

RUNS = "/api/workflows/executions"


@tool
async def finding_refuse(code: str):
    if code:
        raise NodeError("refused", permanent=True, code=code, status=402)


async def found(api, query):
    return [run["id"] for run in (await api.ok("GET", f"{RUNS}?{query}"))["executions"]]


async def labelled(api, flow_id, run_input=None, **labels):
    body = {"input": run_input, "labels": labels}
    return (await api.ok("POST", f"/api/workflows/{flow_id}/execute", body))["execution"]


async def test_runs_are_found_by_all_their_labels_and_by_id_from_every_side(api, app):
    flow_id = await api.save(chain(settings={"labels": {"claim": "{{trigger.claim}}"}}))
    first = await labelled(api, flow_id, {"claim": 4711}, region="eu")
    second = await labelled(api, flow_id, {"claim": "a=b"}, region="eu")
    third = await app.run(load_flow(chain()), labels={"region": "us", "urgent": True})

    assert first["labels"] == {"claim": "4711", "region": "eu"}
    assert await found(api, "label=claim=4711") == [first["id"]]
    assert await found(api, "label=claim=47") == await found(api, "label=region=us&label=claim=4711") == []
    assert await found(api, "label=region=eu&status=completed") == [second["id"], first["id"]]
    assert await found(api, "label=region=eu&label=claim=a=b") == [second["id"]]
    assert await found(api, f"id={first['id']}&id={third.id}&id=none") == [third.id, first["id"]]
    assert await found(api.acting(tenant="other"), "label=region=eu") == []
    async with Client(api.url, api.token, tenant="default") as client:
        for side in (app, client):
            (run,) = await side.list_runs(label={"urgent": True})
            assert (run["id"], run["labels"]) == (third.id, {"region": "us", "urgent": "true"})
            assert await side.list_runs(id=[]) == []


async def test_runs_are_found_by_words_and_by_the_start_of_an_id_also_if_they_were_stored_earlier(api, app):
    flow_id = await api.save(chain())
    note = " ".join(f"filler{letter * count}" for letter in "abcdefgh" for count in range(1, 9))
    first = (await labelled(api, flow_id, {"note": note, "order": {"id": "A-7812"}, "to": "Zoë"}))["id"]
    second = (await labelled(api, flow_id, {"order": "B-7812", "amount": 40}, region="north"))["id"]

    async def check():
        for words, runs in {
            "a-7812": [first],
            "7812": [second, first],
            "ZOË": [first],
            "north 40": [second],
            "7812&label=region=north": [second],
            first[:8]: [first],
            f"{first}&status=failed": [],
            "781": [],
            "--": [],
        }.items():
            assert await found(api, f"search={words}") == runs, words

    await check()
    assert await found(await signed_in(api, "cy", "runner"), f"search={first}") == []
    assert "control character" in (await api.send("GET", f"{RUNS}?search=a%00")).json["error"]
    database = app.runtime.services.database
    await database.execute("DELETE FROM run_terms WHERE name = ':word'")
    await database.execute("INSERT INTO search_backlog SELECT tenant, max(key) FROM runs GROUP BY tenant")
    await check()


async def test_a_bulk_job_keeps_its_search_out_of_the_audit_log_and_refuses_a_blank_one(api):
    await api.ok("POST", "/api/bulk-jobs", {"action": "cancel", "filter": {"search": "Zebedee"}})
    assert b"Zebedee" not in (await api.send("GET", "/api/admin/audit-log")).body
    assert (await api.send("POST", "/api/bulk-jobs", {"action": "cancel", "filter": {"search": " "}})).status == 400


async def test_a_bad_label_is_refused_with_its_cause(api, app):
    path = f"/api/workflows/{await api.save(chain())}/execute"
    for labels, cause in (
        ({":node": "x"}, "cannot name a label"),
        ({"a": "x" * 257}, "257 characters"),
        ({"a": "x\0"}, "control character"),
        ({"a": [1]}, "must be text"),
        ({f"a{number}": "x" for number in range(33)}, "at most 32"),
    ):
        reply = await api.send("POST", path, {"labels": labels})
        assert reply.status == 400
        assert cause in reply.json["error"]
    assert "name=value" in (await api.send("GET", f"{RUNS}?label=claim")).json["error"]
    with pytest.raises(Invalid, match="lable"):
        await app.list_runs(lable={"a": "b"})
    assert await found(api, "") == []


async def test_a_label_finds_only_what_its_seeker_may_see(api):
    ann, bob = await signed_in(api, "ann", "editor"), await signed_in(api, "bob", "editor")
    runner = await signed_in(api, "cy", "runner")
    saved = await ann.ok("POST", "/api/workflows", {"name": "own", "definition": chain(), "visibility": "private"})
    hidden = (await labelled(ann, saved["workflow"]["id"], claim=1))["id"]
    shared = (await labelled(runner, await ann.save(chain()), claim=1))["id"]
    assert await found(ann, "label=claim=1") == [shared, hidden]
    for other in (bob, runner):
        assert await found(other, "label=claim=1") == await found(other, f"id={hidden}&id={shared}") == [shared]


async def test_runs_are_found_by_a_failure_in_a_loop_also_if_they_were_stored_earlier(api, app):
    nodes = [node("each", "loop", iterateOver="input.codes"), call("pay", "finding_refuse", {"code": "{{item}}"})]
    paying = await api.save(flow(nodes, "start>each each>pay@item"))
    failed = (await labelled(api, paying, {"codes": ["", "NO_FUNDS"]}))["id"]
    await labelled(api, paying, {"codes": [""]})
    late = await api.start(
        await api.save(chain(node("gate", "human_approval"), settings={"deadlineSeconds": "1ms"}), "b")
    )
    await api.finished(late)

    async def check():
        for query in ("failed_node=pay", "failed_node=each", "error_code=NO_FUNDS", "error_code=402&failed_node=pay"):
            assert await found(api, query) == [failed], query
        assert await found(api, "error_code=timeout") == [late]
        assert await found(api, "failed_node=gate") == await found(api, "error_code=timeout&failed_node=pay") == []

    await check()
    database = app.runtime.services.database
    await database.execute("DELETE FROM run_terms")
    await database.execute("INSERT INTO unindexed_runs SELECT key, tenant FROM runs")
    await check()


async def test_labels_and_codes_go_with_an_erasure_and_with_retention(api, app, settings, tmp_path):
    rules = {"labels": {"who": "{{trigger.who}}"}, "concurrency": {"key": "{{trigger.who}}"}}
    flow_id = await api.save(chain(call("pay", "finding_refuse", {"code": "{{trigger.who}}"}), settings=rules))
    erased = await labelled(api, flow_id, {"who": "Zebedee-Quux"}, also="Zebedee-Quux")
    kept = await labelled(api, flow_id, {"who": "Ann"})
    assert await found(api, "label=who=Zebedee-Quux&error_code=Zebedee-Quux") == [erased["id"]]

    await api.ok("POST", f"{RUNS}/{erased['id']}/erase")
    assert (await api.execution(erased["id"]))["labels"] == {}
    assert await found(api, "error_code=Zebedee-Quux") == []
    assert await found(api, "failed_node=pay") == [kept["id"], erased["id"]]
    assert await found(api, "search=zebedee") == []
    assert b"zebedee" not in stored_bytes(app).lower()

    await settings(SEALFLOW_RETENTION_DAYS="0", SEALFLOW_ARCHIVE=str(tmp_path / "archive"))

    async def is_dropped():
        await apply_retention(app.runtime.services)
        return not await app.runtime.services.database.read("SELECT 1 FROM run_terms")

    await eventually(is_dropped)
