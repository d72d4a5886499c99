"""Splunk: search, acknowledge a notable event, and create one through the HTTP Event Collector."""

import re
from functools import cache
from typing import Any, Literal, Self

from pydantic import Field, Json, model_validator

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.node_support.bookkeeping import ended_at
from sealflow.activities.nodes.integrations.common import asserting, integration_node, wait_until
from sealflow.activities.tools.calling import BoundTool, call_tool
from sealflow.activities.tools.operators.calling import Service, call_method, fill_address
from sealflow.activities.tools.operators.model import Method, Request, object_schema
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Milliseconds
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.templates.rendering import dig, parse
from sealflow.flows.values import as_text

_PAGE = 10_000
_SWITCHED_OFF = (403, 404, 405, 410)
_JSON = {"output_mode": "json"}
_CHANNEL = {"X-Splunk-Request-Channel": "5ea1f10e-7c1b-4b0e-9a55-0d3c6f1e8a27"}
"""A token with indexer acknowledgement needs a channel. Splunk limits their number, so it is always the same."""
_JOB = "/services/search/jobs/{{sid}}"


class SplunkSearch(Settings):
    """Runs a Splunk search, or acknowledges or creates a notable event."""

    operation: Literal["search", "alert_ack", "notable_create"]
    host: str = Field(min_length=1, description="Such as `https://splunk.example.com:8089`.")
    token: str = Field(min_length=1, description="The whole `Authorization` value, such as `Bearer {{secret:splunk}}`.")
    allow_insecure: bool = Field(False, description="Accept any certificate.")
    spl: str = Field("", description="A filled-in value is one quoted term, unless it is the whole search.")
    earliest_time: str = "-15m"
    latest_time: str = "now"
    max_results: int = Field(100, ge=1)
    timeout: Milliseconds = Field(60_000, gt=0, description="The job is cancelled after it.")
    notable_id: str = ""
    notable_status: int = Field(2, description="What acknowledging sets. In a standard installation 2 is In Progress.")
    comment: str = ""
    assignee: str = ""
    event: Json[dict[str, Any]] | dict[str, Any] | str = Field("", union_mode="left_to_right")
    index: str = "notable"
    sourcetype: str = "stash"

    @model_validator(mode="after")
    def _has_required_setting(self) -> Self:
        name, value = {
            "search": ("spl", self.spl),
            "alert_ack": ("notableId", self.notable_id),
            "notable_create": ("event", self.event),
        }[self.operation]
        if not value:
            raise ValueError(f"the operation {self.operation} needs `{name}`")
        return self


@cache
def _methods() -> dict[str, Method]:
    def form(path: str) -> Request:
        return Request(method="POST", path=path, query=_JSON, encoding="form")

    def results(name: str, job: str) -> Method:
        request, responses = Request(path=f"{job}/results", query=_JSON), {"200": "{{body.results}}", "204": []}
        return Method(name=name, request=request, responses=responses, output_schema={"type": "array"})

    methods = (
        # A job that is started twice only searches twice.
        Method(
            name="start", request=form("/services/search/jobs"), output_schema=object_schema(sid={}), idempotent=True
        ),
        Method(
            name="status",
            request=Request(path=_JOB, query=_JSON),
            responses={"200": "{{body.entry.0.content}}"},
            output_schema=object_schema(dispatchState={}),
        ),
        results("results", _JOB),
        results("results_v2", _JOB.replace("/jobs", "/v2/jobs")),
        Method(name="control", request=form(f"{_JOB}/control"), responses={"404": None}, idempotent=True),
        Method(name="alert_ack", request=form("/services/notable_update")),
        Method(
            name="notable_create", request=Request(method="POST", path="/services/collector/event", headers=_CHANNEL)
        ),
    )
    return {method.name: method for method in methods}


def _render_search(context: NodeContext, template: str) -> str:
    parts, search = parse(template.strip()), ""
    for part in parts:
        if isinstance(part, str):
            search += part
            continue
        text = as_text(context.templates.value(part))
        if len(parts) == 1:
            search = text.strip()
        elif re.sub(r"\\.", "", search).count('"') % 2:
            search += _escaped(text)
        else:
            is_word = re.fullmatch(r"[\w.-]+", text) and text.upper() not in ("AND", "OR", "NOT", "XOR", "IN")
            search += text if is_word else f'"{_escaped(text)}"'
    return search if re.match(r"\||search\s", search) else f"search {search}"


def _escaped(text: str) -> str:
    return re.sub(r'["\\]', r"\\\g<0>", text)


async def _search(settings: SplunkSearch, context: NodeContext, service: Service) -> dict[str, Any]:
    async def ask(method: str, **arguments: Any) -> Any:
        return await call_method(context, service, _methods()[method], arguments)

    earliest, latest = context.render(settings.earliest_time), context.render(settings.latest_time)

    async def start() -> Any:
        search = _render_search(context, settings.spl)
        # Splunk keeps 10,000 results of a job unless it is told otherwise.
        most = max(settings.max_results, _PAGE)
        return await ask("start", search=search, earliest_time=earliest, latest_time=latest, max_count=most)

    key = f"search {context.failures}"
    sid = (await context.call(key, start, name="start the search"))["sid"]
    started = ended_at(context, key)

    async def finished() -> Any:
        job = await ask("status", sid=sid)
        if job["dispatchState"] == "FAILED" or job["dispatchState"].endswith(("CANCEL", "QUIT")):
            raise NodeError(f"the Splunk search ended as {job['dispatchState']}: {as_text(job.get('messages', ''))}")
        return job if job["dispatchState"] == "DONE" else None

    async def results(**page: Any) -> Any:
        """Splunk has had a second version of this route since 9.0.1, and may have the first switched off."""
        try:
            return await ask("results", **page)
        except NodeError as error:
            if error.details.get("status") not in _SWITCHED_OFF:
                raise
        return await ask("results_v2", **page)

    if (job := await wait_until(context, finished, started, settings.timeout / 1000)) is None:
        await ask("control", sid=sid, action="cancel")
        raise NodeError(f"the Splunk search timed out after {settings.timeout:g} ms", reason=Reason.TIMEOUT)
    if job.get("isFinalized"):
        raise NodeError("Splunk stopped the search early, so its results are not complete: narrow it, or raise quotas")
    events: list[Any] = []
    wanted = min(settings.max_results, job.get("resultCount", settings.max_results))
    while len(events) < wanted:
        page = await results(sid=sid, offset=len(events), count=min(_PAGE, wanted - len(events)))
        events += page
        if not page or "resultCount" not in job:
            break
    if job.get("resultCount", 0) > wanted:
        context.warn(f"only {wanted} of the search's {job['resultCount']} results were read: raise `maxResults`")
    return {"jobId": sid, "events": events, "eventCount": len(events), "earliestTime": earliest, "latestTime": latest}


async def _acknowledge(settings: SplunkSearch, context: NodeContext, service: Service) -> dict[str, Any]:
    notable_id = context.render(settings.notable_id)
    update = {"ruleUIDs": notable_id, "status": settings.notable_status}
    update |= {
        "comment": context.render(settings.comment) or None,
        "newOwner": context.render(settings.assignee) or None,
    }
    reply = await call_method(context, service, _methods()["alert_ack"], update)
    if dig(reply, ["success"]) is False:
        raise NodeError(f"Splunk did not update the notable event: {as_text(reply)}", permanent=True)
    return {"ok": True, "notableId": notable_id}


async def _create(settings: SplunkSearch, context: NodeContext, service: Service) -> dict[str, Any]:
    event = context.templates.fill(settings.model_dump(include={"index", "sourcetype"}) | {"event": settings.event})
    with asserting("notable_create_success"):
        reply = await call_method(context, service, _methods()["notable_create"], event)
    identifiers = [reply[name] for name in ("eventId", "ackId") if isinstance(reply, dict) and name in reply]
    return {"ok": dig(reply, ["text"]) == "Success", "eventId": identifiers[0] if identifiers else None}


@integration_node(
    "splunk_search",
    primary="events",
    assertions={"notable_create_success": lambda output: output.get("ok", True)},
)
async def splunk_search(settings: SplunkSearch, context: NodeContext) -> Any:
    url, token = fill_address(context, settings.host, "host"), context.render(settings.token)
    context.mask("token", token.rpartition(" ")[2])
    if settings.operation == "alert_ack":
        require_values(context, notableId=settings.notable_id, assignee=settings.assignee)
    if settings.operation == "notable_create":
        require_values(context, index=settings.index)
        url = re.sub(r":8089/?$", ":8088", url)  # The collector listens beside the management port.
    service = Service.authorized("Splunk", url, token, verifies=not settings.allow_insecure)
    if settings.operation == "search":
        return await _search(settings, context, service)
    write = _acknowledge if settings.operation == "alert_ack" else _create
    tool = BoundTool(settings.operation, "", {}, lambda _: write(settings, context, service), at_most_once=True)
    return await call_tool(context, tool, {})
