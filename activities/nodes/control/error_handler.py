from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_support.surroundings import first_failure
from sealflow.activities.sandbox import ScriptError, evaluate
from sealflow.flows.catalog import Settings
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import as_text


class ErrorHandler(Settings):
    """Receives a failure along an error edge, and records it, turns it into a value, or fails with it."""

    error_action: Literal["log", "notify", "transform", "retry", "rethrow"] = Field(
        "log", description="`notify` and `retry` only mark the output, for the nodes after it to act on."
    )
    notification_channel: str | None = None
    transform_expression: str | None = Field(
        None, description="JavaScript over `error` and `input`, the failed node's input."
    )


@node("error_handler", kind="pure", group="Control", version=2, earlier_versions=(1,), literal=("transformExpression",))
async def error_handler(settings: ErrorHandler, context: NodeContext) -> Any:
    report, action = context.input, settings.error_action
    fields = report if isinstance(report, dict) else {}
    error = fields.get("error") or report
    if action == "log":
        return {"action": "logged", "error": report}
    if action == "notify":
        return {
            "action": "notify" if context.version > 1 else "notified",
            "channel": settings.notification_channel,
            "error": report,
        }
    if action == "rethrow":
        if context.version > 1 and (first := first_failure(context)):
            raise NodeError(f"node '{first.node_id}' failed: {first.error}", permanent=True, reason=Reason.RETHROWN)
        where = f"node '{fields['failedNodeId']}' failed: " if "failedNodeId" in fields else ""
        raise NodeError(where + as_text(error), permanent=True)
    if action == "transform" and settings.transform_expression:
        try:
            return await evaluate(
                context, settings.transform_expression, {"error": error, "input": fields.get("input")}
            )
        except ScriptError as failure:
            return {"action": "transform_failed", "error": report, "transformError": str(failure)}
    return {"action": action, "error": report}
