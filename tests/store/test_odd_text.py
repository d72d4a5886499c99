"""PostgreSQL refuses NUL in text and long keys in an index. Neither may hold up a commit that carries finished work."""

import random

import pytest

from tests.support.flows import chain, node

ODD = {"NUL": "a\0b", "long": random.Random(1).randbytes(6000).hex()}


@pytest.mark.parametrize("text", ODD.values(), ids=ODD)
async def test_odd_text_in_a_runs_data_reaches_every_table_that_is_written_with_it(api, text):
    document = chain(
        node("once", "dedup", key="{{trigger.text}}"),
        node("pace", "rate_limiter", key="{{trigger.text}}"),
        node("paid", "wait_for_event", event="paid", correlationKey="{{trigger.text}}", timeoutSeconds=0.1),
        node("gate", "human_approval", message="{{trigger.text}}", approvers=["{{trigger.text}}"], timeout=1),
    )
    for one in document["nodes"][1:]:
        one["data"]["onError"] = "continue"
    run = await api.finished(await api.start(await api.save(document), {"text": text}))
    assert run["node_outputs"].keys() == {"start", "once", "pace", "paid", "gate"}


@pytest.mark.parametrize("text", ODD.values(), ids=ODD)
async def test_a_node_id_that_could_not_be_a_key_is_refused_before_anything_runs(api, text):
    reply = await api.send("POST", "/api/workflows/test", {"definition": chain(node(text, "human_approval"))})
    assert (reply.status, reply.json["errors"][0]["code"]) == (400, "INVALID_NODE_ID")
