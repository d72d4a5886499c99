import json

import pytest

from tests.support.servers.everything import everything
from tests.support.stand_ins.models import Turn, model_server


@pytest.mark.timeout(900)
@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
async def test_a_published_server_serves_nodes_and_agents(tenant, transport):
    wanted = [("get-tiny-image", {}), ("get-sum", {"a": "two"}), ("get-resource-reference", {"resourceType": "Blob"})]
    async with everything(transport) as connection, model_server(Turn(calls=wanted), "A logo") as model:
        await tenant.connect("all", **connection, readOnlyTools=["*"])

        def call(tool, **arguments):
            return tenant.output_of("mcp_tool", toolServer="all", toolName=tool, arguments=arguments)

        assert "Zoë 世界" in (await call("echo", message="Zoë 世界"))["content"]
        assert "temperature" in await call("get-structured-content", location="Chicago")
        await tenant.output_of("model", model={"model": "m", "url": model.url}, prompt="Look", mcp=["all"])
    picture, refusal, resource = model.requests[1].tool_results
    assert ("iVBOR" in picture, "failed" in refusal, "left out" in resource) == (False, True, True)
    assert '"url": "data:image/png;base64,iVBOR' in json.dumps(model.requests[1].body["messages"][-1])
