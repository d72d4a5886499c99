"""Adds to JSON Schemas what a form for people needs to know.

`x-names` is the kind of thing that a setting names. `x-when` gives the values of other settings under which it has an
effect: a list of them, or true for any. It is false for a setting that never has one.
"""

from typing import Any

from sealflow.service.loading.references import kind_named_by
from sealflow.service.replies.common import JsonObject

_MODEL: JsonObject = {
    "apiVersion": {"provider": ["azure"]},
    "project": {"provider": ["vertex"]},
    "region": {"provider": ["vertex", "bedrock"]},
    "oci": {"provider": ["oci"]},
    "wholeUrl certificates": {"url": True},
}
_SECRET: JsonObject = {"workflowId": {"scope": ["workflow"]}, "groupId": {"scope": ["group"]}}
_CONDITIONS: dict[str, JsonObject] = {
    "Budget": {
        "approvers approverGroups requiredCount allowSelfApproval timeout escalations remindEvery maxReminders "
        "dueAfter allowDelegation notify": {"onExceeded": ["ask"]}
    },
    "Chat": {"sliderOverride": False, "thinkingBudget": {"enableThinking": [True]}},
    "Code": {"expectsOutput": False},
    "Configuration": _MODEL | {"retries": False},
    "ConversationMemory": {
        "role content metadata": {"operation": ["write"]},
        "limit": {"operation": ["read", "search", "summarize"]},
        "query": {"operation": ["search"]},
        "summarizerModel summaryPrompt": {"operation": ["summarize"]},
    },
    "DocumentLoader": {"url": {"sourceType": ["url"]}},
    "ErrorHandler": {"transformExpression": {"errorAction": ["transform"]}},
    "HumanApproval": {"escalateTo": {"timeoutAction": ["escalate"]}},
    "K8sSandboxRun": {"namespaceSelector": {"operation": ["cleanup"]}},
    "NewSecret": _SECRET,
    "PagerDutyIncident": {"summary severity source customDetails client clientUrl": {"action": ["trigger"]}},
    "RateLimiter": {"scope": False},
    "Regex": {"replacement": {"mode": ["replace"]}},
    "Script": {"expectsOutput": False},
    "SecretChange": _SECRET,
    "Single": {"aggregation": False},
    "SplunkSearch": {
        "spl earliestTime latestTime maxResults": {"operation": ["search"]},
        "notableId notableStatus comment assignee": {"operation": ["alert_ack"]},
        "event index sourcetype": {"operation": ["notable_create"]},
    },
    "WebhookSettings": {"correlation_key": {"event": True}},
}
"""By model, and then by the settings that share a condition."""


def add_form_hints(schemas: Any) -> None:
    """Annotate, in place, the schema of every model within a JSON value."""
    if isinstance(schemas, dict):
        if isinstance(model := schemas.get("title"), str) and "properties" in schemas:
            _annotate(model, schemas["properties"])
        schemas = list(schemas.values())
    for inner in schemas if isinstance(schemas, list) else ():
        add_form_hints(inner)


def _annotate(model: str, properties: JsonObject) -> None:
    conditions = {name: when for names, when in _CONDITIONS.get(model, {}).items() for name in names.split()}
    for name, schema in properties.items():
        if kind := kind_named_by(model, name):
            schema["x-names"] = kind
        if name in conditions:
            schema["x-when"] = conditions[name]
