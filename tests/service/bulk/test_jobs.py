from collections import Counter

import pytest

from sealflow import Client, NodeError, load_flow, tool
from sealflow.flows.errors import SealflowError
from sealflow.service.operations.copies import back_up, opened, restore
from sealflow.settings.config import Config
from sealflow.store.runs.bulk_jobs import BulkJobs
from tests.support.flows import call, chain, node
from tests.support.people import signed_in
from tests.support.processes import SETTINGS, sealflow
from tests.support.runs import events_in, eventually, sealed_run

JOBS = "/api/bulk-jobs"
GATED = chain(node("gate", "human_approval"))
SLOW = 0.001
"""At this rate a process acts on one run, and then pauses for longer than any test lasts."""
ledger = Counter()


@tool
async def bulk_book(claim: str, amount: int):
    ledger[claim] += amount


@tool
async def bulk_confirm(claim: str):
    if not ledger[f"fixed {claim}"]:
        raise NodeError("the bank is closed", permanent=True)


@tool(at_most_once=True)
async def bulk_wire(claim: str):
    ledger[f"wired {claim}"] += 1
    if ledger[f"wired {claim}"] == 1:
        raise TimeoutError
    return "sent"


async def job_after(api, job_id, done):
    async def reached():
        job = (await api.ok("GET", f"{JOBS}/{job_id}"))["job"]
        return (job["done"] >= done or job["status"] != "running") and job

    return await eventually(reached)


async def test_both_classes_pause_resume_and_cancel_exactly_the_runs_that_match(api, app):
    gated = load_flow(GATED)
    bystander = await app.run(gated, labels={"batch": "other"})
    async with Client(api.url, api.token, tenant="default") as client:
        for batch, side in enumerate((app, client)):
            runs = [(await app.run(gated, labels={"batch": batch})).id for _ in range(3)]
            preview = await side.preview_job("cancel", label={"batch": batch}, limit=2)
            assert (preview["total"], [run["id"] for run in preview["executions"]]) == (2, runs[:0:-1])
            await side.pause(runs[0])
            for action, acted_on in (("pause", runs[1:]), ("resume", runs), ("cancel", runs)):
                job = await side.wait_for_job((await side.start_job(action, label={"batch": batch}, rate=1000))["id"])
                assert (job["status"], job["done"], job["total"]) == ("completed", len(acted_on), len(acted_on))
                assert [item["execution_id"] for item in await side.job_runs(job["id"], "done")] == acted_on
            assert {(await sealed_run(app, run_id)).status for run_id in runs} == {"cancelled"}
            for filters, cause in (({}, "at least one filter"), ({"status": "completed"}, "is for runs whose")):
                with pytest.raises(SealflowError, match=cause):
                    await side.start_job("cancel", **filters)
            assert (await side.start_job("cancel", id=[]))["total"] == 0
    assert (await app.get(bystander.id)).status == "awaiting_approval"


async def test_a_job_goes_on_after_a_restart_with_its_own_runs_and_acts_on_each_once(api, app):
    flow_id = await api.save(GATED)
    first, ended, last = [await api.start(flow_id) for _ in range(3)]
    request = {"action": "pause", "filter": {"workflow_id": flow_id}, "rate": SLOW}
    job, again = [(await api.ok("POST", JOBS, request, headers={"Idempotency-Key": "k"}))["job"] for _ in range(2)]
    assert job == again
    await job_after(api, job["id"], 1)
    await app.resume(first)
    await app.cancel(ended)
    await api.finished(ended)
    later = await api.start(flow_id)
    await app.runtime.services.database.execute("UPDATE bulk_jobs SET rate = 1000")
    await app.restart()

    job = await app.wait_for_job(job["id"])
    assert (job["done"], job["skipped"], job["failed"]) == (2, 1, 0)
    for run_id, pauses in ((first, 1), (last, 1), (later, 0)):
        assert (
            sum(
                event.get("reason") == "requested" and "paused" in event["type"]
                for event in events_in(await api.trace(run_id))
            )
            == pauses
        )
    assert (await app.get(first)).status != "paused"


async def test_a_job_has_its_creators_rights_can_be_stopped_and_is_audited(api, app):
    ann, bob = await signed_in(api, "ann", "runner"), await signed_in(api, "bob", "runner")
    path = f"/api/workflows/{await api.save(GATED)}/execute?async=true"
    for user in (bob, ann, ann, ann):
        await user.ok("POST", path, {"labels": {"customer": "Zebedee"}})
    request = {"action": "pause", "filter": {"label": ["customer=Zebedee"]}, "rate": SLOW}
    assert (await (await signed_in(api, "vi", "viewer")).send("POST", JOBS, request)).status == 403

    stopped = (await ann.ok("POST", JOBS, request))["job"]
    assert (await job_after(ann, stopped["id"], 1))["total"] == 3
    for stranger in (bob, api.acting(tenant="other")):
        assert (await stranger.send("POST", f"{JOBS}/{stopped['id']}/stop")).status == 404
        assert (await stranger.ok("GET", JOBS))["jobs"] == []
    for _ in range(2):
        assert (await ann.ok("POST", f"{JOBS}/{stopped['id']}/stop"))["job"]["status"] == "stopped"

    demoted = (await ann.ok("POST", JOBS, request))["job"]
    await job_after(ann, demoted["id"], 1)
    await api.ok("POST", "/api/admin/users", {"userId": "ann", "roles": ["viewer"]})
    await app.restart()
    demoted = await job_after(api, demoted["id"], 2)
    assert (demoted["status"], demoted["done"], len(await app.list_runs(status="paused"))) == ("stopped", 1, 2)

    log = await api.send("GET", "/api/admin/audit-log")
    actions = [(one["action"], one["by"]["userId"]) for one in log.json["entries"] if "bulk" in one["action"]]
    assert actions == [(f"bulk_job.{what}", "ann") for what in ("created", "stopped", "created")]
    assert b"Zebedee" not in log.body


async def test_held_runs_are_retried_or_undone_once_and_then_no_longer_match(api, app):
    undo = {"tool": "bulk_book", "arguments": {"claim": "{{trigger.claim}}", "amount": -10}}
    pay = call("pay", "bulk_book", {"claim": "{{trigger.claim}}", "amount": 10}, compensate=undo)
    confirm = call("confirm", "bulk_confirm", {"claim": "{{trigger.claim}}"})
    claims = load_flow(chain(pay, confirm, settings={"onFailure": "hold"}))
    ledger.clear()
    runs = {claim: (await app.run(claims, {"claim": claim}, labels={"claim": claim})).id for claim in "abcdef"}
    nothing_to_undo = await app.run(load_flow(chain(confirm)), {"claim": "g"})
    cancelled = await app.start(load_flow(GATED))
    await app.cancel(cancelled)
    await sealed_run(app, cancelled)
    ledger.update(f"fixed {claim}" for claim in "abcd")

    async with Client(api.url, api.token, tenant="default") as client:
        assert await client.retry(runs["a"]) == await app.retry(runs["a"])
        undoing = await client.undo(runs["e"])
        assert await app.undo(runs["e"]) == undoing
        await sealed_run(app, undoing)
        child, parent = await app.get(undoing), await client.get(runs["e"])
        assert (child.retry_of, child.effects) == (runs["e"], "undone")
        assert (parent["continued_by"], parent["effects"]) == ({"id": undoing, "kind": "undo"}, "standing")
    joined = await sealflow(app.data_dir, "runs", "undo", runs["e"], SEALFLOW_URL=api.url, SEALFLOW_TOKEN=api.token)
    assert joined.returncode == 0, joined.stderr
    assert [run["id"] for run in await app.list_runs(retried=True)] == [runs["e"], runs["a"]]
    assert (await app.preview_job("retry", since="2000-01-01"))["total"] == 5

    async def outcomes_of(action, **filters):
        job = await app.wait_for_job((await app.start_job(action, rate=1000, **filters))["id"])
        items = await app.job_runs(job["id"])
        for new_run_id in filter(None, (item["new_execution_id"] for item in items)):
            await sealed_run(app, new_run_id)
        return {item["execution_id"]: item["outcome"] for item in items}

    assert await outcomes_of("retry", id=[runs[claim] for claim in "abcd"]) == {runs[claim]: "done" for claim in "bcd"}
    assert await outcomes_of("undo", failed_node="confirm") == {runs["f"]: "done", nothing_to_undo.id: "skipped"}
    assert await outcomes_of("retry", effects="undone", status="cancelled", id=[undoing]) == {undoing: "skipped"}
    assert await app.list_runs(effects="standing", retried=False) == []
    assert len(await app.list_runs(effects="standing")) == 6
    assert [ledger[claim] for claim in "abcdef"] == [10, 10, 10, 10, 0, 0]
    assert [run["status"] for run in await app.list_runs(label={"claim": "b"})] == ["completed", "failed"]
    assert (await api.ok("POST", f"/api/workflows/executions/{undoing}/erase", {}))["retryOf"] == runs["e"]


async def test_a_job_leaves_an_unknown_outcome_to_a_person(api, app):
    ledger.clear()
    wiring = load_flow(chain(call("wire", "bulk_wire", {"claim": "{{trigger.claim}}"}), settings={"onFailure": "hold"}))
    sent, lost = [(await app.run(wiring, {"claim": claim})).id for claim in "ab"]

    async def command(*arguments):
        return await sealflow(app.data_dir, "runs", "retry", *arguments, SEALFLOW_URL=api.url, SEALFLOW_TOKEN=api.token)

    refused = await command("--error-code", "outcome_unknown")
    assert (refused.returncode, refused.stderr.count(b"nobody knows whether 'wire' happened")) == (1, 2)
    assert b"0 done, 0 skipped, 2 failed" in refused.stderr
    assert (await command(sent, "--happened", 'wire="receipt=7"')).stdout == b'"receipt=7"\n'
    with pytest.raises(SealflowError, match="say one"):
        await app.retry(lost, happened=["wire"], not_happened=["wire"])
    assert (await app.wait(await app.retry(lost, not_happened=["wire"]))).output == "sent"
    assert (ledger["wired a"], ledger["wired b"]) == (1, 2)


async def test_a_restored_job_does_not_go_on(app, tmp_path):
    for _ in range(2):
        await app.run(load_flow(GATED))
    job = await app.start_job("pause", since="2000-01-01", rate=SLOW)
    await back_up(app.runtime.config, tmp_path / "backup")
    await restore(Config.load(tmp_path / "restored", SETTINGS), tmp_path / "backup")
    async with opened(None, tmp_path / "restored") as database:
        assert (await BulkJobs(database).find("default", job["id"])).status == "stopped"


async def test_a_run_that_an_administrator_retries_stays_its_starters(api, app):
    ann = await signed_in(api, "ann", "runner")
    await app.cancel(parent := await ann.start(await api.save(GATED)))
    await api.finished(parent)
    child = await app.retry(parent)
    assert (await ann.execution(child))["started_by"] == "ann"
    assert events_in(await ann.trace(child))[0]["limitedSight"] == "own"


async def test_the_cancel_command_tells_of_an_undo_that_waits_for_a_person(api, app):
    undo = {"tool": "bulk_confirm", "arguments": {"claim": "never"}}
    pay = call("pay", "bulk_book", {"claim": "stuck", "amount": 1}, compensate=undo)
    run = await app.run(load_flow(chain(pay, node("gate", "human_approval"))))
    told = await sealflow(app.data_dir, "runs", "cancel", run.id, SEALFLOW_URL=api.url, SEALFLOW_TOKEN=api.token)
    assert (told.returncode, b"The undo of 'pay' has failed" in told.stderr) == (3, True)
