"""Replies about saved flows and their versions, and about checking a flow."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from sealflow.flows.errors import ProblemInfo
from sealflow.flows.inspection.comparison import Difference
from sealflow.flows.model import Graph
from sealflow.service.replies.common import Confirmation, JsonObject, JsonSchema, Paging, Success

Visibility = Literal["private", "team", "public"]


class FlowDetails(TypedDict):
    description: str | None
    tags: list[str]
    category: str | None
    icon: str | None
    color: str | None
    is_template: bool
    is_public: bool
    visibility: Visibility | None
    group_id: str | None
    triggers: Any
    meta: JsonObject | None
    default_inputs: Any


class NativeGraph(TypedDict, total=False):
    """A native flow's graph, as its `definition` has it. A draft's may be malformed."""

    nodes: Any
    edges: Any


class FlowInfo(FlowDetails, NativeGraph):
    """A saved flow, at one of its versions."""

    id: str
    name: str
    slug: str
    user_id: str | None
    definition: JsonObject
    version: int
    version_id: str
    active_version: int
    latest_version: int
    is_active: bool
    published: bool
    status: Literal["active", "draft"]
    executionCount: int
    lastExecutedAt: str | None
    created_at: str
    updated_at: str


class FlowExport(TypedDict):
    """An exported flow. Of its details, only those that were set are present."""

    slug: str
    name: str
    description: NotRequired[str | None]
    tags: NotRequired[list[str]]
    category: NotRequired[str | None]
    icon: NotRequired[str | None]
    color: NotRequired[str | None]
    is_template: NotRequired[bool]
    is_public: NotRequired[bool]
    visibility: NotRequired[Visibility | None]
    group_id: NotRequired[str | None]
    triggers: NotRequired[Any]
    meta: NotRequired[JsonObject | None]
    default_inputs: NotRequired[Any]
    definition: JsonObject


class Findings(TypedDict):
    valid: bool
    errors: list[ProblemInfo]
    warnings: list[ProblemInfo]


class OneFlow(TypedDict):
    workflow: FlowInfo


class FlowSwitched(Success, OneFlow):
    pass


class FlowSaved(Success, OneFlow, Findings):
    pass


class FlowList(Paging):
    workflows: list[FlowInfo]


class TemplateList(Paging):
    templates: list[FlowInfo]


class FlowVersion(TypedDict):
    id: str
    workflow_id: str
    version: int
    definition: JsonObject
    triggers: Any
    settings: Any
    changelog: str | None
    is_active: bool
    status: Literal["published", "draft"]
    published_at: str | None
    created_by: str | None
    created_at: str


class OneVersion(TypedDict):
    version: FlowVersion


class VersionActivated(Success, OneVersion):
    pass


class VersionSaved(Success, OneVersion, Findings):
    pass


class VersionRestored(Confirmation, OneVersion):
    pass


class VersionList(Paging):
    versions: list[FlowVersion]


VersionComparison = TypedDict("VersionComparison", {"from": int, "to": NotRequired[int], "changes": list[Difference]})


class FlowSize(TypedDict):
    nodeCount: int
    edgeCount: int


class Compiled(Findings, FlowSize):
    pass


class Compilation(Findings):
    metadata: FlowSize


class Readiness(TypedDict):
    ready: bool
    issues: list[ProblemInfo]


class Validation(TypedDict):
    ready: bool
    compilation: Compilation
    runtime: Readiness


class NodeCheck(Readiness):
    type: str


class DryRun(Findings):
    nodeChecks: dict[str, NodeCheck]
    compilation: Findings


class Preflight(Findings):
    """`graph` and `form` are there unless the flow has errors."""

    graph: NotRequired[Graph]
    form: NotRequired[JsonSchema]
    missingSecrets: list[str]


class FlowForm(TypedDict):
    name: str
    description: str | None
    version: int
    schema: JsonSchema


class ParsedFile(TypedDict):
    document: Any


class RegisteredFlow(TypedDict):
    name: str
    description: str
    entry_node: str
    nodes: list[str]


class RegisteredFlowList(TypedDict):
    flows: list[RegisteredFlow]


class OneGraph(TypedDict):
    graph: Graph
    form: JsonSchema
