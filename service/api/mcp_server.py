"""Saved flows as MCP tools. The server is stateless: any process serves each request, for its own caller."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sealflow.flows.errors import SealflowError
from sealflow.flows.values import as_text
from sealflow.service.api.idempotency import keyed_run_id
from sealflow.service.api.keyed_runs import start_once
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call
from sealflow.service.audit.traces import summary_of
from sealflow.service.loading.versions import compiled
from sealflow.service.replies.server import JsonRpcReply
from sealflow.service.saved_flows.starting import origin_of
from sealflow.store.runs.records import RunRecord
from sealflow.store.saved_flows.versions import SavedFlow, SavedFlows

_WAIT_SECONDS = 50
"""Clients commonly time out after 60 seconds. For a run that takes longer, the reply gives its id."""
_PAGE = 100
_FOLLOW = types.Tool(
    name="get_execution",
    description="Wait for a run of a flow that has not ended yet, and give its output.",
    input_schema={"type": "object", "properties": {"executionId": {"type": "string"}}, "required": ["executionId"]},
    annotations=types.ToolAnnotations(read_only_hint=True),
)


class McpReply(Reply[JsonRpcReply]):
    """A reply whose body the MCP library writes when it is sent."""

    def __init__(self, call: Call) -> None:
        Response.__init__(self)
        self._call = call
        self._saved_flows = SavedFlows(call.services.database, call.visibility)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server: Server[Any] = Server("sealflow", on_list_tools=self._list_tools, on_call_tool=self._call_tool)
        most = self._call.services.limits.value_bytes
        manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True, max_request_body_size=most)
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    async def _list_tools(self, _: object, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        cursor = (params and params.cursor) or "0"
        if not re.fullmatch(r"[0-9]{1,9}", cursor):
            raise MCPError(types.INVALID_PARAMS, "the cursor is not one that this server gave")
        offset = int(cursor)
        saved, total = await self._saved_flows.page(self._call.tenant, limit=_PAGE, offset=offset, is_active=True)
        tools = [] if offset else [_FOLLOW]
        for saved_flow in filter(_is_offered, saved):
            with suppress(SealflowError):  # A flow that needs an `--app` which this process lacks is not offered.
                tools.append(self._describe(saved_flow))
        return types.ListToolsResult(tools=tools, next_cursor=str(offset + _PAGE) if offset + _PAGE < total else None)

    def _describe(self, saved_flow: SavedFlow) -> types.Tool:
        flow = compiled(saved_flow, self._call.services)
        schema = {
            "type": "object",
            "properties": {declared.name: declared.schema for declared in flow.inputs},
            "required": list(dict.fromkeys(declared.name for declared in flow.inputs if declared.required)),
            "additionalProperties": not flow.closed,
        }
        about = saved_flow.details.get("description") or saved_flow.definition.get("description")
        description = about if isinstance(about, str) else f"Run the flow '{saved_flow.name}'."
        return types.Tool(
            name=_tool_name(saved_flow), title=saved_flow.name, description=description, input_schema=schema
        )

    async def _call_tool(self, _: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            run = self._call.will_show(await self._run_for(params))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._call.runtime.wait(run), _WAIT_SECONDS)
            await self._call.check_shown()
        except SealflowError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        summary = await summary_of(self._call.services, run)
        status, failed = summary["status"], summary["status"] in ("failed", "cancelled")
        if status == "completed":
            text = as_text(summary["output"])
        elif failed:
            text = f"Run {run.id} {status}: {summary['error']}"
        else:
            text = f"Run {run.id} is {status}. Call {_FOLLOW.name} with this executionId for its output."
        structured = {"executionId": run.id, "status": status, "output": summary["output"], "error": summary["error"]}
        return types.CallToolResult(
            content=[types.TextContent(text=text)], structured_content=structured, is_error=failed
        )

    async def _run_for(self, params: types.CallToolRequestParams) -> RunRecord:
        call, arguments = self._call, params.arguments or {}
        if params.name == _FOLLOW.name:
            return await call.runs.get(call.tenant, str(arguments.get("executionId")))
        saved_flow = await self._saved_flows.find(call.tenant, params.name)
        if not (saved_flow and _is_offered(saved_flow)):
            raise MCPError(types.INVALID_PARAMS, f"there is no tool '{params.name}'")
        key = (params.meta or {}).get("sealflow/idempotencyKey")
        origin = origin_of(saved_flow, "mcp", await keyed_run_id(call, "mcp", str(key)) if key else None)
        flow = compiled(saved_flow, call.services)
        return await start_once(call, arguments, flow, arguments, origin, is_keyed=bool(key))


def _is_offered(saved_flow: SavedFlow) -> bool:
    return bool(saved_flow.is_active and saved_flow.published_at)


def _tool_name(saved_flow: SavedFlow) -> str:
    """Return the flow's slug, or its id if a model provider would refuse the slug as a tool name."""
    is_usable = re.fullmatch(r"[A-Za-z0-9_-]{1,64}", saved_flow.slug) and saved_flow.slug != _FOLLOW.name
    return saved_flow.slug if is_usable else saved_flow.id
