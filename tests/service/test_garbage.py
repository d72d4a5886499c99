import gc

from sealflow import Sealflow, load_flow, tool
from tests.support.flows import call, flow, node
from tests.support.runs import eventually
from tests.support.stress.memory import bytes_in_use

MIB = 2**20


@tool
async def garbage_bulk() -> str:
    return "x" * 8 * MIB


async def test_the_data_of_finished_loops_is_freed_although_it_is_few_objects(tmp_path):
    nodes = [node("each", "loop", iterateOver="input.items"), call("make", "garbage_bulk", {})]
    document, thresholds = load_flow(flow(nodes, "start>each each>make@item")), gc.get_threshold()
    async with Sealflow(tmp_path) as app:
        gc.collect()
        before = bytes_in_use()
        for _ in range(8):
            assert (await app.run(document, {"items": [1]})).status == "completed"
        await app.run(document, {"items": []})
        await eventually(lambda: bytes_in_use() - before < 120 * MIB)
    assert gc.get_threshold() == thresholds
