"""The calls of a run of semantics 1 that its fork must not repeat.

Those events say neither whether a call may be repeated nor what identifies it. Where its digest can be derived, the
fork takes over its result. Any other gets a digest that nothing matches, which bars only an `atMostOnce` call of the
same tool in the same place.
"""

from collections.abc import Iterator

from sealflow.activities.registry import Registry
from sealflow.flows.scheduler.effects import Effect, digest_of
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation, Event


def unmarked_calls(
    state: RunState, activation: Activation, ending: Event, digest: str, registry: Registry
) -> Iterator[tuple[str, Effect]]:
    """Each with the key of its unit. `ending` is the node's result, and `digest` that of the node's arguments."""
    if state.progress.semantics > 1:
        return
    node = activation.node
    once = {name for name, tool in registry.tools.items() if tool.at_most_once}

    def effect(key: str, name: str, arguments: object, result: Event | None) -> tuple[str, Effect]:
        origin = [state.start["nonce"], *activation.location, key]
        identity = origin if arguments is None else [node.id, name, arguments]
        site = state.effects.site_of(activation, name)
        return key, Effect(node.id, digest_of(identity), origin, site, result, None if result else "outcome_unknown")

    for key, unit in activation.units.items():
        if unit.opened["type"] != "call_start" or key in activation.calls:
            continue
        name, result = unit.opened["name"], unit.result or {}
        # A failure did not yet tell a refusal from a lost reply.
        finished = result if result and not result.get("failed") else None
        if key.startswith("once "):
            yield effect(key, name, digest, finished)
        elif name in once:
            yield effect(key, name, result.get("metadata", {}).get("arguments"), finished)
        elif name not in registry.tools and (not result or result["type"] == "tool.execution"):
            yield effect(key, name, None, finished)  # Only its source knows whether it may be repeated.
    kind = registry.node_types.get(node.type)
    if ending.get("inherited") and kind and kind.slow:
        # The agent ran in an earlier run, and this one does not show what it called.
        yield from (effect(name, name, None, None) for name in node.tools if name in once)
