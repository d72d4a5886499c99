"""Cuts a flow into steps. A step is what one Temporal activity works on.

All quick nodes share one step, because an activity costs far more than they do, and each is committed to
the journal anyway. A slow node, such as a model call, is a step of its own. No step spans two task queues.
"""

from hashlib import sha256

from msgspec.structs import replace

from sealflow.flows.catalog import Catalog
from sealflow.flows.model import FUSED, Flow, Graph, Node

_MAX_STEP_LENGTH = 64


def _brief(node_id: str) -> str:
    """Hash a long node id, as hundreds of steps have to fit in one Temporal payload."""
    return node_id if len(node_id) <= _MAX_STEP_LENGTH else sha256(node_id.encode()).hexdigest()


def compile_flow(flow: Flow, catalog: Catalog) -> Flow:
    """Return the flow with each node's step and version filled in. This plan is stored and signed with the flow."""

    def step_of(node: Node) -> str:
        step = FUSED if flow.fuse and not catalog[node.type].slow else _brief(node.id)
        return f"{step}@{node.policy.queue}" if node.policy.queue else step

    def plan(graph: Graph) -> Graph:
        nodes = tuple(
            replace(
                node,
                step=step_of(node),
                version=catalog[node.type].version,
                bodies=tuple(plan(body) for body in node.bodies),
                undo=node.undo and plan(node.undo),
            )
            for node in graph.nodes
        )
        return replace(graph, nodes=nodes)

    compiled = replace(flow, graph=plan(flow.graph))
    compiled.inline_secrets.update(flow.inline_secrets)
    return compiled
