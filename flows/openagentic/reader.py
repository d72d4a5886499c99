"""Reads a native document into the flow model, and reports every problem at once."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from sealflow.flows.catalog import Catalog, NodeType, Settings, Wire
from sealflow.flows.errors import Problem, TooLarge, did_you_mean
from sealflow.flows.limits import Limits
from sealflow.flows.model import ENTRY, NEVER, Edge, Flow, Graph, Input, Node, Variable
from sealflow.flows.openagentic.bodies import Drawing, nest, reachable
from sealflow.flows.openagentic.compensations import attach_undo, check_undo, drawn_undo
from sealflow.flows.openagentic.cycles import check_cycles
from sealflow.flows.openagentic.document import Compensation, Document, DrawnEdge, DrawnNode, FlowSettings
from sealflow.flows.openagentic.fallbacks import attach_fallbacks, fallback_edges
from sealflow.flows.openagentic.merges import check_merges
from sealflow.flows.openagentic.references import Names
from sealflow.flows.openagentic.settings import misspelt, read_data
from sealflow.flows.spelling import misspellings
from sealflow.flows.templates.variables import without_secret_values
from sealflow.flows.validation import describe_invalid


def _unwrap(document: dict[str, Any]) -> dict[str, Any]:
    for wrapper in ("workflow", "definition"):
        if "nodes" not in document and isinstance(document.get(wrapper), dict):
            document = document | document[wrapper]
    return document


def is_openagentic(document: dict[str, Any]) -> bool:
    return "nodes" in _unwrap(document)


def read_openagentic(
    document: dict[str, Any], name: str, catalog: Catalog, limits: Limits, problems: list[Problem]
) -> Flow | None:
    """The flow; or, if errors were added to `problems`, a draft of it that must not run."""
    document = _unwrap(document)
    if isinstance(document["nodes"], list):
        limits.check("flow_nodes", len(document["nodes"]), "the number of nodes in the flow")
    try:
        parsed = Document.model_validate(document)
    except ValidationError as error:
        problems.extend(describe_invalid(None, error))
        wrong = {detail["loc"][0] for detail in error.errors()}
        if wrong & {"nodes", "edges"}:
            return None
        # The graph can still be checked, without the fields that are wrong.
        further: list[Problem] = []
        rest = {field: value for field, value in document.items() if field not in wrong}
        draft = read_openagentic(rest, name, catalog, limits, further)
        problems.extend(problem for problem in further if problem.code != "UNKNOWN_VARIABLE")
        return draft
    problems.extend(misspelt(path, meant) for path, meant in misspellings(parsed, document))
    return _Reader(parsed, catalog, limits, problems).read(name)


class _Reader:
    def __init__(self, document: Document, catalog: Catalog, limits: Limits, problems: list[Problem]) -> None:
        self.document = document
        self.catalog = {name: kind for name, kind in catalog.items() if kind.drawable}
        self.limits = limits
        self.problems = problems
        self.flow_settings = document.settings or FlowSettings()
        self.variables = {one.name: Variable(one.to_schema(), one.initial) for one in document.chat_variables or ()}
        self.names = Names([drawn for drawn in document.nodes if drawn.id], self.variables, document.variables or {})
        self.nodes: dict[str, Node] = {}
        self.kinds: dict[str, NodeType] = {}
        """The type of each node whose type is known, by node id."""
        self.settings: dict[str, Settings] = {}
        """The settings of each node whose settings are valid, by node id."""
        self.compensations: dict[str, Compensation] = {}
        self.undo_edges: list[Edge] = []
        """From each effect to its undo. They carry no value, and serve only to check the order."""

    def read(self, name: str) -> Flow:
        self._check_ids()
        for drawn in self.document.nodes:
            if drawn.id:
                self._read_node(drawn)
        self._read_undos()
        starts = [node_id for node_id, kind in self.kinds.items() if kind.starts]
        edges = [Edge(ENTRY, start) for start in starts] + self._read_edges()
        if starts:
            self._check_reach(edges)
        elif self.document.nodes:
            self.problems.append(Problem("NO_TRIGGER", "nothing starts the flow", "add a trigger node, and connect it"))
        else:
            self.problems.append(Problem("EMPTY_WORKFLOW", "the flow has no nodes", "add a trigger node"))
        order = Graph(tuple(self.nodes.values()), (*edges, *fallback_edges(self.nodes), *self.undo_edges))
        self.problems.extend(self.names.check_upstream(order))
        self.problems.extend(check_cycles(edges, self.kinds))
        self.problems.extend(check_merges(Graph(order.nodes, tuple(edges)), self.kinds))
        return Flow(
            name=self.document.name or name,
            graph=self._graph(edges),
            inputs=tuple(declared for start in starts for declared in self._inputs(start)),
            variables=self.document.variables or {},
            chat_variables=self.variables,
            fuse=self.flow_settings.fuse,
        )

    def _graph(self, edges: list[Edge]) -> Graph:
        bodies = {
            node_id: kind.body for node_id, kind in self.kinds.items() if kind.body and not self.nodes[node_id].bypass
        }
        ends = [node_id for node_id, kind in self.kinds.items() if kind.ends]
        sources = {edge.source for edge in edges}
        graph = nest(Drawing(self.nodes, edges, bodies, ends or [node for node in self.nodes if node not in sources]))
        for node_id in bodies:
            self._check_output_node(self.nodes[node_id])
        self.problems.extend(attach_fallbacks(self.nodes, bodies))
        if ends:
            graph.result = "end"
            if not graph.outputs and all(problem.warning for problem in self.problems):
                self.problems.append(Problem("UNREACHABLE_END", "nothing leads to an end", "connect it", ends[0]))
        return graph

    def _check_output_node(self, owner: Node) -> None:
        if not (owner.bodies and (name := owner.settings.get("outputNode"))):
            return
        if name not in (members := [node.id for node in owner.bodies[0].all_nodes()]):
            cause = f"its `outputNode` '{name}' is not a node of its body"
            fix = did_you_mean(str(name), members, "name one of them by its id")
            self.problems.append(Problem("INVALID_OUTPUTNODE", cause, fix, owner.id, field="outputNode"))

    def _check_ids(self) -> None:
        report = self.problems.append
        ids = Counter(drawn.id for drawn in self.document.nodes)
        for node_id, count in ids.items():
            if not node_id:
                report(Problem("MISSING_NODE_ID", f"{count} of the nodes lack an id", "give every node an id"))
            elif count > 1:
                report(Problem("DUPLICATE_NODE_ID", f"{count} nodes have this id", "give each its own", node_id))
        for edge_id, count in Counter(edge.id for edge in self.document.edges if edge.id).items():
            if count > 1:
                report(Problem("DUPLICATE_EDGE_ID", f"{count} edges have this id", "give each its own", edge=edge_id))
        for name in without_secret_values({"variables": self.document.variables})[1]:
            cause = f"the secret variable '{name}' has its value in the flow, which every trace would hold"
            report(Problem("SECRET_IN_FLOW", cause, f"leave the value out, and run `sealflow secrets set {name}`"))
        for variable, count in Counter(one.name for one in self.document.chat_variables or ()).items():
            if count > 1:
                report(Problem("DUPLICATE_VARIABLE", f"{count} chat variables are named '{variable}'", "keep one"))
        for edge in self.document.edges:
            for end, node_id in (("source", edge.source), ("target", edge.target)):
                if not node_id or node_id not in ids:
                    fix = self.names.suggest(node_id, "add that node, or remove the edge")
                    cause = f"its {end} '{node_id}' is not a node"
                    where = edge.id or f"{edge.source} -> {edge.target}"
                    report(Problem(f"DANGLING_EDGE_{end.upper()}", cause, fix, edge=where))

    def _read_node(self, drawn: DrawnNode) -> None:
        node = self.nodes[drawn.id] = Node(drawn.id, drawn.type)
        self.settings.pop(node.id, None)  # Another node with the same id may have set these.
        kind = self.catalog.get(drawn.type)
        if kind is None:
            fix = did_you_mean(drawn.type, self.catalog, "use a type that `sealflow nodes` lists")
            self.problems.append(Problem("UNKNOWN_NODE_TYPE", f"there is no node type '{drawn.type}'", fix, drawn.id))
            return
        self.kinds[node.id] = kind
        settings, common, node.late_settings = read_data(drawn, kind, self.problems)
        node.type, node.primary, node.forwards, node.settles = kind.name, kind.primary, kind.forwards, kind.settles
        node.label, node.input_variables = common.label, common.input_variables
        node.refusal, node.requires_all = kind.refusal, bool(getattr(settings, "require_all", False) and kind.settles)
        node.bypass = common.to_bypass()
        if node.bypass:
            # A bypassed node needs none of the tools, secrets or variables that its settings name.
            node.forwards = False
            if settings is not None:
                self.settings[node.id] = settings
                node.settings = settings.model_dump(mode="json", exclude_none=True)
            return
        node.policy = common.to_policy(self.flow_settings)
        if common.compensate:
            self.compensations[node.id] = common.compensate
        if settings is None:
            node.settings = drawn.data or {}  # Its templates are still worth checking.
        else:
            self.settings[node.id] = settings
            node.settings = settings.model_dump(mode="json", exclude_none=True)
            node.tools = tuple(kind.tools(settings)) if kind.tools else ()
            if kind.assigns:
                node.writes, node.takes_turns = {name: name for name in kind.assigns(settings)}, True
            self._check_limits(node.id, kind, settings)
            node.sensitive = common.sensitive
            if node.sensitive and not kind.handles_secrets(node.settings, node.late_settings):
                cause = f"`sensitive` hides nothing here, as what a {kind.name} node outputs is already recorded"
                fix = "set it on the node that fetches the value"
                self.problems.append(Problem("INVALID_SENSITIVE", cause, fix, node.id, field="sensitive"))
        self.problems.extend(self.names.bind(node, kind))

    def _read_undos(self) -> None:
        wired = {end for edge in self.document.edges for end in (edge.source, edge.target)}
        for node_id, compensation in self.compensations.items():
            effect, name = self.nodes[node_id], compensation.node
            if name is None:
                if (drawn := drawn_undo(effect, compensation)).id in self.nodes:
                    cause = f"the undo of '{node_id}' has this id too"
                    self.problems.append(Problem("DUPLICATE_NODE_ID", cause, "give the node another", drawn.id))
                self._read_node(drawn)
                name = drawn.id
            if name not in self.nodes:
                fix = self.names.suggest(name, "name a node by its id")
                self.problems.append(Problem("INVALID_COMPENSATE", f"its undo '{name}' is not a node", fix, node_id))
                continue
            self.problems.extend(check_undo(effect, self.nodes[name], self.kinds, wired))
            attach_undo(effect, self.nodes[name], compensation)
            self.undo_edges.append(Edge(node_id, name))

    def _check_limits(self, node_id: str, kind: NodeType, settings: Settings) -> None:
        try:
            if kind.check_limits:
                kind.check_limits(settings, self.limits)
        except TooLarge as error:
            self.problems.append(Problem("OVER_LIMIT", str(error), "lower the setting, or raise the limit", node_id))

    def _read_edges(self) -> list[Edge]:
        edges = []
        outgoing: dict[str, list[tuple[DrawnEdge, Edge]]] = {}
        for drawn in self.document.edges:
            if (source := self.nodes.get(drawn.source)) and drawn.target in self.nodes:
                edges.append(Edge(source.id, drawn.target, on_error=drawn.is_error, label=source.label))
                if not drawn.is_error and source.id in self.settings:
                    outgoing.setdefault(source.id, []).append((drawn, edges[-1]))
        for node_id, pairs in outgoing.items():
            try:
                branches = self._branches(node_id, [Wire(drawn.source_handle, drawn.label) for drawn, _ in pairs])
            except ValueError as error:
                self.problems.append(Problem("INVALID_EDGES", str(error), "correct or remove that edge", node_id))
                continue
            for (drawn, edge), branch in zip(pairs, branches, strict=True):
                edge.branch = branch
                if self.kinds[node_id].routes_by_name:
                    edge.name = Wire(drawn.source_handle, drawn.label).name or None
        return edges

    def _branches(self, node_id: str, wires: list[Wire]) -> Sequence[str | None]:
        kind = self.kinds[node_id]
        if kind.ends:
            raise ValueError("an edge leaves it, but it is an end")
        if self.nodes[node_id].bypass:
            return [NEVER if kind.branches and position else None for position in range(len(wires))]
        if kind.branches:
            return kind.branches(self.settings[node_id], wires)
        after = kind.body and kind.body.after
        return [after if after in wire else None for wire in wires]

    def _check_reach(self, edges: list[Edge]) -> None:
        reached = reachable(edges)
        reached |= {edge.target: None for edge in fallback_edges(self.nodes) if edge.source in reached}
        reached |= {edge.target: None for edge in self.undo_edges if edge.source in reached}
        for node in self.nodes.values():
            if node.id not in reached and node.type != "text":
                cause, fix = "no trigger leads to it, so it never runs", "connect it, or remove it"
                self.problems.append(Problem("UNREACHABLE_NODE", cause, fix, node.id, warning=True))

    def _inputs(self, start: str) -> Sequence[Input]:
        declare = self.kinds[start].starts
        return declare(self.settings[start], start) if declare and start in self.settings else ()
