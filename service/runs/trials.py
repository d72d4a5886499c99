"""The limits on trial runs. A trial never bypasses an approval, and a tenant may forbid its effects."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from sealflow.activities.node_api.repeats import is_effect
from sealflow.activities.registry import Registry
from sealflow.activities.services import Services
from sealflow.flows.errors import Forbidden, NotFound
from sealflow.flows.inspection.trials import nodes_before
from sealflow.flows.model import Flow, Node
from sealflow.service.loading.versions import compiled
from sealflow.store.saved_flows.versions import SavedFlow, SavedFlows

_CONFIRMS = "requiresConfirmation"


def _first_effect(flow: Flow, registry: Registry) -> Node | None:
    return next((node for node in flow.graph.all_nodes() if is_effect(node, registry)), None)


async def check_effects(services: Services, tenant: str, flow: Flow) -> None:
    """Raise Forbidden if a trial's flow has effects and its tenant forbids those."""
    if (await services.tenants.settings(tenant)).forbid_trial_effects and (
        node := _first_effect(flow, services.registry)
    ):
        fix = "try nodes that have none, or publish the flow and run it"
        raise Forbidden(f"node '{node.id}' has effects, and this tenant has set forbidTrialEffects: {fix}")


async def enforce_sign_offs(services: Services, active: SavedFlow, whole: Flow, alone: Flow) -> Flow:
    """Hold `alone`, which `isolate` cut out of `whole`, to the approvals of `whole` and of the published version.

    Whoever tries a node chooses its values, and may send a definition of their own.
    """
    if not _first_effect(alone, services.registry):
        return alone
    *stand_ins, tried = alone.graph.nodes
    published = compiled(active, services) if active.published_at else whole
    for flow in (whole, published):
        if gate := await _first_approval(services, active.tenant, nodes_before(flow.graph, tried.id), set()):
            cause = f"node '{tried.id}' has effects, and trying it alone would skip the approval in '{gate.id}'"
            raise Forbidden(f"{cause}: try the whole flow")
    if any(node.id == tried.id and node.settings.get(_CONFIRMS) for node in published.graph.all_nodes()):
        tried = replace(tried, settings=tried.settings | {_CONFIRMS: True})
    # A waiver counts on the checks that come before the call, and those do not run.
    sign_off = published.rules.get("signOff", whole.rules.get("signOff", {})) | {"waive": []}
    graph = replace(alone.graph, nodes=(*stand_ins, tried))
    return replace(alone, graph=graph, rules=alone.rules | {"signOff": sign_off})


async def _first_approval(services: Services, tenant: str, nodes: Iterable[Node], seen: set[str]) -> Node | None:
    """Return the first node that asks for an approval, or that calls a saved flow which may."""
    for node in (node for node in nodes if not node.bypass):
        setting = services.registry.node_types[node.type].calls
        name = setting and node.settings[setting]
        if node.type == "human_approval" or (name and "{{" in name):
            return node
        if name and name not in seen:
            seen.add(name)
            with suppress(NotFound):
                called = compiled(await SavedFlows(services.database).published(tenant, name), services)
                if await _first_approval(services, tenant, called.graph.all_nodes(), seen):
                    return node
    return None
