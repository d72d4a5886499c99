"""The entry point for flow documents: it picks the reader, and applies the checks that every flow must pass."""

from dataclasses import dataclass
from typing import Any

from sealflow.flows.agentspec import is_agentspec, read_agentspec, without_secrets
from sealflow.flows.catalog import Catalog
from sealflow.flows.errors import Problem
from sealflow.flows.labelling import check_labels
from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow
from sealflow.flows.openagentic import is_openagentic, read_openagentic
from sealflow.flows.rules import read_rules
from sealflow.flows.templates.variables import without_secret_values
from sealflow.flows.validation import InvalidDraft, check_structure


@dataclass(frozen=True)
class Reading:
    flow: Flow
    warnings: list[Problem]


def read_flow(document: Any, name: str, catalog: Catalog, limits: Limits) -> Reading:
    """Read a parsed document in any format. `name` is used if it has none. Raises InvalidFlow."""
    problems: list[Problem] = []
    flow = None
    if isinstance(document, dict) and is_agentspec(document):
        flow = read_agentspec(document, name, catalog, limits, problems)
    elif isinstance(document, dict) and is_openagentic(document):
        flow = read_openagentic(document, name, catalog, limits, problems)
    else:
        fix = "give an object with `nodes` and `edges`, or an Agent Spec component with `component_type`"
        problems.append(Problem("UNKNOWN_FORMAT", "the document is not a flow", fix))
    if flow:
        limits.check("flow_nodes", sum(1 for _ in flow.graph.all_nodes()), "the number of nodes in the flow")
        problems += check_structure(flow)
        flow.rules = read_rules(document, problems)
        problems += check_labels(flow)
    if flow is None or any(not problem.warning for problem in problems):
        raise InvalidDraft(*problems, draft=flow)
    return Reading(flow, problems)


def split_secrets(document: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a document into a copy without secret values, which may be stored and shown, and those values by name."""
    return without_secrets(document) if is_agentspec(document) else without_secret_values(document)
