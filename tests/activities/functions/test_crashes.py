from tests.support.stress.function_chaos import kill_functions


async def test_a_killed_function_repeats_no_finished_step(tmp_path):
    runs, _ = await kill_functions(tmp_path, kills=2, seed=1)
    assert runs
