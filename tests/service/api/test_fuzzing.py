"""No request that the API's description allows, or nearly allows, gets a 500."""

import re

import pytest

from tests.support.flows import chain, node
from tests.support.processes import Server
from tests.support.stand_ins.knowledge import embedding_server
from tests.support.stress.fuzzing import INWARD, OUTWARD, fuzz


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("ids", ["real", "made up"])
async def test_no_request_gets_a_server_error(tmp_path, database, ids):
    async with Server(tmp_path / "data", SEALFLOW_ALLOW_HOSTS="", SEALFLOW_MODEL="", **database()) as server:
        api, known = server.api, {}
        if ids == "real":
            flow_id = await api.save(chain(node("a", "text")))
            run = await api.finished(await api.start(flow_id))
            known = {"id": flow_id, "executionId": run["id"], "versionId": 1, "nodeId": "a"}
        done = await fuzz(api, tmp_path, INWARD, known)
    assert done.returncode == 0, done.stdout + done.stderr + server.log.read_text()
    assert int(re.search(r"Tested: (\d+)", done.stdout)[1]) > 80


@pytest.mark.timeout(3600)
async def test_nor_does_one_to_the_routes_that_call_a_service(tmp_path, database, service):
    async with embedding_server() as embedder, Server(tmp_path / "data", **embedder.settings, **database()) as server:
        api, schema = server.api, {"fields": [{"name": "id"}], "vectorFields": ["id"]}
        await api.ok("PUT", "/api/connections/ours", {"kind": "http", "baseUrl": service.url})
        await api.ok("POST", "/api/knowledge-bases/ours/documents", {"content": "something to find"})
        await api.ok("PUT", "/api/datasets/ours", schema)
        await api.ok("POST", "/api/datasets/ours/import", {"records": [{"id": "something"}]})
        done = await fuzz(api, tmp_path, OUTWARD, {"name": "ours"})
    assert done.returncode == 0, done.stdout + done.stderr + server.log.read_text()
    assert int(re.search(r"Tested: (\d+)", done.stdout)[1]) >= 8 and service.requests
