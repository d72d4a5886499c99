"""What a node's context gives and takes. None of it can change the run."""

from typing import Any, NamedTuple

from sealflow.activities.node_api.units import raise_for_failure
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.state import Scope, Unit
from sealflow.flows.scheduler.topology import Topology


class Routed(NamedTuple):
    """The result of a node that chooses a branch."""

    output: Any
    branch: str | None


class User(NamedTuple):
    """Who started a run. Both are None if nobody did."""

    id: str | None
    email: str | None


class Incoming(NamedTuple):
    """What one edge delivered to a node."""

    name: str
    """The edge's label, or else the id of the node that the value comes from."""
    value: Any


class Answer(NamedTuple):
    """How a request for input ended."""

    values: Any
    """What the person gave, or None if the time ran out."""
    user_id: str | None
    timestamp: str
    timed_out: bool


class NodeFailure(NamedTuple):
    node_id: str | None
    error: Any
    reason: Reason | None


class ScopeResult:
    """How one run of a node's body, or of a flow that it called, ended."""

    __slots__ = ("_scope",)

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    @property
    def output(self) -> Any:
        return self._scope.output()

    @property
    def end(self) -> Routed:
        """The output and the branch of the one end that it reached."""
        (reached,) = self._scope.results().values()
        return Routed(reached.value, reached.branch)

    def output_of(self, node_id: str) -> Any:
        """The output of one of its nodes, or None if that gave none."""
        stored = self._scope.stored_outputs.get(node_id)
        return stored.value if stored else None

    def failure(self, *, from_node: str | None = None) -> NodeFailure | None:
        """The scope's first failure. With `from_node`, the first of that node or of any that it leads to."""
        compiled_nodes = Topology.of(self._scope.graph).by_id
        for one in self._scope.failures:
            if from_node is None or (
                one.node_id and compiled_nodes[one.node_id].ancestors & compiled_nodes[from_node].bit
            ):
                return NodeFailure(one.node_id, one.error, one.reason)
        return None


class Nested:
    """How the scopes of one `run_scopes` ended."""

    __slots__ = ("_unit",)

    def __init__(self, unit: Unit) -> None:
        self._unit = unit

    @property
    def scopes(self) -> list[ScopeResult]:
        """The scopes that were opened, in the order of the items."""
        return [ScopeResult(scope) for scope in self._unit.scopes]

    @property
    def timed_out(self) -> bool:
        return self._unit.timed_out

    def raise_for_failure(self) -> None:
        """Raise NodeError if the time ran out or a nested node failed."""
        raise_for_failure(self._unit)
