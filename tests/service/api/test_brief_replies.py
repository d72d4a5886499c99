import pytest

from sealflow import NodeError, tool
from tests.support.flows import call, chain, node


@tool
async def brief_refusal():
    raise NodeError("refused", permanent=True)


FLOWS = {
    "completed": chain(),
    "failed": chain(call("broken", "brief_refusal", {})),
    "awaiting_approval": chain(node("gate", "human_approval", message="Pay?")),
}


@pytest.mark.parametrize("status", FLOWS)
async def test_a_brief_reply_agrees_with_the_whole_one_also_when_it_joins_a_run(api, status):
    path, body = f"/api/workflows/{await api.save(FLOWS[status])}/execute", {"input": {"a": 1}, "executionId": status}
    first, joined = [(await api.ok("POST", f"{path}?brief=true", body))["execution"] for _ in range(2)]
    whole = await api.execution(status)
    assert first == joined == {name: whole[name] for name in first}
    assert (first["status"], len(first)) == (status, 6)
