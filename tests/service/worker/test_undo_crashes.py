from tests.support.stress.undo_chaos import kill_undos


async def test_each_effect_is_kept_or_undone_once_across_kills(tmp_path):
    totals = await kill_undos(tmp_path, range(1), seed=1)
    assert totals["runs"] == 16 and totals["do"] > totals["undo"] > 0
