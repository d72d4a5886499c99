"""How a node calls a saved flow."""

from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.checks.inputs import accept_input
from sealflow.flows.model import Flow


async def call_saved_flow(
    context: NodeContext, name: str, given: Any, *, max_depth: int | None = None, timeout_ms: float | None = None
) -> Any:
    """Run the saved flow with this id or slug inside the node's run, and return its output. A node may call one."""
    host, activation = attempt_of(context).host, attempt_of(context).activation
    depth = activation.scope.depth + 1
    if max_depth is None:
        host.limits.check("subflow_depth", depth, "without a `maxDepth`, the depth of the call")
    elif depth > max_depth:
        raise NodeError(f"the call's depth is {depth}, over its maxDepth of {max_depth}", permanent=True)
    flow = await _flow_named(context, name)
    limit = min(filter(None, (timeout_ms, activation.node.policy.timeout_ms)), default=None)
    nested = await context.run_scopes("flow", [accept_input(flow, given)], flow=flow, seconds=limit and limit / 1000)
    nested.raise_for_failure()
    return nested.scopes[0].output


async def _flow_named(context: NodeContext, name: str) -> Flow:
    """Find a saved flow.

    A run always gets one version: the one pinned at its start, or else the one it first called.
    """
    host, activation = attempt_of(context).host, attempt_of(context).activation
    begun = activation.units.get("flow") or (activation.suspended or {}).get("flow")
    if digest := begun.opened["flowDigest"] if begun else host.state.start.get("subflows", {}).get(name):
        return host.state.flows.get(digest) or await host.services.flows.get(host.record.tenant, digest)
    if called := _called_before(context, name):
        return called
    active = await host.services.saved_flow(host.record, host.state.start, name)
    return _called_before(context, name) or active  # Another item of a loop may have been quicker.


def _called_before(context: NodeContext, name: str) -> Flow | None:
    called = [flow for flow in attempt_of(context).host.state.flows.values() if flow.called_as == name]
    # Two workers may each have been first. Then only the journal knows which call got which.
    return called[0] if len(called) == 1 else None
