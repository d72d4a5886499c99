"""What a run is given to read beside its input. All of it is in `execution_start` or in the flow, and so replays."""

from typing import Any

from sealflow.flows.model import Flow
from sealflow.flows.scheduler.state import Event

SYSTEM = frozenset(
    f"sys.{name}" for name in ("conversation_id", "user_id", "user_name", "user_real_name", "agent_id", "agent_name")
)
"""The system variables. Each is in the slot of its name."""


def is_secret(variable: Any) -> bool:
    """Whether an environment variable stands for the secret of the same name."""
    return isinstance(variable, dict) and str(variable.get("type")).lower() == "secret"


def system_variables(flow: Flow, start: Event) -> dict[str, str]:
    """The `sys.*` variables of a run. One that does not apply to the run is empty text."""
    user, saved = start.get("startedBy", {}), start.get("workflow", {})
    known = {
        "user_id": user.get("userId"),
        "user_name": user.get("email") or user.get("userId"),
        "agent_id": saved.get("id"),
        "agent_name": saved.get("name", flow.name),
    } | start.get("system", {})
    return {name: known.get(name.removeprefix("sys.")) or "" for name in SYSTEM}


def without_secret_values(definition: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a definition into a copy without the values of its secret variables, and those values."""
    variables = definition.get("variables")
    if not isinstance(variables, dict):
        return definition, {}
    given = {name: variable.get("value") for name, variable in variables.items() if is_secret(variable)}
    kept = variables | {name: {"type": "secret"} for name in given}
    return definition | {"variables": kept}, {name: value for name, value in given.items() if value not in (None, "")}
