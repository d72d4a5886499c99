from typing import Any

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.results import ScopeResult
from sealflow.activities.nodes.control.branches import run_body, targets
from sealflow.flows.catalog import Body, Settings
from sealflow.flows.scheduler.codes import Reason


class Parallel(Settings):
    """Runs all its branches at once, each to its end, and fails unless enough of them succeed: by default, all."""

    min_success_rate: float = Field(1, ge=0, le=1, description="The share of the branches that must succeed.")


@node(
    "parallel",
    kind="pure",
    group="Control",
    version=2,
    earlier_versions=(1,),
    primary="branches",
    body=Body(sequential=False),
    assertions={"parallel_branches_returned": lambda output: bool(output["branches"])},
)
async def parallel(settings: Parallel, context: NodeContext) -> dict[str, Any]:
    # One scope holds all the branches, because they may meet again.
    total = len(targets(context))
    tolerates = sum((total - failed) / total >= settings.min_success_rate for failed in range(1, total + 1))
    nested = await run_body(context, "branches", tolerates=tolerates if context.version > 1 else 0)
    if nested.timed_out:
        nested.raise_for_failure()
    branches = [_branch_result(nested.scopes[0], target) for target in targets(context)]
    rejected = [branch for branch in branches if "error" in branch]
    rate = (len(branches) - len(rejected)) / len(branches) if rejected else 1
    if rate < settings.min_success_rate:
        raise NodeError(
            f"{len(rejected)} of its {len(branches)} branches failed, which fails the assertion "
            f"'parallel_min_success_rate'; in '{rejected[0]['targetId']}': {rejected[0]['error']}",
            reason=Reason.OUTPUT_FAILED_ASSERTION,
            failedAssertion="parallel_min_success_rate",
        )
    wants_all = settings.min_success_rate == 1  # It is written as 1, like a full `successRate`, and not as 1.0.
    return {
        "branches": branches,
        "branchCount": len(branches),
        "successRate": rate,
        "allSucceeded": not rejected,
        "minSuccessRate": 1 if wants_all and context.version > 1 else settings.min_success_rate,
    }


def _branch_result(scope: ScopeResult, target: str) -> dict[str, Any]:
    """A branch is rejected if any node that it leads to has failed."""
    if failure := scope.failure(from_node=target):
        return {"targetId": target, "status": "rejected", "error": failure.error}
    return {"targetId": target, "status": "fulfilled", "value": scope.output_of(target)}
