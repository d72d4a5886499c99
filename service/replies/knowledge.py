"""Replies about knowledge bases and datasets."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from sealflow.service.replies.common import JsonObject, Success


class _Collection(TypedDict):
    name: str
    description: str
    milvus: NotRequired[str | None]
    embeddingModel: str
    dimensions: int | None
    count: int


class KnowledgeBaseInfo(_Collection):
    """A knowledge base. One that a run created has no settings of its own."""

    chunkSize: NotRequired[int]
    chunkOverlap: NotRequired[int]


class OneKnowledgeBase(TypedDict):
    knowledgeBase: KnowledgeBaseInfo


class KnowledgeBaseList(TypedDict):
    knowledgeBases: list[KnowledgeBaseInfo]


class DocumentInfo(TypedDict):
    source: str
    digest: str
    status: Literal["ingesting", "ready"]
    chunks: int
    chunksDone: int
    updatedAt: str


class DocumentList(TypedDict):
    documents: list[DocumentInfo]
    total: int


class AddedSource(TypedDict):
    source: str
    digest: str
    chunks: int
    changed: bool
    replaced: bool


class DocumentAdded(Success):
    chunksIngested: int
    collection: str
    sources: list[AddedSource]
    executionId: str


class Passage(TypedDict):
    content: str
    score: float
    kind: str
    collection: str
    source: str
    place: str
    digest: str
    metadata: JsonObject


class PassageList(TypedDict):
    results: list[Passage]
    resultCount: int


class DatasetField(TypedDict):
    name: str
    type: str
    required: bool
    description: str


class DatasetInfo(_Collection):
    fields: list[DatasetField]
    idField: str
    vectorFields: list[str]


class ProposedDataset(TypedDict):
    fields: list[DatasetField]
    idField: str | None
    """None if no column tells all records apart."""
    count: int


class OneDataset(TypedDict):
    dataset: DatasetInfo


class DatasetList(TypedDict):
    datasets: list[DatasetInfo]


class RecordsImported(TypedDict):
    dataset: str
    imported: int
    source: str
    digest: str
    executionId: str


class RecordList(TypedDict):
    collection: str
    operation: str
    results: list[JsonObject]
    resultCount: int
    count: NotRequired[int]
    """The number of all matching records. A search does not have it."""


class RecordsDeleted(TypedDict):
    deleted: int
