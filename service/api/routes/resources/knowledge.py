"""Knowledge bases, and the documents in them."""

from typing import Any, Self, cast

from pydantic import Field, model_validator

from sealflow.activities.connections.kinds import Strict
from sealflow.activities.knowledge.bases import (
    KnowledgeBase,
    Search,
    Strategy,
    find_passages,
    knowledge_bases,
    open_indexed,
)
from sealflow.flows.errors import Conflict, NotFound
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.resources import collections
from sealflow.service.api.routes.runs.execute import Mode
from sealflow.service.api.routing import Call, Model, Page, route
from sealflow.service.replies.common import Success
from sealflow.service.replies.knowledge import (
    DocumentAdded,
    DocumentInfo,
    DocumentList,
    KnowledgeBaseInfo,
    KnowledgeBaseList,
    OneKnowledgeBase,
    Passage,
    PassageList,
)
from sealflow.service.replies.runs import RunAccepted
from sealflow.store.knowledge.chunks import Chunks

_PATH = "/api/knowledge-bases"
_BASES = collections.Family[KnowledgeBaseInfo]("knowledge base")


class Pair(Strict):
    question: str = Field(min_length=1)
    answer: str = Field(min_length=1)


class Document(Strict):
    file_id: str | None = None
    content: str | None = None
    pairs: list[Pair] | None = None
    source: str | None = Field(None, description="It replaces the document of this name. By default the file's name.")
    metadata: dict[str, Any] | None = None
    encoding: str | None = Field(None, description="Of a file of text that is not Unicode, such as `cp1252`.")
    replace: bool = Field(True, description="If false, a file is refused whose name another document has.")

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if sum(map(bool, (self.file_id, self.content, self.pairs))) != 1:
            raise ValueError("give one of `fileId`, `content` and `pairs`")
        return self


class Named(Model):
    source: str


class Question(Strict):
    query: str
    strategy: Strategy = "hybrid"
    limit: int = Field(5, ge=1, le=100)
    filters: dict[str, Any] = {}
    document_threshold: float = Field(0, ge=0, le=1)
    qa_threshold: float = Field(0, ge=0, le=1)


@route("GET", _PATH, "runner or viewer")
async def list_knowledge_bases(call: Call) -> Reply[KnowledgeBaseList]:
    """The tenant's knowledge bases. `count` is of the passages in each."""
    return Reply({"knowledgeBases": await _BASES.describe_all(call)})


@route("PUT", _PATH + "/{name}", "editor")
async def save_knowledge_base(call: Call[KnowledgeBase]) -> Reply[OneKnowledgeBase]:
    """Create a knowledge base, or change its settings."""
    return Reply({"knowledgeBase": await _BASES.save(call)})


@route("GET", _PATH + "/{name}", "runner or viewer")
async def read_knowledge_base(call: Call) -> Reply[OneKnowledgeBase]:
    """One knowledge base, with its settings."""
    return Reply({"knowledgeBase": await _BASES.read(call)})


@route("DELETE", _PATH + "/{name}", "editor")
async def delete_knowledge_base(call: Call) -> Reply[Success]:
    """Delete a knowledge base, and all that is in it."""
    return await _BASES.delete(call)


async def _require_free_name(call: Call, source: str, digest: str) -> None:
    """The same file again replaces nothing, and may be a request whose reply was lost."""
    base = await knowledge_bases(call.services, call.tenant).find(call.path("name"))
    if base and await Chunks(call.services.database, base).digest_of(source) not in (None, digest):
        raise Conflict(f"{base} already has another document named '{source}'")


@route("POST", _PATH + "/{name}/documents", "editor", replies=collections.RUN_REPLIES, idempotent=True)
async def add_document(call: Call[Document, Mode]) -> Reply[DocumentAdded | RunAccepted]:
    """Add a file, text or question-answer pairs. The knowledge base is made if there is none."""
    document = await call.body()
    values = document.model_dump(exclude_none=True, exclude={"file_id", "replace"}) | {"collection": call.path("name")}
    if document.file_id:
        file = await call.files.get(document.file_id)
        values["file"] = file.reference
        if not document.replace:
            await _require_free_name(call, document.source or file.name, file.digest)
    return await collections.run_node(call, "knowledge_ingest", values)


@route("GET", _PATH + "/{name}/documents", "runner or viewer")
async def list_documents(call: Call[None, Page]) -> Reply[DocumentList]:
    """A knowledge base's documents, the newest first, with the progress of those that are being added."""
    page = call.query()
    documents, total = await Chunks(call.services.database, await _BASES.find(call)).sources(page.limit, page.offset)
    return Reply({"documents": cast(list[DocumentInfo], documents), "total": total})


@route("DELETE", _PATH + "/{name}/documents", "editor")
async def delete_document(call: Call[None, Named]) -> Reply[Success]:
    """Remove a document, by its source's name."""
    base, source = await _BASES.find(call), call.query().source
    if not await (await open_indexed(call.services, base)).remove_source(source):
        raise NotFound(f"{base} has no document '{source}'")
    await collections.audit(call, base, "document_deleted")
    return Reply({"success": True})


@route("POST", _PATH + "/{name}/search", "runner", idempotent=True)
async def search_knowledge_base(call: Call[Question]) -> Reply[PassageList]:
    """The passages that best match a query."""
    search = Search(**(await call.body()).model_dump(by_alias=False))
    results = await find_passages(call.services, [await _BASES.find(call)], search, collections.query_embedder(call))
    return Reply({"results": cast(list[Passage], results), "resultCount": len(results)})
