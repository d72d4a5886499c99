from datetime import timedelta

import pytest

from sealflow import Client, Sealflow, load_flow
from sealflow.flows.errors import Invalid, NotFound
from tests.support.flows import chain, node
from tests.support.runs import eventually
from tests.support.triggers import says


async def test_the_class_converses_and_wakes_a_run_with_no_server(new_app, temporal):
    async with new_app() as idle:
        settings = idle.settings | {"SEALFLOW_TEMPORAL_ADDRESS": temporal.address}
        async with Sealflow(idle.data_dir, settings=settings) as app:
            flow_id = await app.save("Echo", says("{{message}}"), slug="echo")
            first = await app.chat("echo", "one")
            assert await app.save("Echo", says("{{message}}!"), slug="echo") == flow_id
            second = await app.chat("echo", "two", conversation_id=first["conversation_id"])
            assert (first["reply"], second["turn"], second["reply"]) == ("one", 2, "two!")
            with pytest.raises(NotFound):
                await app.chat("other", "hi")

            run_id = await app.start(load_flow(chain(node("paid", "wait_for_event", event="paid", correlationKey="7"))))
            with pytest.raises(Invalid, match="correlationKey"):
                await app.publish("paid", corelation_key=7)
            receipts = [await app.publish("paid", {"cents": 5}, id="e1", correlation_key=7) for _ in range(2)]
            assert [receipt["duplicate"] for receipt in receipts] == [False, True]
            assert "'cents': 5" in str((await app.wait(run_id)).output)


async def test_both_classes_delegate_and_list_what_is_overdue(api, app):
    run = await app.run(load_flow(chain(node("gate", "human_approval", approvers=["ann"]))))
    async with Client(api.url, api.token, tenant="default", user_id="ann") as client:
        assert "bob" in str(await client.delegate(run.id, "bob"))
        assert "carl" in str(await app.delegate(run.id, "carl", user_id="bob"))
        for side in (app, client):
            (late,) = await eventually(lambda side=side: side.overdue(older_than="1ms"))
            assert (late["nodeId"], await side.overdue(older_than=timedelta(days=1))) == ("gate", [])
