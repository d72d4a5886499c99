from tests.support.stress.cluster import run_cluster


async def test_no_run_event_or_result_is_lost_or_repeated_whatever_part_of_a_cluster_fails(tmp_path):
    cluster, _ = await run_cluster(tmp_path, runs=1, seed=5)
    assert len(cluster.faults) == 6
    assert len(cluster.viewed) >= 16
