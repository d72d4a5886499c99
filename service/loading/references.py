"""Which settings hold the name of something that a tenant keeps. Forms offer pickers by it, and deletions warn."""

import re
from collections.abc import Iterator
from typing import Any, Literal

Subject = Literal["connection", "dataset", "flow", "knowledge base", "model", "operator", "secret", "user"]
Kind = Literal[
    Subject, "agent tool", "channel", "database", "group", "http connection", "node", "node type", "server", "tool"
]

_SETTINGS: dict[Kind, str] = {
    "agent tool": "agentTools tools",
    "channel": "notify",
    "connection": "connection",
    "database": "dataSourceId",
    "dataset": "dataset DataQuery.collection",
    "flow": "flowId workflowId",
    "group": "allowedGroups approverGroups groupId groups",
    "http connection": "milvus Import.connection K8sSandboxRun.connection Operator.connection",
    "knowledge base": "collection",
    "model": "model rates summarizerModel supervisorModel",
    "node": "fallbackNodeId",
    "node type": "allowedNodeTypes",
    "operator": "CallOperator.operator",
    "secret": "Configuration.secret ModelRef.secret",
    "server": "toolServer",
    "tool": "CallTool.tool Compensation.tool",
    "user": "allowedUsers approvers assignTo escalateTo Escalation.to TokenRequest.userId",
}
"""A setting is written `name`, or `Model.name` where only that model's setting is meant."""
_KINDS = {setting: kind for kind, settings in _SETTINGS.items() for setting in settings.split()}
_SUBJECTS: dict[Kind, tuple[Subject, ...]] = {
    "agent tool": ("connection", "operator"),
    "channel": ("connection",),
    "database": ("connection",),
    "http connection": ("connection",),
    "server": ("connection",),
}
_SECRET = re.compile(r"\{\{\s*secret:\s*([\w.-]+)")


def kind_named_by(model: str, setting: str) -> Kind | None:
    return _KINDS.get(f"{model}.{setting}") or _KINDS.get(setting)


def refers_to(document: Any, subject: Subject, name: str) -> bool:
    """Whether a flow, or any other JSON, names something literally. A name that a template gives is not seen."""
    settings = {
        setting.rpartition(".")[2] for setting, kind in _KINDS.items() if subject in _SUBJECTS.get(kind, (kind,))
    }
    return any(
        # A tool is written `server.tool` or `operator.method`.
        (setting in settings and name in (text, text.partition(".")[0] if setting == "tools" else text))
        or (subject == "secret" and name in _SECRET.findall(text))
        for setting, text in _texts_in(document, "")
    )


def _texts_in(value: Any, setting: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield setting, value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts_in(item, setting)
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from _texts_in(member, setting if name == "name" else name)
