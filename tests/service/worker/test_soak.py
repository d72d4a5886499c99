from tests.support.stress.misdeeds import HALTING_A_WORKER, SATURATING, WHILE_WORKERS_RUN
from tests.support.stress.soak import Size, run_soak

SHORT = Size(
    runs_a_second=3,
    most_open_runs=6,
    seconds_alone=0,
    runs_while_saturated=4,
    value_mib=1,
    slots=16,
    script_runs=10,
    lease_seconds=4,
    memory_mib=768,
)


async def test_a_tenant_loses_no_run_whatever_another_does_on_the_same_workers(tmp_path):
    stages = [WHILE_WORKERS_RUN, *([case] for case in SATURATING + HALTING_A_WORKER)]
    soak = await run_soak(tmp_path, SHORT, stages)
    assert (len(soak.crashed), len(soak.terminated)) == (1, 1)
    assert all(any(run.overlaps(case) for run in soak.runs) for case in soak.cases)
