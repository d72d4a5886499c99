"""A folder of flow files, kept in step with the saved flows of the same slugs.

`flows.lock` holds the version of each flow that the folder last saw. Against it, a push knows whether the server
has moved on, and a pull whether the file has.
"""

from pathlib import Path
from typing import Any, cast

from sealflow.cli.output import as_json, say
from sealflow.flows.errors import Conflict, SealflowError
from sealflow.flows.reading import split_secrets
from sealflow.service.client.api import Api
from sealflow.service.loading.reading import read_document
from sealflow.service.replies.flows import Compiled, FlowExport, FlowInfo
from sealflow.settings.config import Config
from sealflow.store.saved_flows.versions import slug_of

_SUFFIXES = (".json", ".yaml", ".yml")
_SUPPLIED_LATER = ("MISSING_SECRET", "MISSING_TOOL")
_HEADING = (
    *("slug", "name", "description", "tags", "category", "icon", "color", "is_template", "is_public", "visibility"),
    *("group_id", "triggers", "meta", "default_inputs", "is_active"),
)
"""What is saved beside the definition. A flow file may have other fields, which the server would refuse."""


async def saved_flows(api: Api) -> list[FlowInfo]:
    flows: list[FlowInfo] = []
    while page := (await api.call("GET", "/api/workflows", limit=200, offset=len(flows)))["workflows"]:
        flows += page
    return flows


async def _export(api: Api, flow: FlowInfo, version: int) -> FlowExport:
    return cast(FlowExport, await api.call("GET", f"/api/workflows/{flow['id']}/export", version=version))


def _holds(export: FlowExport, document: dict[str, Any]) -> bool:
    """Whether saving the document would change nothing."""
    kept = document | {"definition": split_secrets(document["definition"])[0]}
    return all(export.get(name) == value for name, value in kept.items())


class FlowFolder:
    def __init__(self, path: Path) -> None:
        self._folder = path if path.is_dir() else path.parent
        self._lock = self._folder / "flows.lock"
        limits = Config.load().limits
        self._seen: dict[str, int] = read_document(self._lock, limits) if self._lock.exists() else {}
        if not isinstance(self._seen, dict):
            raise SealflowError(f"{self._lock} is not as sealflow wrote it: delete it")
        self._files: dict[str, tuple[Path, dict[str, Any]]] = {}
        for file in (
            sorted(one for one in path.iterdir() if one.suffix.lower() in _SUFFIXES) if path.is_dir() else [path]
        ):
            document = _as_export(read_document(file, limits), file)
            if (first := self._files.setdefault(document["slug"], (file, document))[0]) != file:
                raise SealflowError(f"{first} and {file} are both the flow '{document['slug']}': rename one")

    def _record_version(self, flow: FlowInfo) -> None:
        self._seen[flow["id"]] = flow["latest_version"]
        _write(self._lock, as_json(dict(sorted(self._seen.items()))))

    async def push(self, api: Api, *, force: bool, draft: bool, changelog: str | None) -> None:
        """Save the changed files as new versions. Every file is checked before any is saved."""
        saved = {flow["slug"]: flow for flow in await saved_flows(api)}
        changed = []
        for slug, (file, document) in self._files.items():
            flow, (definition, secrets) = saved.get(slug), split_secrets(document["definition"])
            findings: Compiled = await api.call("POST", "/api/workflows/compile", {"definition": definition})
            errors = [error for error in findings["errors"] if error["code"] not in _SUPPLIED_LATER]
            if flow and not secrets and _holds(await _export(api, flow, flow["latest_version"]), document):
                # A file with errors is an unfinished draft that was pulled, and must not block the rest.
                if errors or draft or (flow["version"] == flow["latest_version"] and flow["published"]):
                    self._record_version(flow)
                    continue
            elif errors:
                raise SealflowError(f"{file}: {errors[0]['message']}. Fix: {errors[0]['fix']}")
            elif flow and not force and self._seen.get(flow["id"]) != flow["latest_version"]:
                raise Conflict(
                    f"{file}: the server has version {flow['latest_version']} of '{slug}', which this folder has not "
                    "seen: run `sealflow flows pull`, or push with --force"
                )
            changed.append((flow, document))
        for flow, document in changed:
            body = document | {"draft": draft, "changelog": changelog, "base_version": flow and flow["latest_version"]}
            method, path = ("PUT", f"/api/workflows/{flow['id']}") if flow else ("POST", "/api/workflows")
            pushed: FlowInfo = (await api.call(method, path, body))["workflow"]
            self._record_version(pushed)
            say(f"pushed {pushed['slug']} as version {pushed['version']}")
        say(f"{len(changed)} pushed, {len(self._files) - len(changed)} unchanged")

    async def pull(self, api: Api, *, force: bool) -> None:
        """Write the server's newer versions. A locally changed file is kept, and a conflict stops the whole pull."""
        writes = []
        for flow in await saved_flows(api):
            newest, seen = await _export(api, flow, flow["latest_version"]), self._seen.get(flow["id"])
            file, document = self._files.get(flow["slug"], (self._folder / f"{flow['slug']}.json", None))
            if document and _holds(newest, document):
                self._record_version(flow)
            elif force or not (document or file.exists()):
                writes.append((flow, file, newest))
            elif seen != flow["latest_version"]:
                if not (document and seen and _holds(await _export(api, flow, seen), document)):
                    raise Conflict(f"{file} and the server's flow have both changed: commit it, and pull with --force")
                writes.append((flow, file, newest))
        for flow, file, export in writes:
            # JSON is YAML too, so it may take the place of a YAML file. That one's comments and layout are kept aside.
            if file.exists() and file.suffix.lower() != ".json" and not file.read_bytes().startswith(b"{"):
                say(f"{file} is now JSON, and its former text is in {file.replace(f'{file}.orig')}")
            _write(file, as_json(export))
            self._record_version(flow)
            say(f"pulled {flow['slug']} at version {flow['latest_version']}")


def _as_export(document: Any, file: Path) -> dict[str, Any]:
    """Convert a flow file of any format to the form in which the server exports it."""
    if not (isinstance(document, dict) and isinstance(document.get("definition", {}), dict)):
        raise SealflowError(f"{file} is not a flow: keep only flow files in the folder")
    if "definition" not in document:
        document = {"name": document.get("name") or file.stem, "definition": document}
    inside = {name: document[name] for name in ("settings", "variables", "chatVariables") if name in document}
    renamed = {"template": "is_template", "defaultInputs": "default_inputs"}
    heading = {renamed.get(name, name): value for name, value in document.items()}
    heading = {name: value for name, value in heading.items() if name in _HEADING}
    return {"slug": slug_of(file.stem), "name": file.stem} | heading | {"definition": inside | document["definition"]}


def _write(file: Path, content: bytes) -> None:
    partial = file.with_name(f".{file.name}.partial")
    partial.write_bytes(content)
    partial.replace(file)
