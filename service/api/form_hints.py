"""Adds to JSON Schemas what a form for people needs to know.

`x-names` is the kind of thing that a setting names. `x-when` gives the values of other settings under which it has an
effect: a list of them, or true for any. It is false for a setting that never has one. `x-labels` has the words for
values that do not speak for themselves, and `title` those for such a setting.
"""

from typing import Any

from pydantic.alias_generators import to_snake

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
    "Aggregate": {"concurrency": {"mode": ["map"]}},
    "Budget": {
        "approvers approverGroups requiredCount allowSelfApproval timeout escalations remindEvery maxReminders "
        "dueAfter allowDelegation notify signed": {"onExceeded": ["ask"]}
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
    "ErrorHandler": {
        "transformExpression": {"errorAction": ["transform"]},
        "notificationChannel": {"errorAction": ["notify"]},
    },
    "HttpRequest": {"body": {"method": ["POST", "PUT", "PATCH", "DELETE"]}},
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
    "WebhookResponse": {
        "artifactTitle artifactDescription artifactTags artifactKind artifactMimeType": {"persistAsArtifact": [True]}
    },
    "WebhookSettings": {"correlation_key": {"event": True}},
}
"""By model, and then by the settings that share a condition."""
_TITLES = {
    "Budget.onExceeded": "When it is spent",
    "OciModel.auth": "Sign in by",
    "ApiKey.in": "Sent in",
    "ProviderConnection.provider": "Service",
    "allowInsecure": "Accept any certificate",
    "atMostOnce": "Never repeat it",
    "auth": "Authentication",
    "chunksPath": "Where the passages are",
    "confirm": "Needs sign-off",
    "cpuLimit": "CPU limit",
    "cwd": "Working folder",
    "dataSourceId": "Database",
    "dedupKey": "Key against duplicates",
    "fallbackNodeId": "Fallback node",
    "flowId": "Flow",
    "groupId": "Group",
    "idField": "Field that identifies a record",
    "isHtml": "The body is HTML",
    "numQueries": "Number of queries",
    "oci": "OCI",
    "op": "Operation",
    "qaThreshold": "Question and answer threshold",
    "serviceErrorRetryOnAny5Xx": "Retry any server error",
    "smtpHost": "SMTP host",
    "smtpPasswordRef": "SMTP password",
    "smtpPort": "SMTP port",
    "smtpUser": "SMTP user",
    "spl": "Search, in SPL",
    "sslMode": "Encryption",
    "topK": "Most results",
    "topN": "Most results",
    "trustHtml": "Trust HTML in variables",
    "ttlSeconds": "Seconds to remember it",
    "workflowId": "Flow",
}
_LABELS = {
    ",": "comma, as in 1,5",
    ".": "point, as in 1.5",
    "apiKey": "API key",
    "async": "at once",
    "bash": "Bash",
    "basic": "user and password",
    "bearer": "bearer token",
    "disable": "none",
    "eq": "equals",
    "fulltext": "full text",
    "gt": "is more than",
    "gte": "is at least",
    "http": "HTTP",
    "javascript": "JavaScript",
    "lt": "is less than",
    "lte": "is at most",
    "mysql": "MySQL",
    "neq": "does not equal",
    "nl": "a question in words",
    "oauth2": "OAuth 2",
    "oracle": "Oracle",
    "postgresql": "PostgreSQL",
    "provider": "Search or image service",
    "python": "Python",
    "slack": "Slack",
    "smtp": "Mail server (SMTP)",
    "sqlite": "SQLite",
    "sse": "SSE",
    "sync": "when the run ends",
    "verify-full": "require, and check the certificate",
}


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
        if title := _TITLES.get(f"{model}.{name}") or _TITLES.get(name):
            schema["title"] = title
        elif name.endswith("Ms") and "x-duration" in schema.get("anyOf", [schema])[0] | schema:
            schema["title"] = to_snake(name.removesuffix("Ms")).replace("_", " ").capitalize()
        words = {value: _LABELS.get(value, value.replace("_", " ")) for value in _choices_of(schema)}
        if labels := {value: label for value, label in words.items() if label != value}:
            schema["x-labels"] = labels


def _choices_of(schema: JsonObject) -> list[str]:
    values = [value for one in schema.get("anyOf", [schema]) for value in one.get("enum", [one.get("const")])]
    return [value for value in values if isinstance(value, str)]
