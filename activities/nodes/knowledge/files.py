"""Reading documents, and saving files."""

import asyncio
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import AliasChoices, Field

from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.documents.jobs import Job
from sealflow.activities.knowledge.documents.reading import whole_text
from sealflow.activities.knowledge.for_nodes import sections_at, sections_in
from sealflow.activities.net.retrying import send_patiently
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.files import (
    UNKNOWN_TYPE,
    files_named,
    media_type,
    plain_type,
    references_in,
    store_file,
    tags_of,
)
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.temporary_files import temporary_file
from sealflow.activities.nodes.data.operands import Filled
from sealflow.activities.nodes.models.common import text_in
from sealflow.activities.text_encodings import known_label
from sealflow.flows.catalog import Settings
from sealflow.flows.documents import parse_json


class DocumentLoader(Settings):
    """Reads the text of a PDF, Word, Excel, HTML, Markdown, CSV or text document, from a file or a URL."""

    source_type: Literal["url", "file", "string"] = Field(
        "url", description="`string` reads the node's input. Without a `url`, a file in the input is read."
    )
    url: str = Field("", description="By default the node's input, or its `url`.")
    file: Any = Field(None, description="A file or a list of them, such as `{{input.contract}}`.")
    parse_mode: Literal["auto", "text", "html", "json"] = Field(
        "auto", description="`text` strips tags, and so does `auto` from HTML. `html` and `json` keep the source."
    )
    encoding: str | None = Field(None, description="Of text that is not Unicode, such as `cp1252`.")


def _loaded(content: str, source: str, source_type: str, **more: Any) -> dict[str, Any]:
    return {"content": content, "source": source, "sourceType": source_type, "contentLength": len(content), **more}


def _is_effect(settings: Mapping[str, Any]) -> bool:
    return settings.get("sourceType") != "string"


@node(
    "document_loader",
    kind="pure",
    version=2,
    earlier_versions=(1,),
    effect_if=_is_effect,
    group="Knowledge",
    primary="content",
)
async def document_loader(settings: DocumentLoader, context: NodeContext) -> dict[str, Any]:
    if settings.source_type == "string":
        text = text_in(context.input, "content", "text")
        is_page = text.lstrip()[:14].lower().startswith(("<!doctype html", "<html"))
        if text.strip() and (settings.parse_mode == "text" or (settings.parse_mode == "auto" and is_page)):
            text = await _text_of(context, text.encode(), "the input", Job("text/html", "utf-8"))
        return _loaded(text, "string", "string")
    if settings.source_type == "file" or settings.file or (not settings.url and references_in(context.input)):
        return await _load_files(settings, context)
    return await _load_url(settings, context)


async def _load_files(settings: DocumentLoader, context: NodeContext) -> dict[str, Any]:
    if not (files := await files_named(context, settings.file)):
        raise NodeError("it was given no file: set `file`, such as to {{input.USER_FILE}}", permanent=True)
    texts = [whole_text(await sections_in(context, file, settings.encoding)) for file in files]
    if len(files) > 1:
        texts = [f"# {file.name}\n\n{text}" for file, text in zip(files, texts, strict=True)]
    names, references = ", ".join(file.name for file in files), [file.reference for file in files]
    return _loaded("\n\n".join(texts), names, "file", mimeType=files[0].mime_type, files=references)


async def _load_url(settings: DocumentLoader, context: NodeContext) -> dict[str, Any]:
    from sealflow.activities.net import http

    url = http.fill_url(context, settings.url) if settings.url else text_in(context.input, "url")
    reply = await send_patiently(context, http.Request("GET", url, seconds=120, size_limit="file_bytes"))
    reply.raise_for_status()
    kind = plain_type(reply.headers.get("Content-Type"))
    kind = media_type(reply.url.name) if kind in (None, UNKNOWN_TYPE) else str(kind)
    # The source is kept as XML's is, which still honours the encoding that it declares.
    read_as = {"html": "text/xml", "json": "text/plain"}.get(settings.parse_mode, kind)
    if settings.parse_mode == "text" and kind == "text/plain":
        read_as = "text/html"
    content = await _text_of(context, reply.body, url, Job(read_as, settings.encoding or known_label(reply.charset)))
    if settings.parse_mode == "json":
        parse_json(content, url, context.limits)
    return _loaded(content, url, "url", mimeType=kind)


async def _text_of(context: NodeContext, data: bytes, name: str, job: Job) -> str:
    async with temporary_file(lambda path: asyncio.to_thread(path.write_bytes, data)) as copy:
        return whole_text(await sections_at(context, copy, name, job))


class SaveFile(Settings):
    """Saves a file that belongs to the run. A list of records or rows becomes a `.csv` or `.xlsx` spreadsheet."""

    content: Filled
    filename: Filled = Field(validation_alias=AliasChoices("filename", "fileName"))
    mime_type: str = Field("", description="By default, that of the name's extension.")
    title: str = ""
    description: str = ""
    tags: list[str] | str = Field(["save_file"], description="A list, or text with commas.")


@node(
    "save_file",
    group="Knowledge",
    is_service=True,
    primary="url",
    assertions={"artifact_created": lambda saved: saved["artifactId"]},
)
async def save_file(settings: SaveFile, context: NodeContext) -> dict[str, Any]:
    content, name = context.templates.fill(settings.content), context.render(settings.filename)
    if content in ("", None):
        raise NodeError("its content is empty", permanent=True)
    title = context.render(settings.title) or name
    about = {
        "title": title,
        "description": context.render(settings.description),
        "tags": tags_of(context, settings.tags),
    }
    file = await store_file(context, content, name, plain_type(context.render(settings.mime_type)), about)
    return {"artifactId": file.file_id, "filename": file.name, "title": title, **file.reference}
