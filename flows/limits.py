"""The limits past which sealflow refuses work. Each is a setting named `SEALFLOW_MAX_<FIELD>`."""

from dataclasses import dataclass
from typing import Annotated

from sealflow.flows.errors import TooLarge

MIB = 1024 * 1024


@dataclass(frozen=True)
class Limits:
    """The limits of one process. Each annotation is the setting's text in the reference."""

    value_bytes: Annotated[int, "A request, an input, or one node's output"] = 16 * MIB
    file_bytes: Annotated[int, "A file"] = 256 * MIB
    webhook_bytes: Annotated[int, "A webhook's body"] = 25 * MIB
    json_depth: Annotated[int, "How deeply a value is nested"] = 200
    flow_nodes: Annotated[int, "Nodes in a flow"] = 10_000
    node_executions: Annotated[int, "Node executions in a run"] = 1_000_000
    journal_bytes: Annotated[
        int, "A run's journal. Past it, running nodes keep only their results' digests, and the run fails"
    ] = 1024 * MIB
    subflow_depth: Annotated[int, "Saved flows calling one another. Flows written inline are not counted"] = 3
    trigger_chain: Annotated[int, "Runs that trigger one another"] = 16
    script_seconds: Annotated[int, "A script's time"] = 600
    script_bytes: Annotated[int, "A script's memory"] = 256 * MIB
    document_seconds: Annotated[int, "The processor time for reading one document"] = 120
    index_bytes: Annotated[int, "One process's search indexes. Past it, the least used are let go"] = 2048 * MIB
    agent_turns: Annotated[int, "The model turns of an Agent Spec agent"] = 25
    tenant_runs: Annotated[int, "One tenant's runs at work at once. Further ones are queued"] = 1000
    queued_runs: Annotated[
        int, "One tenant's queued runs, its delayed runs, and the runs behind one key, each. Further ones get 429"
    ] = 10_000

    def check(self, limit: str, amount: int, subject: str) -> None:
        """Refuse `amount` if it is past the named limit. `subject` says what was counted."""
        allowed = getattr(self, limit)
        if amount > allowed:
            raise TooLarge(f"{subject} is {amount:,}, over the limit of {allowed:,} ({limit_variable(limit)})")


def limit_variable(field: str) -> str:
    return f"SEALFLOW_MAX_{field.upper()}"
