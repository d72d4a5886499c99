import pytest

from tests.support.stress.graph_chaos import kill_graphs


@pytest.mark.slow
async def test_a_killed_graph_repeats_no_finished_node_or_call(tmp_path):
    runs, _ = await kill_graphs(tmp_path, kills=1, seed=5)
    assert runs
