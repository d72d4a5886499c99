"""A journal that was tampered with while its run waited, and a signing secret that changed meanwhile."""

import pytest

from sealflow import Sealflow, SealflowError, load_flow, tool
from sealflow.flows.errors import Unavailable
from sealflow.store.errors import IntegrityError
from sealflow.store.keys.signing_keys import published_keys
from sealflow.tracing import InvalidTrace, SigningKeys, verify
from sealflow.tracing.redaction import Redaction
from tests.support.flows import call, chain, node
from tests.support.processes import SETTINGS, SIGNING_SECRET
from tests.support.runs import audited, eventually, run_to_end, sealed_run

NEW_SECRET = "the secret that follows the one of the other tests"
paid = []


@tool
def integrity_pay(amount):
    paid.append(amount)
    return amount


GATES = chain(
    node("first", "human_approval"),
    node("second", "human_approval"),
    call("pay", "integrity_pay", {"amount": "{{trigger.amount}}"}),
)


async def asked_twice(app, run_id):
    """How many events the run has, once it waits at its second gate."""
    run = await audited(app, await app.get(run_id))
    return len(run.of("approval_required")) == 2 and len(run.events)


async def at_second_gate(app):
    """A run that waits there, and how many events it had at the first."""
    run = await run_to_end(app, GATES, {"amount": "forty"})
    await app.approve(run.id)
    record = await app.runtime.services.runs.get("default", run.id)
    dispatcher = (await app.runtime.worker()).dispatcher

    async def at_rest():
        return 0 < await asked_twice(app, run.id) == await dispatcher.last_seen(record)

    await eventually(at_rest)
    return record, len(run.events)


async def replace_in_journal(database, record, change):
    for seq, lines in await database.read("SELECT first_seq, lines FROM journal WHERE run = ?", (record.key,)):
        sql = "UPDATE journal SET lines = ? WHERE run = ? AND first_seq = ?"
        await database.execute(sql, (change(lines), record.key, seq))


def raise_amount(lines):
    return lines.replace(b"forty", b"fifty")


def redact_start(lines):
    return Redaction().apply(lines) if b'"execution_start"' in lines else lines


TAMPERING = {
    "edited": lambda database, record, _: replace_in_journal(database, record, raise_amount),
    "blanked": lambda database, record, _: replace_in_journal(database, record, redact_start),
    "truncated": lambda database, record, _: database.execute(
        "UPDATE journal SET lines = substr(lines, 1, 100) WHERE run = ? AND first_seq > 0", (record.key,)
    ),
    "rolled back": lambda database, record, count: database.execute(
        "DELETE FROM journal WHERE run = ? AND first_seq >= ?", (record.key, count)
    ),
}


@pytest.mark.parametrize("in_memory", [True, False], ids=["in memory", "reloaded"])
@pytest.mark.parametrize("how", TAMPERING)
async def test_a_tampered_journal_stops_its_run_and_is_never_signed(app, monkeypatch, how, in_memory):
    record, count = await at_second_gate(app)
    engine = (await app.runtime.worker()).engine
    if not in_memory:
        monkeypatch.setattr("sealflow.activities.engine.engine._KEEP_SECONDS", 0)
        await eventually(lambda: engine.sweep() or not engine.peek("default", record.id))
    await TAMPERING[how](app.runtime.services.database, record, count)
    paid.clear()
    with pytest.raises(IntegrityError, match="integrity error"):
        await app.cancel(record.id)
    run = await app.get(record.id)
    assert run.status == "failed" and "integrity error" in run.error
    with pytest.raises(IntegrityError, match="integrity error"):
        await app.trace(record.id)
    with pytest.raises(SealflowError):
        await app.approve(record.id)
    assert (await app.runtime.services.runs.get("default", record.id)).seal is None
    assert not paid


async def test_a_journal_edited_during_a_delay_is_not_acted_on(app):
    delayed = chain(node("nap", "wait", duration=2), GATES["nodes"][1])
    run_id = await app.start(load_flow(delayed), {"amount": "forty"})
    await replace_in_journal(
        app.runtime.services.database, await app.runtime.services.runs.get("default", run_id), raise_amount
    )
    run = await app.wait(run_id)
    if run.status == "awaiting_approval":  # On a slow machine, the edit may come after the delay.
        with pytest.raises(IntegrityError):
            await app.approve(run_id)
    assert "integrity error" in (await app.get(run_id)).error


async def test_an_open_trace_verifies_only_when_that_is_allowed(app):
    run = await run_to_end(app, GATES)
    with pytest.raises(InvalidTrace, match="--allow-open"):
        verify(run.trace, app.runtime.services.keys)


@pytest.mark.parametrize("how", ["edited", "rolled back"])
async def test_a_sealed_journal_that_was_tampered_with_is_not_shown(app, how):
    run = await run_to_end(app, chain(GATES["nodes"][-1]), {"amount": "forty"})
    await TAMPERING[how](app.runtime.services.database, await app.runtime.services.runs.get("default", run.id), 1)
    with pytest.raises(IntegrityError, match="integrity error"):
        await app.get(run.id)


async def test_rotation_keeps_old_traces_and_waiting_runs_and_a_bare_change_is_refused(tmp_path, database):
    settings = SETTINGS | database()

    def started(**changes):
        return Sealflow(tmp_path, resume_all=True, settings=settings | changes)

    async with started() as app:
        done, waiting = await run_to_end(app, chain(), {"amount": "forty"}), await run_to_end(app, GATES, {"amount": 7})
    with pytest.raises(SealflowError, match=r"1 open run.* PREVIOUS_SIGNING_SECRET"):
        await started(SIGNING_SECRET=NEW_SECRET).__aenter__()

    old, new = SigningKeys(SIGNING_SECRET), SigningKeys(NEW_SECRET)
    async with started(SIGNING_SECRET=NEW_SECRET, PREVIOUS_SIGNING_SECRET=SIGNING_SECRET) as app:
        await app.approve(waiting.id)
        await eventually(lambda: asked_twice(app, waiting.id))
        with pytest.MonkeyPatch.context() as patch:
            # A process that was not restarted cannot read on, and must not take that for tampering.
            patch.setattr(app.runtime.services, "keys", old)
            with pytest.raises(Unavailable, match=new.public.key_id):
                await app.trace(waiting.id)
        await app.approve(waiting.id)
        assert (await sealed_run(app, waiting.id)).output == 7

    async with started(SIGNING_SECRET=NEW_SECRET) as app:
        assert await app.trace(done.id) == done.trace
        verify(done.trace, old.public)
        verify(await app.trace(waiting.id), new.public)
        earlier, current = await published_keys(app.runtime.services.database)
        assert (earlier.public, current.public) == (old.public, new.public)
        assert (earlier.retired_at, current.retired_at) == (current.created_at, None)
        record = await app.runtime.services.runs.get("default", done.id)
        await replace_in_journal(app.runtime.services.database, record, raise_amount)
        with pytest.raises(IntegrityError, match="not the one that was sealed"):
            await app.trace(done.id)
