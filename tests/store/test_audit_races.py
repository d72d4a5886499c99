"""Seals, erasures, retention and checkpoints of several processes at once, with delays that a seed decides."""

import asyncio
import io
from contextlib import AsyncExitStack, suppress
from random import Random

import pytest

from sealflow import Sealflow, load_flow
from sealflow.flows.errors import Conflict
from sealflow.flows.values import decode
from sealflow.service.audit.erasure import erase, find_erasable
from sealflow.service.audit.ledger import checkpoint_of, export
from sealflow.service.audit.retention import apply_retention
from sealflow.service.worker.outboxes import empty_outboxes
from sealflow.store.audit.ledger import Ledger
from sealflow.store.db.postgres import Postgres
from sealflow.store.journal.log import Journal
from sealflow.tracing import verify
from sealflow.tracing.archive import verify_archive
from tests.support.flows import chain, node
from tests.support.processes import SETTINGS
from tests.support.runs import eventually

FLOW = load_flow(chain(node("copy", "transform"), node("again", "transform")))
RUNS = 12


def hold_transactions_open(monkeypatch, random):
    """Each one waits a little before it commits, with its locks held, so that others begin and end meanwhile."""
    transact = Postgres.transact

    def slowly(self, work, **options):
        def then_wait(transaction):
            result = work(transaction)
            transaction.execute("SELECT pg_sleep(?)", (random.choice([0, 0, 0.002, 0.02]),))
            return result

        return transact(self, then_wait, **options)

    monkeypatch.setattr(Postgres, "transact", slowly)


@pytest.mark.parametrize("seed", [1, 2])
async def test_the_ledger_stays_whole_and_no_erased_text_survives(postgres, temporal, tmp_path, monkeypatch, seed):
    random, server, archive = Random(seed), postgres.new_database(), tmp_path / "archive"
    settings = SETTINGS | {
        "SEALFLOW_DATABASE_URL": server.url,
        "SEALFLOW_TEMPORAL_ADDRESS": temporal.address,
        "SEALFLOW_RETENTION_DAYS": "0",
        "SEALFLOW_ARCHIVE": str(archive),
    }
    # An erasure then takes several commits, between which retention may remove it.
    monkeypatch.setattr("sealflow.store.journal.log._PAGE_BYTES", 1)
    async with AsyncExitStack() as stack:
        stack.callback(postgres.drop, server)
        apps = [await stack.enter_async_context(Sealflow(tmp_path / "data", settings=settings)) for _ in range(3)]
        services, checkpoints = [app.runtime.services for app in apps], []
        hold_transactions_open(monkeypatch, random)

        async def run_and_erase(number, running, erasing, pause):
            await asyncio.sleep(pause)
            run = await running.run(FLOW, {"name": f"{'erased' if number % 2 else 'kept'} person"}, id=f"run-{number}")
            while number % 2:
                with suppress(Conflict):  # It was archived meanwhile.
                    found = await find_erasable(erasing.runtime.services, "default", run.id)
                    await erase(erasing.runtime.services, erasing.caller, found, (), ["erased person"])
                    break

        async def repeat(work):
            while not working.done():
                await work(random.choice(services))
                await asyncio.sleep(random.random() / 50)

        async def sign(one):
            checkpoints.append(await checkpoint_of(one, "default"))

        async def all_archived():
            await apply_retention(services[0])
            return not await services[0].database.read("SELECT 1 FROM runs")

        plans = [(number, *random.choices(apps, k=2), random.random() / 2) for number in range(RUNS)]
        working = asyncio.gather(*(run_and_erase(*plan) for plan in plans))
        others = (apply_retention, apply_retention, sign, sign, lambda one: empty_outboxes(one.database))
        await asyncio.gather(working, *map(repeat, others))
        await eventually(all_archived)

        traces = [path.read_bytes() for path in archive.glob("*/*/*.jsonl")]
        assert len(traces) == RUNS and sum(b"kept person" in trace for trace in traces) == RUNS // 2
        for trace in traces:
            verify(trace, services[0].keys, allow_redacted=True)
            assert b"erased person" not in trace

        ledger = Ledger(services[0].database)
        size = await ledger.size("default")
        entries = [decode(entry) async for entry in ledger.entries("default", 0, size)]
        sealed = {entry["executionId"]: n for n, entry in enumerate(entries) if "signedAt" in entry}
        erased = {entry["executionId"]: n for n, entry in enumerate(entries) if entry.get("type") == "erasure"}
        assert len(sealed) == sum("signedAt" in entry for entry in entries) == RUNS
        assert erased.keys() == {f"run-{number}" for number in range(1, RUNS, 2)}
        assert all(sealed[run_id] < place for run_id, place in erased.items())
        roots = await ledger.roots("default", [(0, checkpoint.size) for checkpoint in checkpoints])
        assert [root.hex() for root in roots] == [checkpoint.root for checkpoint in checkpoints]
        pieces = [piece async for piece in await export(services[0], "default", "2000", "3000", None)]
        assert verify_archive(io.BytesIO(b"".join(pieces)), services[0].keys, allow_redacted=True).traces == RUNS


async def test_an_erasure_that_retention_overtakes_at_any_read_says_so(app, settings, tmp_path, monkeypatch):
    await settings(SEALFLOW_ARCHIVE=str(tmp_path / "archive"))
    services, read, reads_left = app.runtime.services, Journal.read, -1
    monkeypatch.setattr("sealflow.service.audit.retention._retention_seconds", lambda config: -60)

    async def overtaken(journal, run, seq):
        nonlocal reads_left
        reads_left -= 1
        if reads_left == 0:
            assert (await apply_retention(services)).archived
        return await read(journal, run, seq)

    monkeypatch.setattr(Journal, "read", overtaken)
    for place in range(1, 6):  # Two passes of the dry run, two of the real one, and the one that rewrites.
        run = await services.runs.get("default", (await app.run(FLOW, {"name": "erased person"})).id)
        reads_left = place
        with pytest.raises(Conflict, match="has just been archived"):
            await erase(services, app.caller, run, (), ["erased person"])
        await erase(services, app.caller, await find_erasable(services, "default", run.id), (), ["erased person"])
    traces = [path.read_bytes() for path in tmp_path.glob("archive/*/*/*.jsonl")]
    assert len(traces) == 5 and b"erased person" not in b"".join(traces)
