"""The one flow model. Every reader produces it, and nothing after the readers knows a format.

It is stored, and attached to traces, as JSON. A new field needs a default that keeps the meaning of
flows stored without it.
"""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

import msgspec

from sealflow.flows.errors import SealflowError

MODEL_VERSION = 1
ENTRY = ""
"""The source of an edge that carries a graph's own input."""
MAIN_QUEUE = "default"
"""What users call the task queue of nodes that name none."""
FUSED = ""
"""The step that all quick nodes share."""
APPENDED = "__appended"
"""The member of an assignment's recorded output that has what it adds to long variables."""
MESSAGES = "$messages"
"""The member of an output that holds what a node adds to the conversation: a list of `{role, content}`."""
NEVER = "(never)"
"""The branch of an edge that its source cannot choose."""


class _Part(msgspec.Struct, rename="camel", omit_defaults=True, dict=True):
    pass


class Retry(_Part):
    """Retry n waits `min(delay_ms * factor ** (n - 1), max_delay_ms)`, give or take a tenth."""

    max_retries: int
    delay_ms: float = 1000
    factor: float = 2
    max_delay_ms: float = 30_000
    retry_on: tuple[str, ...] = ()
    skip_on: tuple[str, ...] = ()


class Fallback(_Part):
    """What is tried when the retries are used up: another node, which is the last of the bodies, or else a value."""

    node_id: str | None = None
    value: Any = None
    continues: bool = False
    """The fallback's result replaces the node's output. Otherwise the node still fails."""
    propagates_error: bool = False


class Breaker(_Part):
    """After this many failed executions in a row, in any runs, the node is not run until `reset_ms` have passed."""

    failure_threshold: int
    reset_ms: float


class Bypass(_Part):
    """The node is not executed. A disabled one outputs its input."""

    reason: Literal["disabled", "pinned_data"]
    output: Any = None


class Policy(_Part):
    """What happens when a node is slow or fails."""

    retry: Retry | None = None
    timeout_ms: float | None = None
    on_error: Literal["route", "stop", "continue"] = "route"
    """`route` takes the error edges, and is `stop` where there are none."""
    at_most_once: bool = False
    queue: str | None = None
    """Only the workers of this task queue run the node."""
    fallback: Fallback | None = None
    breaker: Breaker | None = None
    on_failure: Literal["undo", "hold"] | None = None
    """Whether the run's effects are undone if this node fails it. By default the flow says."""


class Edge(_Part):
    """A connection along which one node's output reaches another node."""

    source: str
    target: str
    branch: str | None = None
    """Taken only when the source chooses this branch. Without one, whenever the source succeeds."""
    on_error: bool = False
    carries: str | None = None
    """A node inside the source's body. The edge then follows that node's last branch and output."""
    name: str | None = None
    """If the source chooses a branch, the edge is taken only for this one. If it chooses none, the name is ignored."""
    label: str | None = None
    """The key under which a merge stores the value from this edge."""


class Node(_Part):
    """One node of a graph: its type, settings and policy, and what the readers and the compiler derived for it."""

    id: str
    type: str
    settings: dict[str, Any] = {}
    label: str | None = None
    policy: Policy = msgspec.field(default_factory=Policy)
    bodies: tuple["Graph", ...] = ()
    """Graphs that the node may run as nested scopes."""
    undo: "Graph | None" = None
    """One node, which undoes this one's effect if the run does not complete."""
    reads: dict[str, str] = {}
    """The outputs that the node may read: from the name that its settings use, to a node id."""
    bindings: dict[str, str] = {}
    """Explicit data flow in: from an input's name, to the slot that supplies it."""
    writes: dict[str, str] = {}
    """Explicit data flow out: from a slot, to the member of the output that fills it."""
    takes_turns: bool = False
    """The node reads and then writes slots, so a run executes such nodes one at a time and no update is lost."""
    input_variables: dict[str, Any] = {}
    """Names that the node's templates may use, each with the template that gives its value."""
    late_settings: dict[str, str] = {}
    """Templates for settings that are not text. They are filled in and checked as the node starts."""
    secrets: tuple[str, ...] = ()
    """The secrets that the node requires. They are fetched before it is called."""
    tools: tuple[str, ...] = ()
    """The registered Python code that the node calls."""
    optional_tools: tuple[str, ...] = ()
    """The upper-cased names of tools that the node calls if they are registered. They match case-insensitively."""
    primary: str | None = None
    """The member of the node's output that `.output` means in a template."""
    forwards: bool = False
    """The node's edges carry its input, not its output."""
    settles: bool = False
    """The node is a join that can run after a branch has failed, and receives that failure: see `router.py`."""
    requires_all: bool = False
    """The node is a join that is skipped unless every edge into it delivers a value."""
    refusal: str | None = None
    """The branch that means a rejection. Like an error edge, it keeps joins on the other edges from running."""
    converses: bool = False
    """The `MESSAGES` of the node's output are added to the conversation."""
    bypass: Bypass | None = None
    step: str = FUSED
    version: int = 1
    """The version of the node's type when the flow was compiled. The node behaves as that version for the whole run."""
    sensitive: tuple[str, ...] = ()
    """Paths in the node's output whose values are recorded as placeholders."""

    @cached_property
    def prepared(self) -> dict[str, Any]:
        """A cache for what executors derive from the settings, such as the parsed settings."""
        return {}


class Graph(_Part):
    """Nodes and the edges between them: a whole flow, or the body of one node."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    outputs: tuple[str, ...] = ()
    """The nodes, here or in a body, whose outputs make up the graph's."""
    result: Literal["sinks", "end", "keyed"] = "sinks"
    """`sinks`: the only output as it is, else all by id. `end`: one must be reached. `keyed`: always by id."""
    isolated: bool = True
    """True for a sub-flow, which sees nothing of its caller. A loop's body can read the outputs around it."""
    in_turn: bool = False
    """The entry edges run sequentially: each is followed to its end before the next."""
    gives_up: bool = False
    """After a failure, the entry edges that have not yet been followed are dropped."""
    jumps: bool = False
    """A node's branch is the id of the next node, chosen at run time. There is one entry, and no other edge."""
    shares_messages: bool = False
    """The graph continues the conversation of the scope that runs it."""

    @classmethod
    def of_one(cls, node: Node) -> "Graph":
        return cls((node,), (Edge(ENTRY, node.id),), outputs=(node.id,))

    @cached_property
    def entry(self) -> Node:
        """The node that its first entry edge leads to."""
        target = next(edge.target for edge in self.edges if edge.source == ENTRY)
        return next(node for node in self.nodes if node.id == target)

    @cached_property
    def prepared(self) -> dict[str, Any]:
        """A cache for what the scheduler derives from the graph."""
        return {}

    def walk(self) -> Iterator["Graph"]:
        """This graph and every graph nested in it."""
        pending = [self]
        while pending:
            graph = pending.pop()
            yield graph
            pending.extend(body for node in reversed(graph.nodes) for body in node.bodies)
            pending.extend(node.undo for node in graph.nodes if node.undo)

    def all_nodes(self) -> Iterator[Node]:
        return (node for graph in self.walk() for node in graph.nodes)


class Input(_Part):
    """One declared member of a run's input."""

    name: str
    node: str
    schema: dict[str, Any] = {}
    required: bool = False
    filled: bool = False
    """Null and blank text count as missing."""
    default: Any = None
    """The value that the flow receives if the input is missing."""
    casts: bool = False
    """A value of another type is converted to the declared one, where that is possible."""


class Variable(_Part):
    """A chat variable. Once it is assigned, its value is in the slot of its name."""

    schema: dict[str, Any]
    initial: Any


class Flow(_Part):
    """A whole flow: its top graph, its declared inputs, its variables and its rules."""

    name: str
    graph: Graph
    inputs: tuple[Input, ...] = ()
    closed: bool = False
    """Only the declared inputs are accepted, as an object or as a list of `{name, value}`."""
    takes_object: bool = False
    """The input may have any members, but must be an object."""
    secrets_tag: str | None = None
    """Identifies a stored flow's `inline_secrets` in the vault, and reveals nothing about their values."""
    saved_as: str | None = None
    """For a called flow, the id of the saved flow that was loaded. No document can set this."""
    called_as: str | None = None
    """The id or slug by which a called flow was loaded."""
    variables: dict[str, Any] = {}
    chat_variables: dict[str, Variable] = {}
    fuse: bool = True
    rules: dict[str, Any] = {}
    """The flow's deadline, concurrency limit, sign-off and budget: see `rules.py`."""

    @cached_property
    def prepared(self) -> dict[str, Any]:
        """A cache for what is derived from the flow."""
        return {}

    @cached_property
    def attachment(self) -> bytes:
        """The line that stands for this flow in the store and in a trace."""
        return msgspec.json.encode({"type": "flow", "version": MODEL_VERSION, "flow": self})

    @cached_property
    def digest(self) -> str:
        return self.digest_of(self.attachment)

    @staticmethod
    def digest_of(attachment: bytes) -> str:
        return hashlib.sha256(attachment).hexdigest()

    @cached_property
    def nodes_by_id(self) -> dict[str, Node]:
        return {node.id: node for node in self.graph.all_nodes()}

    @cached_property
    def tools(self) -> tuple[str, ...]:
        """The tools that the run's own worker must have. A node with a task queue finds its tools there."""
        nodes = (node for node in self.graph.all_nodes() if node.policy.queue is None)
        return tuple(dict.fromkeys(name for node in nodes for name in node.tools))

    @cached_property
    def optional_tools(self) -> frozenset[str]:
        return frozenset(name for node in self.graph.all_nodes() for name in node.optional_tools)

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for node in self.graph.all_nodes() for name in node.secrets))

    @cached_property
    def inline_secrets(self) -> dict[str, str]:
        """Secrets that were written in the document, by the names that replaced them. They are not in `attachment`."""
        return {}

    @classmethod
    def from_attachment(cls, line: bytes) -> "Flow":
        try:
            attached = msgspec.json.decode(line, type=_Attachment)
            if attached.version != MODEL_VERSION:
                raise SealflowError(
                    f"the flow is in model version {attached.version}, and this release reads {MODEL_VERSION}"
                )
            flow = msgspec.json.decode(attached.flow, type=cls)
        except (msgspec.MsgspecError, RecursionError) as error:
            raise SealflowError(f"the attached flow cannot be read: {error}") from None
        # The digest must be that of these exact bytes, however a later release would encode the flow.
        flow.__dict__["attachment"] = line
        return flow


class _Attachment(msgspec.Struct):
    version: int
    flow: msgspec.Raw
