"""Wrong and odd input gets one clear line and the exit status for bad usage."""

import json
from importlib.metadata import version

import pytest

from tests.support.flows import chain, node
from tests.support.processes import Server, sealflow


@pytest.fixture(scope="module")
async def server(tmp_path_factory):
    async with Server(tmp_path_factory.mktemp("mistakes") / "data") as server:
        server.flow = server.data_dir.with_name("flow.json")
        server.flow.write_text(json.dumps(chain()))
        yield server


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["runs", "show", ""], "nothing has the name or id ''"),
        (["runs", "show", "feed"], "there is no run 'feed'"),
        (["knowledge", "delete", ".."], "nothing has the name or id '..'"),
        (["runs", "list", "--tenant", "a\nb"], "cannot be a tenant"),
        (["run", "{flow}", "--id", "\udcff"], "cannot be written as utf-8"),
        (["run", "{flow}", "--input", "{flow}"], "write @"),
        (["run", "{flow}", "--input", "@-"], "--input on stdin is not valid JSON"),
        (["run", "{flow}", "--data-dir", "{flow}"], "Not a directory"),
        (["run", "{flow}", "--trace", "{flow}/trace"], "cannot write the trace"),
    ],
)
async def test_a_mistake_is_named_and_starts_nothing(server, arguments, words):
    before = await server.api.ok("GET", "/api/workflows/executions")
    done = await sealflow(server.data_dir, *(argument.format(flow=server.flow) for argument in arguments))
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (2, b"", 1), done.stderr
    assert words in done.stderr.decode()
    assert (await server.api.ok("GET", "/api/workflows/executions"))["total"] == before["total"]


async def test_the_input_can_come_from_stdin(server):
    done = await sealflow(server.data_dir, "run", server.flow, "--input", "@-", stdin='\ufeff{"a": "é"}'.encode())
    assert json.loads(done.stdout) == {"a": "é"}


async def test_the_version_is_the_packages(tmp_path):
    assert (await sealflow(tmp_path, "--version")).stdout.decode() == f"sealflow {version('sealflow')}\n"


async def test_validate_names_what_is_not_set_up_until_it_is_and_makes_no_data_folder(server, tmp_path, service):
    nodes = [node("call", "flow_tool", flowId="helper"), node("ask", "mcp_tool", toolName="find", toolServer="crm")]
    (flow := tmp_path / "flow.json").write_text(json.dumps(chain(*nodes)))
    lacking = await sealflow(tmp_path / "none", "validate", flow)
    assert (lacking.returncode, b"cannot start here" in lacking.stdout) == (0, True)
    assert not (tmp_path / "none").exists()
    assert b"no flow 'helper'" in lacking.stderr and b"node 'ask': there is no MCP server 'crm'" in lacking.stderr

    nodes[0] = node("call", "flow_tool", flowId=await server.api.save(chain()))
    flow.write_text(json.dumps(chain(*nodes)))
    await server.api.ok("PUT", "/api/connections/crm", {"kind": "mcp", "url": service.url})
    ready = await sealflow(server.data_dir, "validate", flow)
    assert (ready.returncode, ready.stderr, b"is valid: " in ready.stdout) == (0, b"", True)
