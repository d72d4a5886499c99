"""Events about a node's calls and nested scopes."""

from typing import Any, Literal, NotRequired, Required

from typing_extensions import TypedDict

from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.base import Addressed, Members, OfUnit, Private, Result, Timed


class CallStart(OfUnit):
    """A call is about to be made."""

    type: Literal["call_start"]
    name: str
    attempt: int
    atMostOnce: NotRequired[bool]
    argumentsDigest: NotRequired[Private[str]]


class _CallResult(OfUnit, Result, total=False):
    failed: bool
    final: bool
    """A retry of the node does not make the call again."""
    reason: Reason
    permanent: Private[bool]
    details: Private[Members]


class CallComplete(_CallResult, total=False):
    """A call has returned or failed."""

    type: Required[Literal["call_complete"]]
    result: Private[Any]
    error: Private[str]


class ToolExecution(_CallResult):
    """A tool that an agent or a Python flow called has returned or failed."""

    type: Literal["tool.execution"]
    metadata: Private[Members]
    """`toolName`, `arguments`, `pluginId`, and `result` or `error`."""


class ToolAuthorized(Addressed):
    """A call of a mutating tool has its sign-off, or the flow waives that."""

    type: Literal["tool_authorized"]
    call: str
    approvalId: NotRequired[str]
    waived: NotRequired[bool]
    toolName: Private[str]


class EffectRequested(Addressed, total=False):
    """The policy allows an effect, which is about to be attempted with these arguments."""

    type: Required[Literal["effect_requested"]]
    via: Literal["tool", "connector", "http", "model", "sql", "smtp", "node"]
    """`tool` is a Python function, and `connector` any other tool."""
    tool: str
    call: str
    """The call whose result is the effect's. Without it, that is the node's."""
    policyVersion: int
    approvals: list[str]
    """The requests by which people have allowed it."""
    converted: bool
    """The tool's types have changed an argument from what the flow gave."""
    effectKey: Private[str]
    """Its idempotency key."""
    source: Private[str]
    """The operator, MCP server or agent that the tool belongs to."""
    host: Private[str]
    model: Private[str]
    arguments: Private[Any]
    """As they are sent, and masked. They are left out if they are over the limit on a value."""
    references: Private[list[Members]]
    """Stand for members of the arguments that are large, or that an earlier event holds."""
    undoes: Private[str]
    """The key of the effect that this one undoes."""


class UnitWithdrawn(OfUnit):
    """A call, wait or request is no longer needed, and any scopes of its are stopped."""

    type: Literal["unit_withdrawn"]


class ScopeFacts(TypedDict, total=False):
    firstUndo: int
    """The scopes are the run's undos, from this one on."""
    inherited: Private[list[str]]
    """Members of the node's input that the items read by name, without a copy."""
    sharedInputs: Private[Members]
    error: Private[str]
    """The failure that a fallback node runs for."""
    errorReason: Private[Reason | None]


class ScopeStart(OfUnit, Timed, ScopeFacts):
    """The node opens nested scopes: a loop's items, branches, a fallback node or a called flow."""

    type: Literal["scope_start"]
    count: int
    concurrency: int
    flowDigest: NotRequired[str]
    bodies: NotRequired[list[int]]
    itemVariable: NotRequired[str]
    settle: NotRequired[bool]
    """Further scopes are opened after one has failed."""
    failFast: NotRequired[bool]
    """The open scopes are stopped when one fails."""
    tolerates: NotRequired[int]
    """How many of the node's branches may fail."""
    repeats: NotRequired[bool]
    """The scopes are one round of a body that runs again."""
    items: NotRequired[Private[list[Any]]]


CallResult = CallComplete | ToolExecution
CallEvent = CallStart | CallResult | ToolAuthorized | EffectRequested | UnitWithdrawn | ScopeStart
