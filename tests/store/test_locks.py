"""Races between processes on PostgreSQL. Each `Postgres` has its own connections, as a process would."""

import asyncio
import threading
import uuid
from collections import Counter
from contextlib import asynccontextmanager
from functools import partial

import pytest

from sealflow.service.worker.outboxes import empty_outboxes
from sealflow.settings.kinds import Secret
from sealflow.store.access.visibility import Visibility
from sealflow.store.audit.ledger import Ledger
from sealflow.store.db.locks import SHARED, DatabaseLock, brief_lock_on, lock_on, needs
from sealflow.store.db.opening import open_database
from sealflow.store.journal.feed import Chunk
from sealflow.store.journal.log import Journal, StatusUpdate, WriteConflict
from sealflow.store.keys.receipts import Receipt
from sealflow.store.node_state.dedup import DedupKeys
from sealflow.store.node_state.rate_windows import RateWindows
from sealflow.store.removal.derived_runs import ErasedMeanwhile, Source, derived_runs_of, note_erasure
from sealflow.store.removal.erasure import erasure_locks
from sealflow.store.runs.queue import Place, RunQueue, enqueue
from sealflow.store.runs.status_feed import StatusFeed
from sealflow.tracing.lines import timestamp
from sealflow.tracing.merkle import MerkleTree, entry_leaf
from tests.support.commits import (
    TENANT,
    accept,
    commit,
    monthly,
    new_run,
    release,
    reservation_of,
    reserve,
    seal,
    usage_of,
)
from tests.support.flows import chain, node
from tests.support.runs import eventually
from tests.support.stand_ins.models import default_model


@pytest.fixture
def server(postgres):
    database = postgres.new_database()
    yield database
    postgres.drop(database)


@pytest.fixture
async def processes(server, tmp_path):
    databases = [open_database(Secret(server.url), tmp_path) for _ in range(4)]
    await databases[0].execute("INSERT INTO workers VALUES ('worker', 'queue', '9999', NULL)")
    yield databases
    await asyncio.gather(*(database.close() for database in databases))


@asynccontextmanager
async def held_open(start):
    """Keep a transaction from committing until the block ends. `start` gets the write at which it stops."""
    reached, released = threading.Event(), threading.Event()

    @needs(SHARED)
    def pause(transaction):
        transaction.execute("SELECT 1")  # This sends the statements before it.
        reached.set()
        released.wait(60)

    committing = asyncio.ensure_future(start(pause))
    try:
        await eventually(reached.is_set)
        async with asyncio.timeout(30):
            yield
    finally:
        released.set()
        await committing


def waiting_for_a_lock(server):
    return server.sql("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")


async def test_a_commit_in_progress_holds_up_no_other_run_and_no_reader_misses_it(processes, tmp_path):
    slow, quick, *_ = processes
    feed, ledger, everything = StatusFeed(quick), Ledger(quick), Visibility(quick, TENANT, sees_all=True)
    late = await accept(slow)
    async with held_open(lambda pause: seal(slow, late, usage_of(late, 5), pause)):
        early = await accept(quick)
        reservation = reservation_of(early, 5)
        assert await reserve(quick, reservation, 100, tmp_path) is None
        await seal(quick, early, usage_of(early, 5))
        await release(quick, reservation)
        seen = await feed.changes(everything, 0, 100)
        assert await ledger.size(TENANT) == 3  # Both runs' starts, and one seal.
    seen += await feed.changes(everything, seen[-1][0], 100)
    expected = [(late.id, "pending"), (early.id, "pending"), (early.id, "completed"), (late.id, "completed")]
    assert [(change["id"], change["status"]) for _, change in seen] == expected
    assert (await ledger.find_seal(TENANT, late.id, await ledger.size(TENANT)))[0] == 3
    assert await quick.write(monthly(100).spent) == (10, 0)


async def test_a_large_commit_in_progress_holds_up_no_other_run_of_its_process(processes):
    database, chunk = processes[0], Chunk(1, 2, b"mac", b"x" * 1_000_000)
    large = await accept(database)
    async with held_open(lambda pause: Journal(database).append(large, chunk, None, [pause])):
        await seal(database, await accept(database))
    assert await Journal(database).read(large, 1) == [chunk]
    with pytest.raises(WriteConflict):
        await Journal(database).append(large, chunk._replace(mac=b"another"), None, [])


async def test_readers_in_several_processes_get_one_whole_ledger_and_one_whole_feed(processes):
    async def run_some(database):
        for _ in range(10):
            await seal(database, await accept(database))

    async def follow(database):
        feed, everything, seen = StatusFeed(database), Visibility(database, TENANT, sees_all=True), []
        while True:
            was_over = running.done()
            await empty_outboxes(database)
            seen += await feed.changes(everything, seen[-1][0] if seen else 0, 1000)
            if was_over:
                return seen

    running = asyncio.gather(*map(run_some, processes * 3))
    first, *others = await asyncio.gather(*map(follow, processes))
    await running
    assert all(seen == first for seen in others)
    assert len({(change["id"], change["status"]) for _, change in first}) == len(first) == 240
    entries = await processes[0].read("SELECT leaf_index, entry FROM ledger ORDER BY leaf_index")
    assert [index for index, _ in entries] == list(range(240))
    tree = MerkleTree()
    for _, entry in entries:
        tree.add(entry_leaf(entry))
    assert await Ledger(processes[0]).roots(TENANT, [(0, 240)]) == [tree.root()]


async def test_calls_in_several_processes_never_overshoot_a_budget(processes, tmp_path):
    async def spend(database):
        while True:
            reservation = reservation_of(run := await accept(database), 10)
            if not (refusal := await reserve(database, reservation, 300, tmp_path)):
                await commit(database, run, usage_of(run, 10))
                await release(database, reservation)
            elif not refusal.is_temporary:
                return

    await asyncio.gather(*map(spend, processes * 4))
    assert await processes[0].write(monthly(300).spent) == (300, 0)


async def test_a_worker_of_the_earlier_release_still_adds_to_a_tenants_usage(processes):
    earlier, later, *_ = processes
    await earlier.execute(
        "INSERT INTO tenant_usage VALUES (?, ?, 'f', 'p:m', 1, 7, 0, 0, 0, 0) "
        "ON CONFLICT (tenant, day, flow, model) DO UPDATE SET calls = tenant_usage.calls + excluded.calls",
        (TENANT, timestamp()[:10]),
    )
    await commit(later, run := await accept(later), usage_of(run, 5))
    assert await later.write(monthly(100).spent) == (12, 0)


async def test_a_release_does_not_overtake_a_reservation_that_was_cancelled_on_its_way(processes, tmp_path):
    database = processes[0]
    reservation = reservation_of(await accept(database), 10)
    async with held_open(lambda pause: database.write(pause, locks=reservation.lock)):
        making = asyncio.ensure_future(reserve(database, reservation, 100, tmp_path))
        await asyncio.sleep(0)
        making.cancel()
        releasing = asyncio.ensure_future(release(database, reservation))
        await accept(database)
    await releasing
    await database.write(monthly(100).spent, locks=reservation.lock)
    assert await database.read("SELECT id FROM reservations") == []


@pytest.mark.parametrize(("tenant_limit", "flow_limit", "key"), [(3, None, None), (100, 3, None), (100, None, "k")])
async def test_processes_that_admit_at_once_stay_within_a_limit(processes, tenant_limit, flow_limit, key):
    waiting, active, most = {}, set(), 0
    for number in range(40):
        run = new_run()
        run.queue = f"queue {number % 4}"
        place = Place.of(run, {"concurrencyKey": key}, flow_limit, 3)
        waiting[run.id] = await accept(processes[0], partial(enqueue, run, place), run=run)

    async def execute(database, run):
        nonlocal most
        await asyncio.sleep(0.01)
        most = max(most, len(active))
        active.remove(run.id)
        await seal(database, run)
        await RunQueue(database).note_unsealed_endings()

    async def admit(number, database):
        queue = RunQueue(database)
        while waiting:
            for run_key, run_id in (await queue.choose(TENANT, tenant_limit, f"queue {number}".__eq__))[0]:
                run = waiting.pop(run_id)
                active.add(run_id)
                await commit(database, run, update=StatusUpdate("running", run.started_at))
                await queue.mark_admitted(TENANT, run_key)
                group.create_task(execute(database, run))

    async with asyncio.TaskGroup() as group:
        for number, database in enumerate(processes):
            group.create_task(admit(number, database))
    assert most == 3


async def test_an_erasure_waits_for_a_copy_that_is_being_accepted_and_then_finds_it(processes, server):
    copying, erasing, *_ = processes
    parent = await accept(copying)
    link = (await Source.of(copying, parent))._replace(seqs=[0]).link_derived_run("copy")
    async with held_open(lambda pause: accept(copying, link, pause, run=new_run("copy"))):
        erasure = asyncio.ensure_future(erasing.write(partial(note_erasure, parent), locks=erasure_locks(parent)))
        await eventually(lambda: waiting_for_a_lock(server))
    await erasure
    assert await derived_runs_of(erasing, parent, [0]) == ["copy"]


async def test_a_fork_waits_for_an_erasure_in_progress_and_is_then_refused(processes, server):
    forking, erasing, *_ = processes
    source = await Source.of(forking, parent := await accept(forking))
    erase = partial(erasing.write, locks=erasure_locks(parent))
    async with held_open(lambda pause: erase(lambda work: (note_erasure(parent, work), pause(work)))):
        await seal(forking, await accept(forking))  # Another run starts and ends meanwhile.
        fork = asyncio.ensure_future(accept(forking, source.check_unchanged))
        await eventually(lambda: waiting_for_a_lock(server))
    with pytest.raises(ErasedMeanwhile):
        await fork


async def test_a_key_has_one_first_claimant_and_each_call_one_place_in_its_window(processes):
    async def claim(database):
        name = uuid.uuid4().hex
        return (
            await Receipt(database, None, TENANT, "key").claim(),
            (await DedupKeys(database).claim(TENANT, None, "key", name, None)).is_first,
            (await RateWindows(database).count(TENANT, "key", 600, name))[0],
        )

    receipts, firsts, places = zip(*await asyncio.gather(*map(claim, processes * 5)), strict=True)
    assert (Counter(receipts)["claimed"], sum(firsts), sorted(places)) == (1, 1, list(range(1, 21)))


@pytest.mark.parametrize("lock", [lock_on, brief_lock_on])
async def test_batches_that_need_the_same_locks_in_opposite_orders_lose_no_update_and_never_deadlock(processes, lock):
    await processes[0].execute("CREATE TABLE tally AS SELECT generate_series(0, 4) AS name, 0 AS n")
    calls = []

    def add_one(name, transaction):
        calls.append(name)
        ((n,),) = transaction.execute("SELECT n FROM tally WHERE name = ?", (name,))
        transaction.execute("UPDATE tally SET n = ? WHERE name = ?", (n + 1, name))

    async def count(database, step):
        for _ in range(10):
            await asyncio.gather(*(database.write(partial(add_one, n), locks=lock("row", n)) for n in range(5)[::step]))

    await asyncio.gather(*map(count, processes, (1, -1, 1, -1)))
    assert await processes[0].read("SELECT DISTINCT n FROM tally") == [(40,)]
    assert len(calls) == 200


async def test_a_deadlock_over_rows_is_retried(processes):
    await processes[0].execute("CREATE TABLE tally AS SELECT generate_series(0, 1) AS name, 0 AS n")
    holds = [threading.Event(), threading.Event()]

    def add_to_both(first, transaction):
        for name in (first, 1 - first):
            transaction.execute("UPDATE tally SET n = n + 1 WHERE name = ? RETURNING n", (name,))
            holds[first].set()
            holds[1 - first].wait(30)

    await asyncio.gather(*(processes[n].write(partial(add_to_both, n), locks=SHARED) for n in (0, 1)))
    assert await processes[0].read("SELECT n FROM tally") == [(2,), (2,)]


async def test_a_batch_with_more_locks_than_the_server_has_room_for_is_split(processes):
    rows = [(run, 0, 1, b"mac", b"line") for run in range(20_000)]
    await asyncio.gather(*map(processes[0].append, rows))
    assert await processes[0].read("SELECT count(*) FROM journal") == [(20_000,)]


async def test_a_write_with_a_brief_lock_returns_only_once_it_is_on_disk(processes):
    sql = "INSERT INTO knocks VALUES (?, '') RETURNING pg_current_wal_insert_lsn()::text"
    for run in range(5):
        ((written,),) = await processes[0].execute(sql, (run,), locks=brief_lock_on("test"))
        assert await processes[1].read("SELECT pg_current_wal_flush_lsn() > ?::pg_lsn", (written,)) == [(True,)]


async def test_no_part_of_a_run_locks_the_whole_database(api, app, settings, monkeypatch):
    async with default_model(settings, "Hi"):
        await api.ok("PUT", "/api/admin/settings", {"monthlyBudget": {"maxTokens": 1000}, "maxConcurrentRuns": 1})
        nodes = node("ask", "llm_completion", prompt="Hello"), node("gate", "human_approval")
        flow_id, database, taken = await api.save(chain(*nodes)), app.runtime.services.database, []
        enqueue_write = database._enqueue
        monkeypatch.setattr(database, "_enqueue", lambda *write: taken.append(write) or enqueue_write(*write))
        run_id = await api.start(flow_id, headers={"Idempotency-Key": "once"})

        async def approvals():
            return (await api.execution(run_id))["waiting_for"]

        (approval,) = await eventually(approvals)
        await api.ok("POST", f"/api/workflows/approvals/{approval['id']}/approve")
        assert (await api.finished(run_id))["status"] == "completed"
    assert [work for work, _, _, locks, _ in taken if locks.database is DatabaseLock.EXCLUSIVE] == []
    held_through_an_fsync = {name[0] for *_, locks, _ in taken if not locks.is_brief for name in locks.names}
    assert {"run", "run id"} <= held_through_an_fsync <= {"run", "run id", "flow"}
