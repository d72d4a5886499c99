"""Files: uploads, and what runs have saved."""

import tempfile
from functools import partial
from typing import cast
from urllib.parse import quote

from pydantic import Field
from starlette.responses import Response, StreamingResponse

from sealflow.activities.node_api.files import file_name, media_type
from sealflow.flows.errors import SealflowError
from sealflow.service.access.administration import administer
from sealflow.service.api.responses import ANY_MEDIA, Reply
from sealflow.service.api.routing import Call, Model, Page, route
from sealflow.service.replies.common import Success
from sealflow.service.replies.resources import FileInfo, FileList, OneFile
from sealflow.store.files.contents import PIECE_BYTES, File, delete_removed_pieces, remove_file


class Upload(Model):
    name: str = Field(description="With its extension, which decides how it is read.")


class FilePage(Page):
    execution_id: str | None = Field(None, alias="executionId", description="Only those that this run saved.")


def _shown(file: File) -> FileInfo:
    return cast(FileInfo, file.reference | {"createdAt": file.created_at, **file.about})


@route("POST", "/api/files", "runner", raw_body=True, replies={201: "The file's reference"})
async def upload_file(call: Call[None, Upload]) -> Reply[OneFile]:
    """Store a file. The request's body is its bytes."""
    declared = call.request.headers.get("content-type", "")
    if declared.lower().startswith("multipart/"):
        raise SealflowError("send the file's own bytes as the body, and not a form: curl --data-binary @FILE")
    name = file_name(call.query().name)
    with tempfile.SpooledTemporaryFile(PIECE_BYTES) as spool:
        async for piece in call.pieces("file_bytes"):
            spool.write(piece)
        file = await call.files.put(spool, name, media_type(name, declared), {"createdBy": call.caller.user_id})
    return Reply({"file": _shown(file)}, 201)


@route("GET", "/api/files", "any")
async def list_files(call: Call[None, FilePage]) -> Reply[FileList]:
    """The files that the caller sees, the newest first."""
    page = call.query()
    run = (await call.runs.get(call.tenant, page.execution_id)).key if page.execution_id else None
    files, total = await call.files.page(page.limit, page.offset, run)
    return Reply({"files": list(map(_shown, files)), "total": total})


@route("GET", "/api/files/{fileId}", "any")
async def read_file(call: Call) -> Reply[OneFile]:
    """One file, without its bytes."""
    return Reply({"file": _shown(await call.files.get(call.path("fileId")))})


@route("GET", "/api/files/{fileId}/content", "any", replies={200: "The file's bytes"}, media=[ANY_MEDIA])
async def download_file(call: Call) -> Response:
    """A file's bytes, as an attachment."""
    file = await call.files.get(call.path("fileId"))
    call.shown_files.add(file.file_id)
    headers = {
        "Content-Type": file.mime_type,
        "Content-Length": str(file.size_bytes),
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
        # A page that a user or a model wrote must not run as part of the dashboard.
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Cache-Control": "private, no-store",
    }
    return StreamingResponse(call.files.pieces(file), headers=headers)


@route("DELETE", "/api/files/{fileId}", "editor")
async def delete_file(call: Call) -> Reply[Success]:
    """Delete a file. Traces go on naming its digest."""
    file = await call.files.get(call.path("fileId"))
    details = {"fileId": file.file_id, "digest": file.digest}
    await administer(
        call.services, call.caller, "file.deleted", details, partial(remove_file, call.tenant, file.file_id)
    )
    await delete_removed_pieces(call.services.database, call.tenant)
    return Reply({"success": True})
