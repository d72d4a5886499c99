"""Every published document of standard components, run against stand-ins for all that it calls."""

import json
import ssl
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from mcp.server.mcpserver import MCPServer

from sealflow import InvalidFlow, load_flow
from sealflow.activities.registry import DEFAULT
from sealflow.activities.registry.tools import Tool
from sealflow.flows.agentspec.standard import LLM_CONFIGS, OCI_CLIENTS, TRANSPORTS
from sealflow.flows.limits import Limits
from sealflow.service.loading.reading import read_document
from tests.support.http import stand_in
from tests.support.servers.certificates import new_certificate
from tests.support.shared import SHARED, needs_shared
from tests.support.stand_ins.a2a import shouter
from tests.support.stand_ins.mcp_server import READS, served
from tests.support.stand_ins.models import default_model
from tests.support.stand_ins.oci import oci_server
from tests.support.stand_ins.providers import Responses

pytestmark = needs_shared
PUBLIC = SHARED / "corpus" / "agentspec" / "public"
UNWIRED = "its input '{}' has no value, and no default"
DEFECTS = {
    # No edge brings the input, and it is none of the flow's.
    "howto_parallelflownode": UNWIRED.format("output"),
    "example_serialized_flow_executing_agent": UNWIRED.format("x"),
    "flow_with_multiple_levels_of_references": UNWIRED.format("x"),
    "serialized_flow_with_inlined_components": UNWIRED.format("x"),
    # A boolean is looked up among `yes` and `no`, and the branch `default` has no edge.
    "example_flow_with_structured_generation_no_version": "has no edge for the branch it took",
    "howto_flow_with_conditional_branches": "has no edge for the branch it took",
    # The specification forbids this, though its SDK does not check it. Nothing says which of the two is meant.
    "flow_with_all_references_at_root": "is a second edge on the branch 'next' of FlowNode 'Complex Flow node'",
    # The SDK refuses these too.
    "agent-spec/docs/howto_a2aagent.json": "something that is not a component in 'connection_config'",
    "agent-spec/docs/pyagentspec_example_config.json": "carries 'Input_1' (string) to 'Output_3'",
    "agent-spec/docs/pyagentspec_example_config.yaml": "VLLMConfig 'LLama 3.1 8b' is of a type that",
}
NOTHING_TO_RUN = ("howto_oracle_datastore", "howto_disaggregated_component_config")
"""A datastore alone, and the components that `howto_disaggregated_main_config` is run with."""
ASKED_FOR = "JSON Schema:\n"


def published():
    for entry in json.loads((PUBLIC / "index.json").read_text(encoding="utf-8")) if PUBLIC.exists() else ():
        if not (
            entry["needs_plugins"] or entry["invalid_on_purpose"] or (PUBLIC / entry["file"]).stem in NOTHING_TO_RUN
        ):
            yield entry["file"]


def sample(schema):
    schema = schema.get("anyOf", [schema])[0]
    kind = schema.get("type", "string")
    if kind == "object":
        return {name: sample(member) for name, member in schema.get("properties", {}).items()}
    if kind == "array":
        return [sample(schema.get("items") or {})]
    return schema.get("enum", [{"integer": 1, "number": 1.5, "boolean": True, "null": None}.get(kind, "yes")])[0]


def obliging(request):
    _, asked, schema = (request.texts[0] if "messages" in request.body else "").partition(ASKED_FOR)
    return json.dumps(sample(json.loads(schema))) if asked else "yes"


def components_in(value):
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    own = [value] if isinstance(value, dict) and "component_type" in value else []
    return own + [component for member in members for component in components_in(member)]


def stand_in_for(declared):
    async def tool(**arguments):
        outputs = {output["title"]: sample(output) for output in declared.get("outputs") or ()}
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    return Tool(declared["name"], "", tool, "digest")


class World:
    """Starts a stand-in for each service that a document names, and points the document at it."""

    def __init__(self, stack, settings, folder):
        self.start, self.settings, self.folder = stack.enter_async_context, settings, folder
        self.supplied, self.files, self.started = {}, [], {}

    async def once(self, name, opening):
        if name not in self.started:
            self.started[name] = await self.start(opening())
        return self.started[name]

    def give(self, component, **values):
        """A field that refers to a value from outside gets it from there."""
        for field, value in values.items():
            if isinstance(written := component.get(field), dict) and "$component_ref" in written:
                self.supplied[written["$component_ref"]] = value
            elif written:
                component[field] = value

    def certify(self, component):
        made = self.started["certificate"] = self.started.get("certificate") or new_certificate(self.folder)
        file, key_file = str(made.file), str(made.key_file)
        self.give(component, cert_file=file, ca_file=file, ssl_ca_cert=file, key_file=key_file)
        self.files += [file, key_file]
        return {"ssl_certfile": file, "ssl_keyfile": key_file, "ssl_ca_certs": file, "ssl_cert_reqs": ssl.CERT_REQUIRED}

    async def api(self, request):
        return web.json_response({"answer": "yes"})

    def mcp_server(self, components):
        server = MCPServer("published", log_level="CRITICAL")
        names = {one["name"] for one in components if one["component_type"] in ("MCPTool", "MCPToolSpec")}
        names |= {name for one in components for name in one.get("tool_filter") or () if isinstance(name, str)}
        for name in names or ["lookup"]:
            server.add_tool(lambda: "yes", name, annotations=READS)
        return server

    async def serve(self, components):
        for one in components:
            kind = one["component_type"]
            if kind in OCI_CLIENTS:
                oci = await self.once("oci", lambda: oci_server(self.settings, self.folder, "yes"))
                self.give(one, service_endpoint=oci.origin, auth_file_location=oci.file)
                await self.settings(SEALFLOW_ALLOW_IDENTITY="oci")
                self.files.append(oci.file)
            elif kind in LLM_CONFIGS and kind != "OciGenAiConfig":
                server = await self.once("model", lambda: default_model(self.settings, obliging))
                one["url"], server.wire = server.url, Responses() if one.get("api_type") == "responses" else server.wire
            elif kind in TRANSPORTS:
                tls = self.certify(one) if "mTLS" in kind else {}
                one["url"] = await self.start(served(self.mcp_server(components), kind[:3].lower(), **tls))
            elif kind == "A2AAgent":
                one["agent_url"] = await self.once("a2a", shouter)
            elif kind == "A2AConnectionConfig":
                self.certify(one)
            elif kind in ("ApiNode", "RemoteTool"):
                origin = await self.once("api", lambda: stand_in(self.api))
                one["url"] = f"{origin}/{one['url'].rpartition('://')[2]}"
                self.give(one, sensitive_headers={"Authorization": "Bearer a-token"})
        await self.settings(SEALFLOW_ALLOW_FILES=",".join(self.files))


@pytest.mark.parametrize("file", list(published()))
async def test_it_runs_to_its_end_or_to_a_question_unless_it_has_a_defect(
    api, run_flow, settings, monkeypatch, tmp_path, file
):
    path = PUBLIC / file
    document, outside = read_document(path, Limits()), {}
    if path.stem == "howto_disaggregated_main_config":
        beside = read_document(path.with_stem("howto_disaggregated_component_config"), Limits())
        outside = beside["$referenced_components"]
    components, defect = components_in([document, outside]), DEFECTS.get(file) or DEFECTS.get(path.stem)
    for component in components:
        if component["component_type"] in ("ServerTool", "BuiltinTool"):
            monkeypatch.setitem(DEFAULT.tools, component["name"], stand_in_for(component))
    async with AsyncExitStack() as stack:
        world = World(stack, settings, tmp_path)
        await world.serve(components)
        for number, url in enumerate(one["url"] for one in components if one["component_type"] in TRANSPORTS):
            path, transport = f"/api/connections/published-{number}", "sse" if url.endswith("sse") else "http"
            await api.ok("PUT", path, {"kind": "mcp", "url": url, "transport": transport, "trustAnnotations": True})
            stack.push_async_callback(api.ok, "DELETE", path)
        try:
            flow = load_flow(document, components=outside | world.supplied)
        except InvalidFlow as refusal:
            assert defect and defect in str(refusal), refusal
            return
        run = await run_flow(flow, {declared.name: sample(declared.schema) for declared in flow.inputs})
    if defect:
        assert defect in run.error
        return
    assert run.status in ("completed", "awaiting_input"), run.error
    assert run.status == "awaiting_input" or "model" not in world.started or world.started["model"].requests
    assert "oci" not in world.started or world.started["oci"].signers
