"""The values behind a run's placeholders last as long as the run, wherever it goes on, and no longer."""

import asyncio

import pytest

from sealflow import Sealflow, load_flow
from sealflow.flows.errors import Conflict
from sealflow.service.audit.erasure import erase
from sealflow.service.audit.retention import apply_retention
from sealflow.service.operations.copies import back_up, restore
from sealflow.service.runs.forks import fork
from sealflow.settings.config import Config
from tests.support.documents.sign_in import assert_hidden, issuing, login, tokens_sent, use
from tests.support.flows import chain, node
from tests.support.processes import SETTINGS, Server, sealflow
from tests.support.runs import eventually, run_to_end, sealed_run

OLD_KEY, NEW_KEY = "an-old-encryption-key-that-is-long-enough", "a-new-encryption-key-that-is-long-enough"


def gated(service):
    return chain(login(service), node("gate", "human_approval"), use(service))


async def stored_for(app, run_id):
    services = app.runtime.services
    return await services.vault.names_for_run(await services.runs.get("default", run_id))


async def forked(app, run_id, node_id, **options):
    parent = await app.runtime.services.runs.get("default", run_id)
    return await sealed_run(app, (await fork(app.runtime, app.caller, parent, node_id, **options)).id)


async def test_the_worker_that_takes_over_after_a_kill_has_the_token(tmp_path, service, database):
    token, part = issuing(service)
    answer = service.answer
    service.answer = lambda received: asyncio.sleep(300) if len(service.requests) == 2 else answer(received)
    async with Server(tmp_path / "data", **database()) as server:
        run_id = await server.api.start(await server.api.save(chain(login(service), use(service))))
        await eventually(lambda: tokens_sent(service))
        await server.restart()
        assert (await server.api.finished(run_id))["status"] == "completed"
        assert_hidden(part, await server.api.trace(run_id) + server.log.read_bytes())
    assert [request.path for request in service.requests] == ["/login", "/use", "/use"]
    assert tokens_sent(service) == [token, token]


async def test_it_survives_a_change_of_key_a_backup_and_the_move_to_postgresql(tmp_path, service, postgres):
    token, _ = issuing(service)
    async with Sealflow(tmp_path / "old", settings=SETTINGS | {"SEALFLOW_ENCRYPTION_KEY": OLD_KEY}) as app:
        run = await run_to_end(app, gated(service))
    new = {"SEALFLOW_ENCRYPTION_KEY": NEW_KEY}
    rotated = await sealflow(tmp_path / "old", "secrets", "rotate", SEALFLOW_OLD_ENCRYPTION_KEYS=OLD_KEY, **new)
    assert b": 1" in rotated.stderr
    await back_up(Config.load(tmp_path / "old", SETTINGS | new), tmp_path / "backup")
    moved = SETTINGS | new | {"SEALFLOW_DATABASE_URL": postgres.new_database().url}
    await restore(Config.load(tmp_path / "new", moved), tmp_path / "backup", resume=True)
    async with Sealflow(tmp_path / "new", resume_all=True, settings=moved) as app:
        await app.approve(run.id)
        assert (await sealed_run(app, run.id)).status == "completed"
    assert tokens_sent(service) == [token]


async def test_a_node_whose_token_cannot_be_decrypted_sends_nothing(tmp_path, service):
    issuing(service)
    async with Sealflow(tmp_path, settings=SETTINGS) as app:
        run = await run_to_end(app, gated(service))
        await app.runtime.services.database.write(lambda it: it.execute("UPDATE vault SET sealed = ?", (bytes(40),)))
    async with Sealflow(tmp_path, resume_all=True, settings=SETTINGS) as app:
        await app.approve(run.id)
        assert "a credential that the run was given is lost" in (await sealed_run(app, run.id)).error
    assert not tokens_sent(service)


async def test_a_fork_and_its_own_fork_resolve_what_they_inherit(app, run_flow, service):
    token, part = issuing(service)
    parent = await run_flow(chain(login(service), use(service)))
    child = await forked(app, parent.id, "use")
    assert_hidden(part, (await forked(app, child.id, "use")).trace)
    assert tokens_sent(service) == [token] * 3 and len(service.requests) == 4
    with pytest.raises(Conflict, match="placeholder"):
        await forked(app, parent.id, "use", run_input={"t": parent.output_of("login")["data"]["access_token"]})


@pytest.mark.parametrize("by_its_text", [False, True])
async def test_erasure_takes_it_from_the_run_and_its_forks(app, run_flow, service, by_its_text):
    _, part = issuing(service)
    document = chain(login(service), use(service))
    parent, other = await run_flow(document), await run_flow(document)
    child = await forked(app, parent.id, "use")
    record = await app.runtime.services.runs.get("default", parent.id)
    await erase(app.runtime.services, app.caller, record, (), [part.decode()] if by_its_text else ())
    assert [bool(await stored_for(app, run.id)) for run in (parent, child, other)] == [False, False, True]


async def test_it_goes_when_the_run_is_archived(tmp_path, service, database):
    issuing(service)
    archive = {"SEALFLOW_RETENTION_DAYS": "0", "SEALFLOW_ARCHIVE": str(tmp_path / "archive")}
    async with Sealflow(tmp_path / "data", settings=SETTINGS | database() | archive) as app:
        await app.run(load_flow(chain(login(service))))
        waiting = await app.run(load_flow(gated(service)))
        await eventually(lambda: apply_retention(app.runtime.services))
        assert await app.runtime.services.database.read("SELECT count(*) FROM vault") == [(1,)]
        assert await stored_for(app, waiting.id)
