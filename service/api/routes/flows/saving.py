"""Saving, reading and checking flows."""

from typing import Annotated, Any, Self, cast

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from sealflow.flows.agentspec import is_agentspec
from sealflow.flows.documents import parse_text
from sealflow.flows.errors import Invalid, Problem
from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow
from sealflow.flows.spelling import near_miss, unset_names
from sealflow.service.api.lookups import find_saved_flow, saved_flows_of
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, Page, route
from sealflow.service.loading.reading import preflight
from sealflow.service.replies.common import Confirmation, Paging
from sealflow.service.replies.flows import (
    Compilation,
    Compiled,
    Findings,
    FlowDetails,
    FlowInfo,
    FlowList,
    FlowSaved,
    FlowSize,
    FlowSwitched,
    NativeGraph,
    OneFlow,
    Readiness,
    TemplateList,
    Validation,
    Visibility,
)
from sealflow.service.saved_flows.editing import Edit, delete, save, switch
from sealflow.store.saved_flows.versions import SavedFlow


def _parsed(definition: Any, info: ValidationInfo) -> Any:
    """Parse a definition that was sent as JSON or YAML text, as Agent Spec's serializers produce it."""
    if not isinstance(definition, str):
        return definition
    return parse_text(definition, "the definition", info.context or Limits())


Definition = Annotated[dict[str, Any], BeforeValidator(_parsed, json_schema_input_type=dict[str, Any] | str)]
_ANY_FORMAT = "A flow in any format: an object, or JSON or YAML text."
_UPDATE_REPLIES = {200: "Saved", 409: "There is a newer version"}
_READ_ONLY = (
    *("id", "user_id", "version", "version_id", "active_version", "latest_version", "published", "status"),
    *("executionCount", "lastExecutedAt", "created_at", "updated_at"),
)


class Details(Model):
    """The metadata of a flow, which does not affect a run."""

    description: str | None = None
    tags: list[str] = []
    category: str | None = None
    icon: str | None = None
    color: str | None = None
    is_template: bool = Field(False, validation_alias=AliasChoices("is_template", "template"))
    is_public: bool = False
    visibility: Visibility | None = Field(
        None, description="Who sees it besides its creator and administrators: nobody, `group_id`, or the tenant."
    )
    group_id: str | None = Field(None, max_length=200, description="A `team` flow's group. Alone, it means `team`.")
    triggers: Any = None
    meta: dict[str, Any] | None = None
    default_inputs: Any = Field(None, validation_alias=AliasChoices("default_inputs", "defaultInputs"))


class Change(Details):
    name: str | None = Field(None, min_length=1, max_length=200)
    slug: str | None = Field(None, pattern=r"^\w[\w.-]{0,99}$", description="A name that is unique in the tenant.")
    definition: Definition | None = Field(None, description=_ANY_FORMAT)
    settings: dict[str, Any] | None = None
    variables: dict[str, Any] | None = None
    is_active: bool | None = Field(None, description="False switches its triggers off.")
    draft: bool = Field(False, description="Save the version without publishing it. It may have errors.")
    changelog: str | None = Field(None, max_length=10_000)
    base_version: int | None = Field(None, description="Refuse the save unless this is still the newest version.")

    def edit(self) -> Edit:
        return Edit(
            details=self.model_dump(include=set(Details.model_fields), exclude_unset=True),
            parts=self.model_dump(include={"settings", "variables"}, exclude_none=True),
            **self.model_dump(
                include={"name", "slug", "is_active", "definition", "changelog", "draft", "base_version"}
            ),
        )


class Update(Change):
    nodes: list[Any] | None = Field(None, description="Counts unless `definition` has changes of its own.")
    edges: list[Any] | None = None

    def edit_of(self, old: SavedFlow) -> Edit:
        """Return the edit.

        A reply has the graph twice, so a client that sends one back may have changed either copy.
        """
        edit = self.edit()
        if self.definition in (None, old.definition):
            edit.parts.update(self.model_dump(include={"nodes", "edges"}, exclude_none=True))
        return edit


class Creation(Change):
    name: str = Field(min_length=1, max_length=200)
    definition: Definition = Field(description=_ANY_FORMAT)


class FlowPage(Page):
    limit: int = Field(50, ge=1, le=1000)
    search: str | None = Field(None, max_length=200, description="Text in the name or the description.")
    category: str | None = Field(None, max_length=200)
    tags: str = Field("", max_length=500, description="Separated by commas. One of them is enough.")
    is_active: bool | None = None
    is_template: bool | None = None


class Unsaved(Model):
    """A flow in any format: under `definition`, or as the body itself."""

    model_config = ConfigDict(extra="allow")
    name: str = "flow"
    definition: Annotated[Any, BeforeValidator(_parsed)] = None

    @model_validator(mode="after")
    def _is_spelt_right(self) -> Self:
        """A flow document may have any field, so only one that is nearly a field of the request is refused."""
        extra = self.model_extra or {}
        for name in () if is_agentspec(extra) else extra:
            if meant := near_miss(name, unset_names(self)):
                raise ValueError(f"there is no field '{name}': did you mean '{meant}'?")
        return self

    @property
    def document(self) -> Any:
        extra = self.model_extra or {}
        if self.definition is None:
            return {"name": self.name, **extra}
        beside = {name: extra[name] for name in ("settings", "variables", "chatVariables") if name in extra}
        return beside | self.definition if isinstance(self.definition, dict) else self.definition


async def describe(call: Call, saved_flow: SavedFlow) -> FlowInfo:
    drawn = {name: part for name, part in saved_flow.definition.items() if name in ("nodes", "edges")}
    runs, last_run_at = await saved_flows_of(call).usage(saved_flow)
    return {
        "id": saved_flow.id,
        "name": saved_flow.name,
        "slug": saved_flow.slug,
        "user_id": saved_flow.created_by,
        **cast(FlowDetails, Details().model_dump() | saved_flow.details),
        **cast(NativeGraph, {} if "component_type" in saved_flow.definition else drawn),
        "definition": saved_flow.definition,
        "version": saved_flow.version,
        "version_id": saved_flow.version_id,
        "active_version": saved_flow.active_version,
        "latest_version": saved_flow.latest_version,
        "is_active": bool(saved_flow.is_active),
        "published": bool(saved_flow.published_at),
        "status": "active" if saved_flow.is_active and saved_flow.published_at else "draft",
        "executionCount": runs,
        "lastExecutedAt": last_run_at,
        "created_at": saved_flow.created_at,
        "updated_at": saved_flow.updated_at,
    }


def _tag(saved_flow: SavedFlow) -> dict[str, str]:
    return {"ETag": f'"{saved_flow.latest_version}"', "Cache-Control": "no-store"}


def base_version_of(call: Call, given: int | None) -> int | None:
    """Return the newest version that the caller has seen, from `If-Match` or else from the body."""
    if (seen := call.request.headers.get("if-match", "*").removeprefix("W/").strip('"')) == "*":
        return given
    if not (seen.isdecimal() and len(seen) < 10):
        raise Invalid(Problem("INVALID_IF_MATCH", "If-Match does not name a version", "send the flow's ETag"))
    return int(seen)


async def save_and_reply(call: Call, flow_id: str | None, edit: Edit) -> Reply[FlowSaved]:
    saved, problems = await save(call.services, call.caller, flow_id, edit)
    body: FlowSaved = {"success": True, "workflow": await describe(call, saved), **findings_of(problems)}
    return Reply(body, 200 if flow_id else 201, _tag(saved))


@route("POST", "/api/workflows", "editor", replies={201: "The saved flow"})
async def create_flow(call: Call[Creation]) -> Reply[FlowSaved]:
    """Save a flow, as version 1."""
    return await save_and_reply(call, None, (await call.body((*_READ_ONLY, "nodes", "edges"))).edit())


@route("PUT", "/api/workflows/{id}", "editor", replies=_UPDATE_REPLIES, revokes=True)
async def update_flow(call: Call[Update]) -> Reply[FlowSaved | FlowSwitched]:
    """Save a new version. Open runs keep the one that they started with.

    `If-Match` with the `ETag` of an earlier reply does what `base_version` does.
    """
    old, change = await find_saved_flow(call), await call.body(_READ_ONLY)
    if change.model_fields_set == {"is_active"} and change.is_active is not None:
        switched = await switch(call.services, call.caller, old, on=change.is_active)
        return Reply[FlowSwitched](
            {"success": True, "workflow": await describe(call, switched)}, headers=_tag(switched)
        )
    change.base_version = base_version_of(call, change.base_version)
    return await save_and_reply(call, old.id, change.edit_of(old))


@route("GET", "/api/workflows/{id}", "runner or viewer")
async def read_flow(call: Call) -> Reply[OneFlow]:
    """One saved flow, by its id or its slug, at the version that runs."""
    saved_flow = await find_saved_flow(call)
    return Reply({"workflow": await describe(call, saved_flow)}, headers=_tag(saved_flow))


@route("DELETE", "/api/workflows/{id}", "editor")
async def delete_flow(call: Call) -> Reply[Confirmation]:
    """Delete a flow and its triggers. Its open runs go on, and every trace stays."""
    saved_flow = await find_saved_flow(call)
    await delete(call.services, call.caller, saved_flow)
    return Reply({"success": True, "message": f"flow '{saved_flow.name}' was deleted"})


async def _list(call: Call[None, FlowPage], **fixed: Any) -> tuple[list[FlowInfo], Paging]:
    page = call.query()
    tags = [tag.strip() for tag in page.tags.split(",") if tag.strip()]
    wanted = page.model_dump(exclude={"tags"}) | fixed
    sees_flows = call.caller.has("runner or viewer")
    found, total = await saved_flows_of(call).page(call.tenant, tags=tags, **wanted) if sees_flows else ([], 0)
    return [await describe(call, saved_flow) for saved_flow in found], {"total": total, **page.window}


@route("GET", "/api/workflows", "any")
async def list_flows(call: Call[None, FlowPage]) -> Reply[FlowList]:
    """Saved flows, the last changed first. Someone who may only approve has none."""
    flows, paging = await _list(call)
    return Reply({"workflows": flows, **paging})


@route("GET", "/api/workflows/templates", "any")
async def list_templates(call: Call[None, FlowPage]) -> Reply[TemplateList]:
    """The flows that are marked as templates."""
    flows, paging = await _list(call, is_template=True)
    return Reply({"templates": flows, **paging})


def findings_of(problems: list[Problem]) -> Findings:
    errors = [problem.to_json() for problem in problems if not problem.warning]
    return {
        "valid": not errors,
        "errors": errors,
        "warnings": [problem.to_json() for problem in problems if problem.warning],
    }


def _size_of(flow: Flow | None) -> FlowSize:
    graphs = list(flow.graph.walk()) if flow else []
    edges = sum(bool(edge.source) or not graph.isolated for graph in graphs for edge in graph.edges)
    return {"nodeCount": sum(len(graph.nodes) for graph in graphs), "edgeCount": edges}


@route("POST", "/api/workflows/compile", "runner or viewer", idempotent=True)
async def compile_unsaved(call: Call[Unsaved]) -> Reply[Compiled]:
    """Check a flow without saving or running it."""
    unsaved = await call.body()
    flow, problems = preflight(unsaved.document, unsaved.name, call.services.limits, call.services.registry)
    return Reply({**findings_of(problems), **_size_of(flow)})


@route("POST", "/api/workflows/{id}/validate", "runner or viewer", idempotent=True)
async def validate_flow(call: Call) -> Reply[Validation]:
    """Check that a saved flow could run now."""
    saved_flow = await find_saved_flow(call)
    flow, problems = preflight(saved_flow.definition, saved_flow.name, call.services.limits, call.services.registry)
    findings = findings_of(problems)
    missing = findings_of(await call.runtime.missing_requirements(call.caller, flow, saved_flow.id) if flow else [])
    issues = [*findings["errors"], *missing["errors"], *missing["warnings"]]
    runtime: Readiness = {"ready": findings["valid"] and missing["valid"], "issues": issues}
    compilation: Compilation = {**findings, "metadata": _size_of(flow)}
    return Reply({"ready": runtime["ready"], "compilation": compilation, "runtime": runtime})
