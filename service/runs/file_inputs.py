"""Turns the files that a run's input names into full references, so that its journal has their digests."""

from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.files import find_file, flattened, is_inline, is_reference, media_type
from sealflow.flows.checks.inputs import accept_input
from sealflow.flows.errors import InvalidInput, NotFound, Problem
from sealflow.flows.model import Flow
from sealflow.flows.openagentic.typed import FILE_KIND
from sealflow.store.access.visibility import Visibility
from sealflow.store.files.contents import Files

_UPLOAD = "upload it first, or pass it with `sealflow run --file NAME=PATH`"


def _file_kind(schema: dict[str, Any]) -> str | None:
    item = schema.get("items", schema)
    return item.get(FILE_KIND) if isinstance(item, dict) else None


def files_given(flow: Flow, accepted: Any) -> list[str]:
    """Return the ids of the stored files in an input that `accept_with_files` gave."""
    names = [declared.name for declared in flow.inputs if _file_kind(declared.schema) and isinstance(accepted, dict)]
    return [one["fileId"] for name in names for one in flattened(accepted.get(name)) if is_reference(one)]


async def accept_with_files(visibility: Visibility, flow: Flow, run_input: Any) -> Any:
    """Validate an input as `accept_input` does, and resolve its files, which must be visible to the starter."""
    problems: dict[str, Problem] = {}
    for declared in flow.inputs:
        kind = _file_kind(declared.schema)
        if kind and isinstance(run_input, dict) and run_input.get(declared.name):
            try:
                found = await _references(
                    Files(visibility.database, visibility.tenant, visibility), kind, run_input[declared.name]
                )
            except (NodeError, NotFound) as error:
                cause = f"the input '{declared.name}' is wrong: {error}"
                problems[declared.name] = Problem("INVALID_INPUT", cause, _UPLOAD, declared.node)
            else:
                is_one = len(found) == 1 and "items" not in declared.schema
                run_input = run_input | {declared.name: found[0] if is_one else found}
    try:
        accepted = accept_input(flow, run_input, unchecked=problems)
    except InvalidInput as error:
        raise InvalidInput(*error.problems, *problems.values()) from None
    if problems:
        raise InvalidInput(*problems.values())
    return accepted


async def _references(files: Files, kind: str, named: Any) -> list[dict[str, Any]]:
    found = [one if is_inline(one) else (await find_file(files, one)).reference for one in flattened(named)]
    for file in found:
        if kind == "image" and not media_type(file["name"], file.get("mimeType")).startswith("image/"):
            raise NodeError(f"'{file['name']}' is not an image")
    return found
