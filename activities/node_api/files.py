"""Files as nodes see them: by reference."""

import asyncio
import base64
import io
import mimetypes
import re
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.temporary_files import temporary_file
from sealflow.activities.spreadsheets.writing import as_csv, as_workbook
from sealflow.flows.errors import NotFound
from sealflow.flows.values import as_text
from sealflow.store.access.visibility import Visibility, use_uploads
from sealflow.store.files.contents import File, Files
from sealflow.store.runs.requests import Requests

UNKNOWN_TYPE = "application/octet-stream"
WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
EXCEL = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_MORE_TYPES = {".docx": WORD, ".xlsx": EXCEL, ".md": "text/markdown", ".webp": "image/webp"}
_MORE_TYPES |= {".jsonl": "application/x-ndjson", ".ndjson": "application/x-ndjson"}
_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9.+_-]{0,99}/[a-z0-9][a-z0-9.+_-]{0,99}")


def file_name(given: str) -> str:
    """A safe file name, without folders or control characters, as a download is saved under this name."""
    name = re.sub(r"[\x00-\x1f\x7f\u202a-\u202e\u2066-\u2069]", " ", re.split(r"[/\\]", given)[-1]).strip()
    if not name.strip(".") or len(name) > 255:
        raise NodeError(f"{given[:80]!r} cannot be a file's name: use 1 to 255 characters", permanent=True)
    return name


def media_type(name: str, declared: str | None = None) -> str:
    """A file's media type. The extension comes first, as it is more often right than what a client declares."""
    suffix = PurePosixPath(name).suffix.lower()
    return _MORE_TYPES.get(suffix) or mimetypes.types_map.get(suffix) or plain_type(declared) or UNKNOWN_TYPE


def plain_type(declared: str | None) -> str | None:
    kind = (declared or "").partition(";")[0].strip().lower()
    return kind if _MEDIA_TYPE.fullmatch(kind) and kind != "application/x-www-form-urlencoded" else None


def is_reference(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("fileId"), str)


def is_inline(value: Any) -> bool:
    """A small file may be written out in a run's input: its `name`, with its `text` or its `base64`."""
    has_name = isinstance(value, dict) and isinstance(value.get("name"), str)
    return has_name and isinstance(value.get("base64", value.get("text")), str)


def references_in(value: Any) -> list[Any]:
    """The value if it is a file, else the files among its items or members, and in the lists among those."""
    members = list(value.values()) if isinstance(value, dict) and not is_reference(value) else value
    # A record may have a `name` and a `text` too, but its name has no extension.
    return [
        one
        for one in flattened(members)
        if is_reference(one) or (is_inline(one) and media_type(one["name"], one.get("mimeType")) != UNKNOWN_TYPE)
    ]


def flattened(value: Any) -> list[Any]:
    """One thing, or a list of things and of lists, as one list without blanks."""
    items = value if isinstance(value, list) else [value]
    return [one for item in items for one in (item if isinstance(item, list) else [item]) if one]


def files_of(context: NodeContext) -> Files:
    return Files(attempt_of(context).host.services.database, context.tenant)


def _id_in(named: Any) -> str:
    if not (is_reference(named) or isinstance(named, str)):
        raise NodeError("a file is given by its `fileId`, or as an object that has one", permanent=True)
    return named if isinstance(named, str) else str(named["fileId"])


async def find_file(files: Files, named: Any) -> File:
    return await files.get(_id_in(named))


async def _stored_file(context: NodeContext, file_id: str) -> File:
    """A run reads the files that its starter sees, and those that its flow or one of its assignees gave it."""
    host = attempt_of(context).host
    run, state, database = host.record, host.state, host.services.database
    visibility = Visibility.of_starter(database, run.tenant, state.start)
    if any(file_id.encode() in flow.attachment for flow in state.flows.values()):
        return await Files(database, run.tenant, visibility.as_viewer()).get(file_id)
    try:
        file = await Files(database, run.tenant, visibility).get(file_id)
    except NotFound:
        answers = (request.describe() for request in await Requests(database).answered_in(run))
        giver = next((one["providedBy"] for one in answers if file_id in as_text(one["values"])), None)
        file = await Files(database, run.tenant, Visibility(database, run.tenant, giver, own_only=True)).get(file_id)
    if "executionId" not in file.about:
        await database.write(partial(use_uploads, run.tenant, run.id, [file_id]))
    return file


async def file_for(context: NodeContext, named: Any) -> File:
    if is_reference(named) or not is_inline(named):
        return await _stored_file(context, _id_in(named))
    name = file_name(named["name"])
    data = base64.b64decode(named["base64"], validate=True) if "base64" in named else named["text"].encode()
    return await _put(context, data, name, media_type(name, named.get("mimeType")), {})


async def files_named(context: NodeContext, setting: Any) -> list[File]:
    """The files that a setting names, or without the setting those in the node's input."""
    named = references_in(context.input) if setting is None else flattened(context.templates.fill(setting))
    return [await file_for(context, one) for one in named]


def on_disk(files: Files, file: File) -> AbstractAsyncContextManager[Path]:
    """A temporary copy, for libraries that need one."""

    async def fill(path: Path) -> None:
        with path.open("wb") as copy:
            async for piece in files.pieces(file):
                copy.write(piece)

    return temporary_file(fill)


def tags_of(context: NodeContext, written: list[str] | str) -> list[str]:
    tags = map(context.render, written) if isinstance(written, list) else context.render(written).split(",")
    return [tag.strip() for tag in tags if tag.strip()]


def _bytes_of(content: Any, kinds: set[str | None]) -> bytes:
    if EXCEL in kinds:
        return as_workbook(content)
    if kinds & {"text/csv", "text/tab-separated-values"}:
        return as_csv(content, None if "text/csv" in kinds else "\t")
    return as_text(content).encode()


async def store_file(
    context: NodeContext, content: Any, name: str, mime_type: str | None = None, about: dict[str, Any] | None = None
) -> File:
    """Store a value as a file that belongs to the node's run, with secrets masked as they are in its journal."""
    name = file_name(context.masked(name))
    data = await asyncio.to_thread(_bytes_of, context.masked(content), {mime_type, media_type(name)})
    return await _put(context, data, name, mime_type or media_type(name), context.masked(about or {}))


async def _put(context: NodeContext, data: bytes, name: str, mime_type: str, about: dict[str, Any]) -> File:
    context.limits.check("file_bytes", len(data), "the size in bytes of the file")
    about = {field: value for field, value in about.items() if value} | {"executionId": context.run_id}
    return await files_of(context).put(io.BytesIO(data), name, mime_type, about, attempt_of(context).host.record.key)


async def read_file(context: NodeContext, file: File) -> bytes:
    """A file's bytes. Refuses one that is over the limit on a value's size."""
    context.limits.check("value_bytes", file.size_bytes, f"the size in bytes of '{file.name}'")
    return b"".join([piece async for piece in files_of(context).pieces(file)])


async def data_url(context: NodeContext, file: File) -> str:
    return f"data:{file.mime_type};base64,{base64.b64encode(await read_file(context, file)).decode()}"
