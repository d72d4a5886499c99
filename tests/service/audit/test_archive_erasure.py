"""Erasure reaches archived runs, and the uploads that nothing else uses."""

import asyncio
import io
from contextlib import AsyncExitStack

import pytest
from botocore.stub import Stubber

from sealflow import Sealflow, load_flow
from sealflow.flows.errors import Conflict, NotFound, Unavailable
from sealflow.service.api.listening import listen
from sealflow.service.api.server import serving
from sealflow.service.audit import archives
from sealflow.service.audit.erasure import erase, find_erasable
from sealflow.service.audit.retention import apply_retention
from sealflow.service.runs.forks import fork
from sealflow.service.runs.runtime import Runtime
from sealflow.settings.config import Config
from sealflow.store.files.contents import Files
from sealflow.tracing import verify
from sealflow.tracing.archive import verify_archive
from tests.service.audit.test_retention import archive_all, exported
from tests.support.flows import chain, flow, node
from tests.support.http import Client, new_session
from tests.support.processes import SETTINGS, sealflow, stored_bytes
from tests.support.runs import run_to_end, sealed_run
from tests.support.servers.s3 import running_s3
from tests.support.settings import variables_of
from tests.support.triggers import ended_runs, triggered

NAME = "Zoe Quennell"
LETTERS = flow(
    [
        node("letter", "save_file", content="Dear {{trigger.name}}", filename="letter.txt"),
        node("terms", "save_file", content="Our terms", filename="terms.txt"),
    ],
    "start>letter start>terms",
)
PASSES_ON = chain(node("first", "text"), node("second", "text"))
READS = chain(node("read", "document_loader"))


@pytest.fixture
def place():
    return "folder"


@pytest.fixture
async def own(tmp_path, database, place):
    """An installation whose archive is in `tmp_path / "archive"`, by either road."""
    (tmp_path / "archive").mkdir()
    async with AsyncExitStack() as stack:
        settings = SETTINGS | database() | {"SEALFLOW_ARCHIVE": str(tmp_path / "archive")}
        if place == "s3":
            settings |= await stack.enter_async_context(running_s3(tmp_path)) | {"SEALFLOW_ARCHIVE": "s3://archive"}
        app = await stack.enter_async_context(Sealflow(tmp_path / "data", resume_all=True, settings=settings))
        # The server has no retention period, so runs are archived only when a test asks this one to do it.
        archiver = Runtime(Config.load(tmp_path / "data", settings | {"SEALFLOW_RETENTION_DAYS": "0"}))
        app.archiver = (await stack.enter_async_context(archiver)).services
        endpoint = await stack.enter_async_context(serving(app.runtime, listen("127.0.0.1", 0)))
        app.api = Client(await stack.enter_async_context(new_session()), endpoint.url)
        app.services = app.runtime.services
        app.archived = lambda: [path.read_bytes() for path in (tmp_path / "archive").rglob("*") if path.is_file()]
        yield app


def erasing(app, run_id, **chosen):
    return app.api.ok("POST", f"/api/workflows/executions/{run_id}/erase", chosen)


def holds_the_name(app):
    return NAME.encode() in b"".join(app.archived())


async def forked(app, run_id):
    parent = await app.services.runs.get("default", run_id)
    return await sealed_run(app, (await fork(app.runtime, app.caller, parent, "second")).id)


@pytest.mark.parametrize("place", ["folder", "s3"])
async def test_an_archived_run_loses_what_is_chosen_and_stays_provable(own):
    run, other = await run_to_end(own, LETTERS, {"name": NAME}), await run_to_end(own, PASSES_ON, {"name": "Bo"})
    await archive_all(own.archiver, 2)

    await erasing(own, run.id, nodes=["letter"])
    assert f"Dear {NAME}".encode() not in own.archived() and b"Our terms" in own.archived()
    assert holds_the_name(own)

    await erasing(own, run.id, containing=[NAME])
    (erased,) = set(own.archived()) - {other.trace}
    assert not holds_the_name(own) and other.trace in own.archived()
    assert verify(erased, own.services.keys, allow_redacted=True).seal == verify(run.trace, own.services.keys).seal
    assert verify_archive(await exported(own.services), own.services.keys, allow_redacted=True).traces == 2
    assert (await erasing(own, run.id))["erased"] == [{"executionId": run.id, "events": 0}]


def test_a_bucket_with_versioning_keeps_no_earlier_version():
    """The S3 server of these tests has no versioning. This holds our calls to the client's model of the API."""
    keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "AWS_REGION": "us-east-1"}
    bucket = archives.archive_of(Config.load(env=keys | {"SEALFLOW_ARCHIVE": "s3://b/p"}))
    listed = [("p/t", "new", True), ("p/t", "old", False), ("p/t2", "another's", False)]
    versions = {"Versions": [dict(zip(("Key", "VersionId", "IsLatest"), one, strict=True)) for one in listed]}
    for act, deleted in ((bucket.remove_earlier_versions, ["old"]), (bucket.remove, ["new", "old"])):
        with Stubber(bucket._client) as s3:
            s3.add_response("get_bucket_versioning", {"Status": "Suspended"})
            s3.add_response("list_object_versions", versions, {"Bucket": "b", "Prefix": "p/t"})
            for version in deleted:
                s3.add_response("delete_object", {}, {"Bucket": "b", "Key": "p/t", "VersionId": version})
            act("t")
            s3.assert_no_pending_responses()


async def test_copies_are_followed_into_the_archive_and_out_of_it(own):
    source = await own.api.save(PASSES_ON, "source")
    follower = await own.api.save(triggered("workflow_finished", sourceWorkflowId=source))
    first = await own.api.start(source, {"name": NAME})
    await ended_runs(own.api, follower, 1)
    late = await forked(own, first)
    await ended_runs(own.api, follower, 2)
    await own.services.database.execute("UPDATE runs SET ended_at = '9999' WHERE id = ?", (late.id,))
    await archive_all(own.archiver, 3)

    # The first run and its follower are archived, its fork is not, and the fork's follower is.
    assert len((await erasing(own, first, containing=[NAME]))["erased"]) == 4
    assert not holds_the_name(own) and NAME.encode() not in await own.trace(late.id)


async def test_a_trace_that_retention_read_before_an_erasure_does_not_bring_it_back(own, monkeypatch):
    run, loop, put = await run_to_end(own, LETTERS, {"name": NAME}), asyncio.get_running_loop(), archives._Folder.put

    def overtaken(folder, name, content):
        if name.endswith(".jsonl"):
            monkeypatch.undo()
            asyncio.run_coroutine_threadsafe(erasing(own, run.id), loop).result()
        put(folder, name, content)

    monkeypatch.setattr(archives._Folder, "put", overtaken)
    while not own.archived():
        assert (await apply_retention(own.archiver)).archived == 0
    assert not holds_the_name(own)


async def test_an_erasure_that_the_archive_broke_off_is_finished_by_the_next(own, monkeypatch):
    run = await run_to_end(own, LETTERS, {"name": NAME})
    await archive_all(own.archiver, 1)
    archived = await find_erasable(own.services, "default", run.id)

    def refuse(*_):
        raise Unavailable("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(archives._Folder, "put", refuse)
        await erase(own.services, own.caller, archived, (), [NAME])
    await erasing(own, run.id, containing=[NAME])
    assert not holds_the_name(own)


async def test_nothing_is_called_erased_that_is_out_of_reach(own, tmp_path, monkeypatch):
    run = await run_to_end(own, PASSES_ON, {"name": NAME})
    copy = await forked(own, run.id)
    await archive_all(own.archiver, 2)
    archived = await find_erasable(own.services, "default", run.id)
    unaware = variables_of(own.runtime.config) | {"SEALFLOW_ARCHIVE": ""}
    async with Sealflow(tmp_path / "data", settings=unaware) as other:
        with pytest.raises(Conflict, match="SEALFLOW_ARCHIVE"):
            await erase(other.runtime.services, own.caller, archived, (), ())
    stranger = await own.api.acting(tenant="other").send("POST", f"/api/workflows/executions/{run.id}/erase", {})
    assert stranger.status == 404 and set(own.archived()) == {run.trace, copy.trace}

    (tmp_path / "archive" / await own.services.runs.archived_as("default", copy.id)).unlink()
    done = await sealflow(tmp_path / "data", "runs", "erase", run.id, "--all", **variables_of(own.runtime.config))
    assert (done.returncode, f"run {copy.id} holds a copy" in done.stderr.decode()) == (1, True)
    with pytest.raises(NotFound, match="the archive has no"):
        await erase(own.services, own.caller, await find_erasable(own.services, "default", copy.id), (), ())


async def uploaded(app, name="claim.txt"):
    content = io.BytesIO(f"{name} of {NAME}".encode())
    return (await Files(app.services.database, "default").put(content, name, "text/plain", {})).file_id


@pytest.mark.parametrize("chosen", [{}, {"containing": [NAME]}, {"nodes": ["read"]}], ids=["all", "text", "node"])
async def test_an_upload_goes_with_the_last_run_that_uses_it(own, chosen):
    file_id = await uploaded(own)
    archived = await run_to_end(own, READS, {"file": {"fileId": file_id}})
    await archive_all(own.archiver, 1)
    stored, last = [await run_to_end(own, READS, {"file": {"fileId": file_id}}) for _ in range(2)]
    for run in (stored, last):
        assert (await erasing(own, run.id, **chosen))["keptFiles"] == [file_id]
    assert (await erasing(own, archived.id, **chosen))["deletedFiles"] == [file_id]
    assert (await own.api.send("GET", f"/api/files/{file_id}")).status == 404
    assert NAME.encode() not in (stored_bytes(own) if own.services.database.dialect == "sqlite" else b"")


async def test_an_upload_stays_for_an_open_run_a_saved_flow_or_a_connection(own):
    ids = for_run, for_flow, for_connection, unused = [await uploaded(own, f"{number}.txt") for number in range(4)]
    await own.run(load_flow(chain(node("gate", "human_approval"))), {"later": for_run})
    await own.api.save(chain(node("read", "document_loader", file=for_flow)))
    await own.api.ok("PUT", "/api/connections/db", {"kind": "sqlite", "fileId": for_connection})
    done = await erasing(own, (await run_to_end(own, PASSES_ON, {"files": ids})).id)
    assert (done["deletedFiles"], done["keptFiles"]) == ([unused], sorted(ids[:3]))
