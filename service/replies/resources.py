"""Replies about connections, operators, named models and files."""

from typing import Annotated, NotRequired

from pydantic import GetPydanticSchema
from typing_extensions import TypedDict

from sealflow.activities.connections.kinds import AnyConnection, Connection
from sealflow.activities.tools.operators.model import Operator
from sealflow.service.replies.common import JsonObject, Success


class OneConnection(TypedDict):
    name: str
    connection: Annotated[Connection, GetPydanticSchema(lambda _, schema_of: schema_of(AnyConnection))]


class Check(TypedDict):
    """The outcome of a test of a connection or a model."""

    ok: bool
    message: str
    testedAt: str
    advice: NotRequired[str]


class CheckList(TypedDict):
    connections: dict[str, Check]
    models: dict[str, Check]


class Choice(TypedDict):
    value: str
    label: str


class ChoiceList(TypedDict):
    choices: list[Choice]


class Use(TypedDict):
    kind: str
    name: str | None
    """None for a flow that is hidden from the caller."""


class UseList(TypedDict):
    uses: list[Use]


class ConnectionHeading(TypedDict):
    name: str
    kind: str
    description: str


class ConnectionList(TypedDict):
    connections: list[ConnectionHeading]


class OneOperator(TypedDict):
    name: str
    operator: Operator


class OperatorImported(OneOperator):
    skipped: dict[str, str]


class OperatorHeading(TypedDict):
    name: str
    description: str
    connection: str
    pluginId: str | None
    methods: list[str]


class OperatorList(TypedDict):
    operators: list[OperatorHeading]


class NamedModel(TypedDict):
    """Only administrators see the optional members, and of those only the ones that were set."""

    name: str
    provider: str
    model: str
    hasKey: NotRequired[bool]
    url: NotRequired[str]
    wholeUrl: NotRequired[bool]
    api: NotRequired[str]
    stream: NotRequired[bool]
    secret: NotRequired[str]
    apiVersion: NotRequired[str]
    project: NotRequired[str]
    region: NotRequired[str]
    oci: NotRequired[JsonObject]
    parameters: NotRequired[JsonObject]
    timeoutSeconds: NotRequired[float]
    certificates: NotRequired[JsonObject]


class ModelSaved(Success):
    model: NamedModel


class ModelList(TypedDict):
    models: list[NamedModel]
    default: str | None
    providers: list[str]


class FileInfo(TypedDict):
    """An upload has `createdBy`. A file that a run saved has `executionId`, and what its node said about it."""

    fileId: str
    name: str
    mimeType: str
    sizeBytes: int
    digest: str
    url: str
    createdAt: str
    createdBy: NotRequired[str | None]
    executionId: NotRequired[str]
    title: NotRequired[str]
    description: NotRequired[str]
    tags: NotRequired[list[str]]
    kind: NotRequired[str]


class OneFile(TypedDict):
    file: FileInfo


class FileList(TypedDict):
    files: list[FileInfo]
    total: int
