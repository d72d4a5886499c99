"""Data that equals a short secret reaches a later run as it is, or that run fails. It never gets the placeholder."""

import pytest

from sealflow import SealflowError
from tests.support.documents.sign_in import use
from tests.support.flows import chain, node
from tests.support.runs import eventually
from tests.support.triggers import triggered

CODE = "{{steps.read.data.code}}"


@pytest.fixture
async def read(service, settings):
    await settings(SEALFLOW_SECRET_PIN="4711")
    service.answers({"code": "4711"})
    return use(service, "read", "{{secret:PIN}}")


def memory(operation, memory_id, **settings):
    return node(operation, "conversation_memory", operation=operation, memoryId=memory_id, **settings)


async def test_an_output_that_is_masked_is_refused_as_input(run_flow, read):
    first = await run_flow(chain(read))
    with pytest.raises(SealflowError, match=r"the input .* the secret 'PIN'.* 12 characters or longer"):
        await run_flow(chain(), first.output)


async def test_a_finished_run_starts_no_flow_on_a_masked_output(temporal, api, read):
    source = await api.save(chain(read))
    follower = await api.save(triggered("workflow_finished", sourceWorkflowId=source))
    await api.finished(await api.start(source))

    async def is_refused():
        return b"the secret 'PIN'" in (await api.send("GET", f"/api/workflows/{follower}/refusals")).body

    await eventually(is_refused)


@pytest.mark.parametrize(("kept", "reply"), [(CODE, "done"), ("plain", CODE)], ids=["variable", "history"])
async def test_no_turn_begins_with_a_masked_value_until_it_is_cleared(api, read, kept, reply):
    keep = node("keep", "variable_assignment", assignments=[{"variable": "code", "value": kept}])
    document = chain(read, keep, node("end", "end", reply=reply), chatVariables=[{"name": "code", "type": "string"}])
    path, message = f"/api/workflows/{await api.save(document)}", {"message": "hello", "conversation_id": "c"}
    await api.ok("POST", f"{path}/chat", message)
    refused = await api.send("POST", f"{path}/chat", message)
    assert (refused.status, "the secret 'PIN'" in refused.json["error"]) == (409, True)
    await api.ok("POST", f"{path}/conversations/c/clear", {})
    assert (await api.ok("POST", f"{path}/chat", message))["status"] == "completed"


@pytest.mark.parametrize(("content", "stored"), [(CODE, "4711"), ("{{secret:PIN}}", "[redacted:PIN]")])
async def test_a_memory_holds_no_placeholder(run_flow, read, content, stored):
    await run_flow(chain(read, memory("write", stored, content=content)))
    assert (await run_flow(chain(memory("read", stored)))).output["messages"][0]["content"] == stored


async def test_a_node_that_has_the_secret_too_cannot_store_such_a_value(run_flow, read):
    run = await run_flow(chain(read, memory("write", "both", content=CODE, metadata={"pin": "{{secret:PIN}}"})))
    assert [event["reason"] for event in run.of("node_error", "write")] == ["short_secret"]
