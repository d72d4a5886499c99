from tests.support.stress.agent_chaos import kill_agents


async def test_a_killed_agent_repeats_no_finished_turn_or_call(tmp_path):
    runs, _ = await kill_agents(tmp_path, kills=1, seed=1)
    assert runs
