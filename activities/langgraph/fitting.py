"""Whether a graph still has what its run has come to. LangGraph skips what it lacks, and ends as if it were done."""

from collections.abc import Iterator, Mapping
from typing import Any

from langgraph._internal._constants import NS_END, NS_SEP
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import TASKS
from langgraph.pregel import Pregel
from langgraph.types import Send

from sealflow.activities.functions.values import Values
from sealflow.activities.langgraph.checkpointer import Checkpoints
from sealflow.activities.langgraph.records import records_in
from sealflow.activities.node_api.units import Held
from sealflow.flows.scheduler.state import Unit

_BRANCH, _JOIN = "branch:to:", "join:"


def hold_unless_fit(graph: Pregel[Any, Any, Any, Any], checkpoints: Checkpoints) -> None:
    if cause := _misfit(graph, checkpoints):
        raise Held(f"code that fits the run ({cause})")


def misfit_in(graph: Pregel[Any, Any, Any, Any], units: Mapping[str, Unit], key: str, values: Values) -> str | None:
    return _misfit(graph, Checkpoints(records_in(units, key, values)))


def _misfit(graph: Pregel[Any, Any, Any, Any], checkpoints: Checkpoints) -> str | None:
    """Names a node or a join that the run has triggered, and that is gone."""
    for latest in checkpoints.latest_checkpoints():
        if owner := _graph_at(graph, latest.config["configurable"]["checkpoint_ns"]):
            for missing in _missing_from(owner, latest):
                return f"the run has come to {missing}, which its graph now lacks"
    return None


def _graph_at(graph: Pregel[Any, Any, Any, Any], namespace: str) -> Pregel[Any, Any, Any, Any] | None:
    """Only a subgraph that is itself a node is known for sure: a node's code may call any graph."""
    for part in filter(None, namespace.split(NS_SEP)):
        inner = getattr(graph.nodes.get(part.partition(NS_END)[0]), "bound", None)
        if not isinstance(inner, Pregel):
            return None
        graph = inner
    return graph


def _missing_from(graph: Pregel[Any, Any, Any, Any], latest: CheckpointTuple) -> Iterator[str]:
    # A channel that triggers a node holds None, and that of a join holds the nodes that have arrived.
    written = [(channel, value) for _task, channel, value in latest.pending_writes or ()]
    for channel, value in (*latest.checkpoint["channel_values"].items(), *written):
        if channel == TASKS:
            for send in value if isinstance(value, list) else [value]:
                if isinstance(send, Send) and send.node not in graph.nodes:
                    yield f"the node '{send.node}'"
        elif channel in graph.channels:
            continue
        elif channel.startswith(_BRANCH):
            yield f"the node '{channel.removeprefix(_BRANCH)}'"
        elif channel.startswith(_JOIN) and (value[0] if isinstance(value, tuple | list) else value):
            sources, _colon, target = channel.removeprefix(_JOIN).rpartition(":")
            yield f"the edge from {sources.split('+')} to '{target}'"
