"""A flow's versions, and copies of it."""

from typing import Any, cast

from pydantic import ConfigDict, Field

from sealflow.flows.inspection.comparison import changes
from sealflow.flows.triggers.config import rules_of
from sealflow.service.api.lookups import find_saved_flow, saved_flows_of
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.flows.saving import Change, base_version_of, findings_of, save_and_reply
from sealflow.service.api.routing import Call, Model, Page, route
from sealflow.service.loading.versions import compiled
from sealflow.service.replies.flows import (
    FlowExport,
    FlowSaved,
    FlowVersion,
    OneVersion,
    VersionActivated,
    VersionComparison,
    VersionList,
    VersionRestored,
    VersionSaved,
)
from sealflow.service.saved_flows.editing import Edit, activate, require_newest, save
from sealflow.store.saved_flows.versions import SavedFlow

_READ_ONLY = (
    *("id", "workflow_id", "version", "triggers", "settings", "is_active", "status", "published_at"),
    *("created_by", "created_at"),
)


class VersionPage(Page):
    limit: int = Field(50, ge=1, le=1000)


class BaseVersion(Model):
    base_version: int | None = Field(None, description="Refuse the change unless this is still the newest version.")


class NewVersion(BaseVersion):
    definition: dict[str, Any] | None = Field(None, description="By default, that of the newest version.")
    changelog: str | None = Field(None, max_length=10_000)
    activate: bool = False


class Pair(Model):
    before: str | None = Field(None, alias="from", description="A version's id or number; by default the active one.")
    after: str | None = Field(None, alias="to", description="By default the newest.")


class UnsavedPair(Model):
    before: str | None = Field(None, alias="from", description="A version's id or number; by default the newest.")
    definition: dict[str, Any]


class VersionQuery(Model):
    version: str | None = Field(None, description="A version's id or number; by default the active one.")


class Copy(Model):
    name: str | None = Field(None, min_length=1, max_length=200)


class Import(Change):
    """An export, a template file, or a flow in any format."""

    model_config = ConfigDict(extra="allow")

    def edit(self) -> Edit:
        # Beside a `definition`, the reader takes members such as `chatVariables` from the wrapper too.
        extra = self.model_extra or {}
        if self.definition is None:
            self.definition = extra | self.model_dump(include={"name"} if "component_type" in extra else set())
        else:
            self.definition = {name: extra[name] for name in ("chatVariables",) if name in extra} | self.definition
        return super().edit()


def _describe(version: SavedFlow) -> FlowVersion:
    definition = version.definition
    return {
        "id": version.version_id,
        "workflow_id": version.id,
        "version": version.version,
        "definition": definition,
        "triggers": version.details.get("triggers"),
        "settings": definition.get("settings"),
        "changelog": version.changelog,
        "is_active": bool(version.published_at) and version.version == version.active_version,
        "status": "published" if version.published_at else "draft",
        "published_at": version.published_at,
        "created_by": version.saved_by,
        "created_at": version.saved_at,
    }


async def _find_version(call: Call) -> tuple[SavedFlow, SavedFlow]:
    saved_flow = await find_saved_flow(call)
    return saved_flow, await saved_flows_of(call).at(saved_flow, call.path("versionId"))


@route("GET", "/api/workflows/{id}/versions", "runner or viewer")
async def list_versions(call: Call[None, VersionPage]) -> Reply[VersionList]:
    """A flow's versions, newest first."""
    saved_flow, page = await find_saved_flow(call), call.query().window
    versions = await saved_flows_of(call).versions(saved_flow, **page)
    return Reply({"versions": [*map(_describe, versions)], "total": saved_flow.latest_version, **page})


@route("POST", "/api/workflows/{id}/versions", "editor", replies={201: "The new version"})
async def create_version(call: Call[NewVersion]) -> Reply[VersionSaved]:
    """Save a version. It is a draft unless `activate` is set."""
    saved_flow, new = await find_saved_flow(call), await call.body(_READ_ONLY)
    definition = new.definition
    if definition is None:
        definition = (await saved_flows_of(call).at(saved_flow, saved_flow.latest_version)).definition
    edit = Edit(
        definition=definition,
        changelog=new.changelog,
        draft=not new.activate,
        base_version=base_version_of(call, new.base_version),
    )
    saved, problems = await save(call.services, call.caller, saved_flow.id, edit)
    return Reply({"success": True, "version": _describe(saved), **findings_of(problems)}, 201)


@route("GET", "/api/workflows/{id}/versions/{versionId}", "runner or viewer")
async def read_version(call: Call) -> Reply[OneVersion]:
    """One version, by its id or its number."""
    return Reply({"version": _describe((await _find_version(call))[1])})


@route("GET", "/api/workflows/{id}/versions/compare", "runner or viewer")
async def compare_versions(call: Call[None, Pair]) -> Reply[VersionComparison]:
    """What differs between two versions."""
    saved_flow, pair = await find_saved_flow(call), call.query()
    before = await saved_flows_of(call).at(saved_flow, pair.before or saved_flow.active_version)
    after = await saved_flows_of(call).at(saved_flow, pair.after or saved_flow.latest_version)
    found = list(changes(before.definition, after.definition))
    return Reply({"from": before.version, "to": after.version, "changes": found})


@route("POST", "/api/workflows/{id}/versions/compare", "runner or viewer", idempotent=True)
async def compare_unsaved(call: Call[UnsavedPair]) -> Reply[VersionComparison]:
    """What differs between a version and a definition that is not saved."""
    saved_flow, pair = await find_saved_flow(call), await call.body()
    before = await saved_flows_of(call).at(saved_flow, pair.before or saved_flow.latest_version)
    return Reply({"from": before.version, "changes": list(changes(before.definition, pair.definition))})


@route("PUT", "/api/workflows/{id}/versions/{versionId}/activate", "editor")
async def activate_version(call: Call[BaseVersion]) -> Reply[VersionActivated]:
    """Publish a draft, or go back to an earlier version. New runs and triggers follow it."""
    base_version = base_version_of(call, (await call.body()).base_version)
    saved_flow, version = await _find_version(call)
    require_newest(saved_flow, base_version)
    activated = await activate(call.services, call.caller, version, saved_flow)
    return Reply({"success": True, "version": _describe(activated)})


@route("POST", "/api/workflows/{id}/versions/{versionId}/restore", "editor")
async def restore_version(call: Call[BaseVersion]) -> Reply[VersionRestored]:
    """Save an earlier definition again as the newest version, and publish it."""
    base_version = base_version_of(call, (await call.body()).base_version)
    saved_flow, version = await _find_version(call)
    message = f"restored from version {version.version}"
    edit = Edit(
        definition=version.definition,
        whole=True,
        changelog=message,
        base_version=base_version,
        restores=version.version,
    )
    saved, _ = await save(call.services, call.caller, saved_flow.id, edit)
    return Reply({"success": True, "message": message, "version": _describe(saved)})


@route("POST", "/api/workflows/{id}/duplicate", "editor", replies={201: "The copy"})
async def duplicate_flow(call: Call[Copy]) -> Reply[FlowSaved]:
    """Copy a flow, without its webhooks, schedules and secrets.

    A copy that would start by itself is switched off, so that nothing is done twice. A draft's copy is a draft.
    """
    saved_flow, copy = await find_saved_flow(call), await call.body()
    draft = not saved_flow.published_at
    edit = Edit(
        name=copy.name or f"{saved_flow.name[:193]} (copy)",
        draft=draft,
        is_active=not (draft or any(rules_of(compiled(saved_flow, call.services)))),
        details=saved_flow.details | {"is_template": False},
        definition=saved_flow.definition,
        changelog=f"copied from '{saved_flow.slug}', version {saved_flow.version}",
    )
    return await save_and_reply(call, None, edit)


@route("GET", "/api/workflows/{id}/export", "runner or viewer")
async def export_flow(call: Call[None, VersionQuery]) -> Reply[FlowExport]:
    """A flow as a file that `import` and `sealflow run` read. It holds no ids and no secret's value."""
    saved_flow = await find_saved_flow(call)
    version = await saved_flows_of(call).at(saved_flow, call.query().version or saved_flow.version)
    exported = {
        "slug": saved_flow.slug,
        "name": saved_flow.name,
        **saved_flow.details,
        "definition": version.definition,
    }
    return Reply(cast(FlowExport, exported))


@route("POST", "/api/workflows/import", "editor", replies={201: "The saved flow", 409: "The slug is taken"})
async def import_flow(call: Call[Import]) -> Reply[FlowSaved]:
    """Save an export, a template file or a bare flow as a new flow."""
    return await save_and_reply(call, None, (await call.body()).edit())
