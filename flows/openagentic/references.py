"""Finds the nodes, variables and secrets that a node's templates name."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sealflow.flows.catalog import NodeType
from sealflow.flows.errors import Problem, did_you_mean
from sealflow.flows.model import Graph, Node
from sealflow.flows.openagentic.document import DrawnNode
from sealflow.flows.scheduler.topology import Topology
from sealflow.flows.templates.rendering import Reference, normalise, references
from sealflow.flows.templates.variables import is_secret

_MOST_SUGGESTIONS = 30


class Names:
    """Resolves the names by which templates refer to nodes: ids, or labels and ids in any spacing and case."""

    def __init__(
        self, nodes: Sequence[DrawnNode], chat_variables: Collection[str], environment: dict[str, Any]
    ) -> None:
        self._secret_variables = {f"env.{name}": name for name, value in environment.items() if is_secret(value)}
        self._chat_variables = chat_variables
        self._ids = dict.fromkeys(node.id for node in nodes)
        self._suggestions = 0
        self._loose = {normalise(node.id): node.id for node in reversed(nodes)}
        for node in reversed(nodes):
            if isinstance(label := (node.data or {}).get("label"), str):
                self._loose[normalise(label)] = node.id
        self._explicit: dict[tuple[str, str], None] = {}
        """Each node's id with a name in its templates that must mean a node, and not a member of its input."""

    def find(self, name: str) -> str | None:
        return name if name in self._ids else self._loose.get(normalise(name))

    def suggest(self, name: str, otherwise: str) -> str:
        """Suggest a fix for an unknown node name. Each search reads every id, so only the first few are made."""
        self._suggestions += 1
        return did_you_mean(name, self._ids, otherwise) if self._suggestions <= _MOST_SUGGESTIONS else otherwise

    def bind(self, node: Node, kind: NodeType) -> list[Problem]:
        """Fill in the node's `reads`, `bindings` and `secrets`."""
        settings = [value for name, value in node.settings.items() if name not in kind.literal]
        found = dict.fromkeys(references([settings, node.late_settings, node.input_variables]))
        problems = [problem for reference in found if (problem := self._bind(node, reference))]
        problems += filter(None, (self._bind_variable(node, name) for name in node.writes))
        secrets = (self._secret_variables.get(reference.text, reference.secret) for reference in found)
        node.secrets = tuple(dict.fromkeys(name for name in secrets if name is not None))
        if node.secrets and kind.kind != "effect":
            cause = f"it uses the secret '{node.secrets[0]}', but a {kind.name} node only moves data"
            problems.append(Problem("SECRET_IN_DATA", cause, "name the secret in the node that sends it", node.id))
        return list(dict.fromkeys(problems))

    def _bind(self, node: Node, reference: Reference) -> Problem | None:
        root, *rest = reference.path
        if root == "steps" and rest:
            return self._bind_step(node, rest[0], optional=reference.default is not None)
        if root == "vars" and rest and self._chat_variables:
            return self._bind_variable(node, rest[0])
        if root in self._chat_variables:
            self._bind_variable(node, root)
        if root not in ("trigger", "env") and (node_id := self.find(root)):
            node.reads[root] = node_id
            if rest and root != "input" and root not in node.input_variables and root not in node.bindings:
                self._explicit[node.id, root] = None
        return None

    def _bind_step(self, node: Node, name: str, *, optional: bool) -> Problem | None:
        if node_id := self.find(name):
            node.reads[name] = node_id
            self._explicit[node.id, name] = None
            return None
        # The format lets such a flow run, with the value left empty. A preflight is stricter.
        cause = f"its template reads 'steps.{name}', and there is no such node, so a run leaves it empty"
        fix = self.suggest(name, "name a node by its id or label")
        return Problem("INVALID_NODE_REF", cause, fix, node.id, warning=True, fails_preflight=not optional)

    def _bind_variable(self, node: Node, name: str) -> Problem | None:
        if name in self._chat_variables:
            node.bindings[name] = name
            return None
        fix = did_you_mean(name, self._chat_variables, "declare it in the flow's `chatVariables`")
        return Problem("UNKNOWN_VARIABLE", f"there is no chat variable '{name}'", fix, node.id)

    def check_upstream(self, graph: Graph) -> Iterator[Problem]:
        compiled_nodes = Topology(graph).by_id if self._explicit else {}
        for reader, name in self._explicit:
            source = self.find(name) or name
            if not compiled_nodes[reader].ancestors & compiled_nodes[source].bit:
                cause = f"its template reads '{name}', which does not run before it"
                yield Problem("NON_UPSTREAM_REF", cause, f"connect '{source}' ahead of it", reader, warning=True)
