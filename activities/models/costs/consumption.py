"""What a node's model calls have used so far, read from its `model_usage` events."""

from typing import Any

from sealflow.activities.model_messages import add_up
from sealflow.activities.models.providers import providers
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.scheduler.state import Event
from sealflow.store.access.tenants import Rate

_ASSUMED = Rate(input=5, output=25)


def _calls(context: NodeContext, prefix: str) -> list[Event]:
    units = (unit for key, unit in attempt_of(context).activation.units.items() if key.startswith(prefix))
    return [note for unit in units for note in unit.notes if note["type"] == "model_usage"]


def consumption(context: NodeContext, prefix: str = "") -> dict[str, Any]:
    """Sum the usage of the calls with this key prefix. `cost` is in US dollars, or None if no call's is known."""
    calls = _calls(context, prefix)
    costs = [call["cost"] for call in calls if call.get("cost") is not None]
    usage = add_up(call.get("usage") for call in calls)
    return {"modelCalls": len(calls), "usage": usage, "cost": sum(costs) if costs else None}


def _is_self_hosted(provider: str) -> bool:
    declared = providers().get(provider)
    return declared is not None and declared.self_hosted


def spent(context: NodeContext, prefix: str) -> float:
    """The US dollars that count towards an agent's budget. An unknown price counts at an assumed rate."""

    def dollars(call: Event) -> float:
        cost, usage = call.get("cost"), call.get("usage")
        if cost is None and usage and not _is_self_hosted(call["provider"]):
            cost = _ASSUMED.cost(usage["prompt_tokens"], 0, usage["completion_tokens"])
        return cost or 0

    return sum(map(dollars, _calls(context, prefix)))


def cost_meta(context: NodeContext) -> dict[str, Any]:
    """The `_costMeta` member of a native model node's output."""
    used, calls = consumption(context), _calls(context, "")
    usage = used["usage"] or {}
    names = {"tokens": "total_tokens", "promptTokens": "prompt_tokens", "completionTokens": "completion_tokens"}
    tokens = {name: usage.get(member) for name, member in names.items()}
    return tokens | {"cost": used["cost"], "model": calls[-1]["model"] if calls else None}
