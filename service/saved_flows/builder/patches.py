"""The change that a model proposes. What it does not name stays as it is, settings that we do not know included."""

from itertools import chain, count
from typing import Any

from pydantic import ConfigDict, Field

from sealflow.activities.models.structured import InvalidReply
from sealflow.flows.catalog import Settings

Definition = dict[str, Any]


class _Strict(Settings):
    model_config = ConfigDict(extra="forbid")


class NodeChange(Settings):
    id: str = Field(min_length=1)
    type: str | None = Field(None, description="Required for a new node.")
    data: dict[str, Any] = Field({}, description="Only the settings that change. Null removes one.")


class Link(Settings):
    source: str
    target: str
    source_handle: str | None = Field(None, description="A port of the source, or `error`.")

    def free_id(self, edges: list[dict[str, Any]]) -> str:
        taken, stem = {edge.get("id") for edge in edges}, f"{self.source}-{self.target}"
        return next(name for name in chain([stem], (f"{stem}_{number}" for number in count(2))) if name not in taken)

    def is_drawn_as(self, edge: dict[str, Any]) -> bool:
        same_port = self.source_handle in (None, edge.get("sourceHandle"), edge.get("label"))
        return same_port and (edge.get("source"), edge.get("target")) == (self.source, self.target)


class Patch(_Strict):
    summary: str = Field("", description="One sentence for the user.")
    name: str | None = Field(None, description="Only for a flow that has none.")
    nodes: list[NodeChange] = Field([], description="Nodes to add or to change.")
    remove_nodes: list[str] = Field([], description="By id. Their edges go too.")
    edges: list[Link] = Field([], description="Edges to add.")
    remove_edges: list[Link] = []
    variables: dict[str, Any] = Field({}, description="Read-only values to set, as `{{env.NAME}}`.")
    chat_variables: list[dict[str, Any]] | None = Field(None, description="All of them, each `{name, type}`.")

    def applied_to(self, flow: Definition) -> Definition:
        """Return the flow with this patch applied. Raises InvalidReply."""
        nodes = {node.get("id"): node for node in flow.get("nodes", [])}
        for node_id in self.remove_nodes:
            if nodes.pop(node_id, None) is None:
                raise InvalidReply(f"there is no node '{node_id}' to remove")
        for change in self.nodes:
            nodes[change.id] = _changed(nodes.get(change.id, {"id": change.id}), change)
        edges = [
            edge
            for edge in flow.get("edges", [])
            if not any(edge.get(end) in self.remove_nodes for end in ("source", "target"))
            and not any(link.is_drawn_as(edge) for link in self.remove_edges)
        ]
        for link in self.edges:
            if not any(map(link.is_drawn_as, edges)):
                edges.append({"id": link.free_id(edges), **link.model_dump(exclude_none=True)})
        parts = {
            "name": flow.get("name") or self.name,
            "variables": (flow.get("variables") or {}) | self.variables or None,
            "chatVariables": self.chat_variables,
        }
        given = {name: part for name, part in parts.items() if part is not None}
        return flow | given | {"nodes": list(nodes.values()), "edges": edges}


def _changed(node: dict[str, Any], change: NodeChange) -> dict[str, Any]:
    if not (kind := change.type or node.get("type")):
        raise InvalidReply(f"the new node '{change.id}' has no type")
    data = (node.get("data") or {}) | change.data
    kept = {name: value for name, value in data.items() if value is not None or name not in change.data}
    return node | {"type": kind, "data": kept}
