"""What a page needs in order to draw flows and runs."""

import asyncio
from contextlib import aclosing
from functools import lru_cache
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, cast

from pydantic import Field
from starlette.responses import Response

from sealflow.activities.classes.definitions import find_definition
from sealflow.activities.registry import Registry
from sealflow.flows.catalog import NodeType
from sealflow.flows.documents import parse_json, parse_yaml
from sealflow.flows.errors import NotFound
from sealflow.flows.inspection.forms import form_schema, sample_in
from sealflow.flows.openagentic.document import CommonSettings, Document
from sealflow.flows.triggers.config import RULES
from sealflow.flows.values import LARGE_BYTES, encode
from sealflow.replay.report import gather
from sealflow.replay.report_page import render
from sealflow.service.api.form_hints import add_form_hints
from sealflow.service.api.lookups import find_run
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.flows.saving import Unsaved, findings_of
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.audit.large_reads import turn_to_read
from sealflow.service.audit.traces import events_of, trace_of
from sealflow.service.loading.reading import preflight, registered_flow
from sealflow.service.replies.catalog import NodeCatalog
from sealflow.service.replies.flows import OneGraph, ParsedFile, Preflight
from sealflow.service.replies.runs import FlowAttachment
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.verifier import verify


class Draft(Unsaved):
    workflow_id: str | None = Field(None, alias="workflowId", description="The saved flow whose secrets it may use.")


class SubflowQuery(Model):
    digest: str | None = Field(
        None, pattern=r"^[0-9a-f]{64}$", description="The `flowDigest` of a `scope_start`, for the flow that it calls."
    )


class FileName(Model):
    name: str = Field("the file", max_length=255, description="One that ends in `.yaml` or `.yml` is read as YAML.")


def _palette_entry(kind: NodeType) -> dict[str, Any]:
    return kind.describe() | {
        "starts": kind.starts is not None,
        "chooses": kind.branches is not None,
        "forwards": kind.forwards,
        "literal": kind.literal,
    }


@lru_cache(1)
def _palette(registry: Registry, *names: str) -> bytes:
    """Build the palette. Generating the schemas is slow, so the result is cached until the node types change."""
    types = [_palette_entry(registry.node_types[name]) for name in names]
    catalog: dict[str, Any] = {
        "types": types,
        "common": CommonSettings.model_json_schema(),
        "document": Document.model_json_schema(),
    }
    catalog["triggers"] = {name: rule.model_json_schema() for name, rule in RULES.items()}
    add_form_hints(catalog)
    return encode(catalog)


@route("GET", "/api/workflows/palette", "any")
async def palette(call: Call) -> Reply[NodeCatalog]:
    """The node types, and the JSON Schemas of what every node and every document may hold."""
    registry = call.services.registry
    body = await asyncio.to_thread(_palette, registry, *(kind.name for kind in registry.drawable_types()))
    return Reply.encoded(body)


@route("POST", "/api/workflows/parse", "runner or viewer", raw_body=True, idempotent=True)
async def parse_file(call: Call[None, FileName]) -> Reply[ParsedFile]:
    """The bytes of a JSON or YAML file, as JSON. It need not be a valid flow."""
    name = call.query().name
    parse = parse_yaml if name.lower().endswith((".yaml", ".yml")) else parse_json
    return Reply({"document": await asyncio.to_thread(parse, await call.raw_body(), name, call.services.limits)})


@route("POST", "/api/workflows/preflight", "runner or viewer", idempotent=True)
async def check_draft(call: Call[Draft]) -> Reply[Preflight]:
    """A flow's problems; and if it has no errors, its graph, the schema of its input and the secrets that it lacks."""
    draft = await call.body()
    flow, problems = await asyncio.to_thread(
        preflight, draft.document, draft.name, call.services.limits, call.services.registry
    )
    if flow is None:
        return Reply(cast(Preflight, {**findings_of(problems), "missingSecrets": []}))
    saved_as = None if await call.visibility.hidden_among([draft.workflow_id]) else draft.workflow_id
    missing = await call.runtime.missing_secrets(call.caller, flow, saved_as) if flow.secrets else []
    names = sorted({problem.field or "" for problem in missing})
    form = form_schema(flow, sample_in(draft.document))
    return Reply({**findings_of(problems), "graph": flow.graph, "form": form, "missingSecrets": names})


@route("GET", "/api/v1/ai/agent/graph/flows/{name}", "runner or viewer")
async def graph_of_registered(call: Call) -> Reply[OneGraph]:
    """The graph of a flow that is registered in Python, and the schema of its input."""
    registry = call.services.registry
    flow = registered_flow(find_definition(call.path("name"), registry), registry)
    return Reply({"graph": flow.graph, "form": form_schema(flow)})


async def _calls(call: Call, run: RunRecord, digest: str) -> bool:
    async with turn_to_read(call.services, run), aclosing(events_of(call.services, run)) as events:
        async for event in events:
            if event.get("flowDigest") == digest:
                return True
    return False


@route("GET", "/api/workflows/executions/{executionId}/flow", "any")
async def flow_of_run(call: Call[None, SubflowQuery]) -> Reply[FlowAttachment]:
    """The flow that a run runs, whatever its format was: the very line that its trace begins with."""
    run = await find_run(call)
    digest = call.query().digest or run.flow_digest
    # Any other digest could be that of a hidden flow, or of someone else's unsaved one.
    is_limited = call.visibility.own_only or await call.visibility.hidden_flows_filter()
    if digest != run.flow_digest and is_limited and not await _calls(call, run, digest):
        raise NotFound(f"run '{run.id}' has called no flow of that digest")
    flow = await call.services.flows.get(call.tenant, digest)
    return Reply.encoded(flow.attachment)


@route(
    "GET", "/api/workflows/executions/{executionId}/report", "any", replies={200: "An HTML file"}, media=["text/html"]
)
async def report_of_run(call: Call) -> Response:
    """The page that `sealflow report` writes from the run's trace."""
    run = await find_run(call)

    def write(trace: BinaryIO) -> bytes:
        trace.seek(0)
        verified = verify(trace, call.services.keys, allow_redacted=True, allow_open=True)
        trace.seek(0)
        return render(gather(trace, call.services.registry), verified, signed=True).encode(errors="replace")

    async with turn_to_read(call.services, run):
        with SpooledTemporaryFile(LARGE_BYTES) as trace:
            async for piece in trace_of(call.services, run):
                trace.write(piece)
            page = await asyncio.to_thread(write, cast(BinaryIO, trace))
    return Response(page, 200, {"Content-Disposition": f'attachment; filename="{run.id}.html"'}, "text/html")
