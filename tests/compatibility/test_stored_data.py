"""What each release stored still opens, resumes and verifies."""

import json
import sqlite3
import time
from contextlib import asynccontextmanager, closing
from io import BytesIO

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from sealflow import Sealflow
from sealflow.replay.replaying import replay
from sealflow.service.audit.ledger import export
from sealflow.service.operations.copies import migrate
from sealflow.service.runs.forks import fork
from sealflow.settings.config import Config
from sealflow.store.audit.ledger import Ledger
from sealflow.tracing import verify
from sealflow.tracing.archive import verify_archive
from sealflow.tracing.ledger.query import Query, Question
from sealflow.workflows.payloads import CONVERTER
from sealflow.workflows.run_workflow import RunWorkflow
from tests.compatibility import old_defaults
from tests.compatibility.record import CODE, KEYS, ORDER, SECRET, STORED, booked
from tests.support.runs import audited, sealed_run

each_release = pytest.mark.parametrize("release", sorted(STORED.iterdir()), ids=lambda folder: folder.name)


@pytest.fixture
def opened(tmp_path, database, monkeypatch):
    @asynccontextmanager
    async def open_folder(folder, **options):
        facts, settings = json.loads((folder / "facts.json").read_text()), KEYS | database()
        # An approval waits for a day, so the clock goes back to that day.
        now, since = time.time, time.time() - facts["recordedAt"]
        monkeypatch.setattr(time, "time", lambda: now() - since)
        with closing(sqlite3.connect(tmp_path / "sealflow.db")) as stored:
            stored.executescript((folder / "sealflow.sql").read_text())
        if "SEALFLOW_DATABASE_URL" in settings:
            await migrate(Config.load(tmp_path, settings))
        async with Sealflow(tmp_path, resume_all=True, settings=settings, **options) as app:
            yield app, facts

    return open_folder


async def test_runs_that_hit_the_old_defaults_keep_their_meaning_and_replay(opened):
    async with opened(old_defaults.FOLDER, user_id="ann") as (app, facts):
        services = app.runtime.services

        async def breaches_in(run_id):
            trace = await app.trace(run_id)
            replayed = await replay(trace, verify(trace, services.keys), services.resources)
            assert replayed.inconclusive_reason is None
            return replayed.breaches

        for name, outcome in facts["outcomes"].items():
            breaches = await breaches_in(name)
            assert ["repeats the atMostOnce node 'pay'" in one for one in breaches] == [True] * (name == "unknown")
            run = await old_defaults.approve_all(app, f"open-{name}")
            found = {"status": run.status, "output": run.output, "paid": old_defaults.paid.count(run.id)}
            # What may not be repeated is not, under either rules.
            assert found == outcome | ({"paid": 1} if name == "unknown" else {}), name
            await breaches_in(run.id)
            old_defaults.paid.clear()
        assert "inherits a result that node 'check' does not give" in (await breaches_in("large"))[0]


@pytest.mark.parametrize("name", ["merge", "parallel", "throws", "selector"])
async def test_a_fork_of_an_old_run_has_the_new_defaults(opened, name):
    async with opened(old_defaults.FOLDER, user_id="ann") as (app, _):
        run = await fork(app.runtime, app.caller, await app.runtime.services.runs.get("default", name), "pay")
        assert (await audited(app, await old_defaults.approve_all(app, run.id))).status == "failed"
        assert run.id not in old_defaults.paid


@each_release
async def test_a_data_folder_opens_and_its_waiting_run_finishes(release, opened):
    async with opened(release) as (app, facts):
        services = app.runtime.services
        assert (await sealed_run(app, "finished")).trace == (release / "finished.jsonl").read_bytes()
        assert await services.vault.get(*SECRET[:2]) == SECRET[2]
        assert (await app.get("waiting")).status == "awaiting_approval"
        await app.approve("waiting")
        resumed = await sealed_run(app, "waiting")
        assert (resumed.status, resumed.output_of("before")) == ("completed", ORDER)
        assert [event["nodeId"] for event in resumed.of("node_start")] == ["start", "before", "gate", "after"]
        ledger = Ledger(services.database)
        assert await ledger.size("default") == facts["ledgerSize"] + 1
        assert (await ledger.roots("default", [(0, facts["ledgerSize"])]))[0].hex() == facts["ledgerRoot"]

        with (release / "export.zip").open("rb") as old_export:
            kept = verify_archive(old_export, services.keys).manifest.checkpoint
        pieces = await export(services, "default", "2000", "3000", kept.size)
        with closing(Query(Question(tool=("pay",)))) as query:
            archive = BytesIO(b"".join([piece async for piece in pieces]))
            found = verify_archive(archive, services.keys, [kept], checks=[query])
            assert (kept.root, found.findings) == (facts["ledgerRoot"], [])
            unreadable = ["kept no record" in row.unreadable for row in query.rows()]
            assert (found.traces, unreadable) == ((2, [True, True]) if release.name == "0.1.0" else (4, []))


@pytest.mark.parametrize("release", sorted({*STORED.iterdir()} - {STORED / "0.1.0"}), ids=lambda folder: folder.name)
async def test_its_function_goes_on_and_its_held_run_is_undone(release, opened):
    booked.clear()
    async with opened(release, **CODE) as (app, _):
        assert [run["id"] for run in await app.list_runs(label={"shop": "berlin"})] == ["function"]
        await app.approve("function")
        assert (await app.wait("function")).output == ORDER["order"] + 1
        assert (await app.wait(await app.undo("held"))).effects == "undone"
        assert booked == [("release", ORDER["order"])]


@each_release
async def test_the_history_of_its_waiting_run_replays(release):
    history = WorkflowHistory.from_json("default/waiting", (release / "history.json").read_text())
    replayer = Replayer(workflows=[RunWorkflow], data_converter=CONVERTER, debug_mode=True)
    assert (await replayer.replay_workflow(history)).replay_failure is None
