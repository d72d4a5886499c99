import re
from bisect import bisect_left
from typing import Any

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.nodes.data.operands import Filled
from sealflow.flows.catalog import Settings

_WELL_KNOWN = """
    apache cassandra consul coredns docker elasticsearch envoy etcd fluentd grafana haproxy istio jaeger jenkins kafka
    kibana loki mariadb memcached milvus minio mongodb mysql nginx postgres postgresql prometheus rabbitmq redis traefik
    vault zookeeper
"""
_ENTITIES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"\b[a-z][a-z0-9]*(?:-[a-z0-9]+){2,}\b",
        r"(?<![\w-])[a-z][a-z0-9-]*(?:\.[a-z0-9][a-z0-9-]*){2,}\b",
        r"\b(?:[0-9]{1,3}\.){3}[0-9]{1,3}\b",
        rf"\b(?:{'|'.join(_WELL_KNOWN.split())})\b",
    )
]


class GroundingCheck(Settings):
    """Checks that the services, hosts and addresses which a claim names also appear in the evidence."""

    claim: Filled
    ground_truth: Filled
    strict_mode: bool = Field(False, description="Fail if the claim names anything else.")
    allowed_tokens: list[str] = Field([], description="Names that need no evidence.")


@node(
    "grounding_check",
    kind="pure",
    version=2,
    earlier_versions=(1,),
    group="Data",
    primary="valid",
    literal=("allowedTokens",),
)
async def grounding_check(settings: GroundingCheck, context: NodeContext) -> dict[str, Any]:
    require_values(context, claim=settings.claim, groundTruth=settings.ground_truth)
    claim = context.render(settings.claim)
    claimed, known = _entities(claim), _entities(context.render(settings.ground_truth))
    allowed = {token.lower() for token in settings.allowed_tokens}
    unfounded = _without_relatives(claimed - allowed, known)
    grounded = sorted(claimed.difference(unfounded))
    summary = f"Not in the ground truth: {', '.join(unfounded)}" if unfounded else ""
    if unfounded and settings.strict_mode:
        raise NodeError(f"the claim is not grounded. {summary}")
    return {
        "valid": not unfounded,
        "score": round(len(grounded) / len(claimed), 3) if claimed else 1,
        "groundedEntities": grounded,
        "unfoundedEntities": unfounded,
        "claim": claim[:500],
        "violationSummary": summary,
    }


def _entities(text: str) -> set[str]:
    # Evidence is often JSON, where the `n` of an escaped line break would stick to the next name.
    text = re.sub(r"\\[nrt]", " ", text).lower()
    return {name for pattern in _ENTITIES for name in pattern.findall(text)}


def _without_relatives(names: set[str], known: set[str]) -> list[str]:
    """The names that neither begin a known one nor begin with one, in order."""
    ordered, lengths = sorted(known), {len(name) for name in known}

    def is_related(name: str) -> bool:
        at = bisect_left(ordered, name)
        return "".join(ordered[at : at + 1]).startswith(name) or any(name[:length] in known for length in lengths)

    return sorted(name for name in names if not is_related(name))
