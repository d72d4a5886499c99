from sealflow.store.runs.overdue import PAGE_RUNS, OverdueRuns
from sealflow.store.runs.records import RunRecord, insert_run

DUE, NOW, LATER = (f"{year}-01-01T00:00:00.000Z" for year in (2991, 2992, 2993))


async def overdue_among(app, counts):
    """The runs are due only centuries from now, so the app's own reconciler leaves them alone."""

    def insert(transaction):
        for tenant, (count, due_at) in counts.items():
            for number in range(count):
                run = RunRecord(0, tenant, f"r{number}", "f", "d", None, None, "manual", None, DUE, "q", due_at=due_at)
                insert_run(transaction, run)

    database = app.runtime.services.database
    await database.write(insert)
    return OverdueRuns(database)


async def test_a_backlog_is_read_in_pages_and_keeps_no_other_tenant_or_run_waiting(app):
    small = {f"t{number:02}": (2, DUE) for number in range(11)}
    overdue = await overdue_among(app, {"flood": (3 * PAGE_RUNS, DUE), "not-due": (3, LATER), **small})
    read = []

    def is_wanted(run):
        read[-1] += run.tenant == "flood"
        return run.tenant != "flood" or int(run.id[1:]) % 100 == 99

    taken = []
    for _ in range(6):
        read.append(0)
        taken.append({(run.tenant, run.id) for run in await overdue.take(NOW, 64, is_wanted)})
    assert {tenant for tenant, _ in taken[0] | taken[1]} == {"flood", *small}
    flood = {run_id for sweep in taken for tenant, run_id in sweep if tenant == "flood"}
    assert flood == {f"r{number}" for number in range(99, 3 * PAGE_RUNS, 100)}
    assert max(read) == PAGE_RUNS


async def test_runs_that_stay_overdue_take_turns(app):
    overdue = await overdue_among(app, {"a": (25, DUE), "b": (1, DUE)})
    sweeps = [await overdue.take(NOW, 20, lambda run: True) for _ in range(4)]
    assert [len(runs) for runs in sweeps] == [11, 11, 6, 11]
    assert len({run.key for runs in sweeps[:3] for run in runs}) == 26
