import asyncio
from contextlib import suppress
from uuid import uuid4

import aiohttp
import pytest

from sealflow.store.node_state.dedup import DedupKeys
from tests.support.flows import chain, node
from tests.support.nodes import error_of, output_of
from tests.support.processes import Server
from tests.support.runs import eventually

DYING_APP = """
import os, signal
from sealflow import NodeContext, node
from sealflow.activities.nodes.data.dedup import Dedup, dedup

@node("dedup", replaces=True)
async def dies_before_its_result(settings: Dedup, context: NodeContext):
    output = await dedup(settings, context)
    if output["firstSeen"] and context.attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return output
"""


async def test_of_runs_that_race_for_a_key_exactly_one_is_first(run_flow):
    key = uuid4().hex
    outputs = await asyncio.gather(*(output_of(run_flow, "dedup", {}, key=key, scope="global") for _ in range(20)))
    assert sum(output["firstSeen"] for output in outputs) == 1
    assert len({output["firstSeenAt"] for output in outputs}) == 1
    assert "duplicate" in await error_of(run_flow, "dedup", {}, key=key, scope="global", onDuplicate="error")


async def test_a_key_belongs_to_its_run_by_default(run_flow):
    for _ in range(2):
        run = await run_flow(chain(node("one", "dedup", key="k"), node("two", "dedup", key="k")), {})
        assert (run.output_of("one")["duplicate"], run.output_of("two")["duplicate"]) == (False, True)
    assert "blank" in await error_of(run_flow, "dedup", {}, key="{{absent || ''}}")


async def test_a_key_belongs_to_its_tenant_and_expires(app):
    keys, key = DedupKeys(app.runtime.services.database), uuid4().hex

    async def is_first(tenant, seconds):
        return (await keys.claim(tenant, None, key, uuid4().hex, seconds)).is_first

    assert [await is_first("a", 0), await is_first("a", 0), await is_first("b", 0.05)] == [True, False, True]
    await eventually(lambda: is_first("b", 0))
    assert not await is_first("b", 0)


async def test_a_run_that_dies_between_its_claim_and_its_result_is_still_first(tmp_path):
    (tmp_path / "dying.py").write_text(DYING_APP)
    async with Server(tmp_path / "data", tmp_path / "dying.py") as server:
        flow_id = await server.api.save(chain(node("it", "dedup", key="k", scope="global")))
        once = {"Idempotency-Key": "first"}
        with suppress(aiohttp.ClientError):  # The server may die before it answers.
            await server.api.start(flow_id, headers=once)
        await eventually(lambda: server.process.poll() is not None)
        await server.start()
        first = await server.api.start(flow_id, headers=once)
        second = await server.api.start(flow_id)
        outputs = [(await server.api.finished(run_id))["output"] for run_id in (first, second)]
    assert [output["firstSeen"] for output in outputs] == [True, False]


@pytest.mark.parametrize(
    "guard",
    [
        node("once", "dedup", key="k", scope="global"),
        node("once", "rate_limiter", key="k", maxCalls=1, onLimit="drop", windowSeconds=86_400),
    ],
    ids=["dedup", "rate_limiter"],
)
async def test_an_effect_that_directly_follows_a_drop_does_not_act(run_flow, service, guard):
    document = chain(guard, node("pay", "http_request", url=service.url, method="POST"))
    first, second = await run_flow(document), await run_flow(document)
    assert (first.status, second.status, len(service.requests)) == ("completed", "failed", 1)
    assert "'pay' would act all the same" in second.error
