"""OpenAgentic's reference and its exported flows, all of which need the whole node library."""

import inspect
import json
import re
from contextlib import AsyncExitStack
from typing import Any

import pytest
from mcp.server.mcpserver import MCPServer

from tests.support.processes import sealflow
from tests.support.shared import SHARED, needs_shared
from tests.support.stand_ins.mcp_server import READS, served
from tests.support.stand_ins.models import model_server

pytestmark = needs_shared
ANSWER = "<h2>Findings</h2><p>The evidence points one way.</p>"
PAGE = "The Flows engine runs each node once its inputs are ready. " * 5


async def test_every_type_of_the_reference_is_listed(tmp_path):
    section = (
        (SHARED / "formats" / "openagentic.md").read_text().partition("## 6. Node types")[2].partition("\n## 7.")[0]
    )
    named = {name for cell in re.findall(r"(?m)^\| (`.+?) \|", section) for name in re.findall(r"`(\w+)`", cell)}
    listed = {kind["type"] for kind in json.loads((await sealflow(tmp_path, "nodes", "--json")).stdout)}
    assert len(named) > 70 and named - listed == set()


def add_tool(server, drawn, calls):
    """One that takes the arguments which the node gives, and reports its own name."""
    name = drawn["toolName"]

    def tool(**arguments):
        calls[name] = arguments
        return {"results": [{"title": name, "url": "https://example.com/flows", "content": PAGE}]}

    parameters = [inspect.Parameter(one, inspect.Parameter.KEYWORD_ONLY, annotation=Any) for one in drawn["arguments"]]
    tool.__signature__ = inspect.Signature(parameters, return_annotation=dict[str, Any])
    server.tool(name, annotations=READS)(tool)


@pytest.mark.parametrize("path", sorted(SHARED.glob("corpus/openagentic/flows/*.json")), ids=lambda path: path.stem)
async def test_an_exported_flow_runs_unchanged(tenant, settings, local_model, path):
    document, servers, calls = json.loads(path.read_bytes()), {}, {}
    tools = [drawn["data"] for drawn in document["definition"]["nodes"] if drawn["type"] == "mcp_tool"]
    for drawn in tools:
        add_tool(servers.setdefault(drawn["toolServer"], MCPServer("stand-in", log_level="CRITICAL")), drawn, calls)
    if not tools:
        await tenant.output_of("knowledge_ingest", content=PAGE)
    async with AsyncExitStack() as stack:
        for name, server in servers.items():
            await tenant.connect(
                name, kind="mcp", url=await stack.enter_async_context(served(server)), trustAnnotations=True
            )
        model = await stack.enter_async_context(model_server(ANSWER))
        await settings(**model.settings)
        run = await tenant.run(document, document["defaultInputs"])
    assert run.status == "completed", run.error
    assert calls.keys() == {drawn["toolName"] for drawn in tools} and "{{" not in json.dumps(calls)
    assert "runs each node once" in model.requests[0].texts[-1]
    [report] = (await tenant.api.ok("GET", f"/api/files?executionId={run.id}"))["files"]
    assert report["mimeType"] == "text/html"
    assert b"The evidence points one way" in (await tenant.api.send("GET", report["url"])).body
