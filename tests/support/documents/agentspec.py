"""Short ways to write Agent Spec documents in tests."""

from itertools import pairwise


def component(kind, name, **fields):
    return {"component_type": kind, "id": name, "name": name, **fields}


def properties(**schemas):
    """A schema may be given as the name of its type."""
    return [{"title": title, **({"type": one} if isinstance(one, str) else one)} for title, one in schemas.items()]


def list_of(schema):
    return {"type": "array", "items": {"type": schema} if isinstance(schema, str) else schema}


def ref(key):
    return {"$component_ref": key}


def control(source, target, branch=None):
    name = f"{source}>{target}@{branch}"
    return component("ControlFlowEdge", name, from_node=ref(source), to_node=ref(target), from_branch=branch)


def data(source, target):
    """Each end is "node:property"."""
    (source_node, output), (target_node, input_) = source.split(":"), target.split(":")
    ends = {"source_node": ref(source_node), "destination_node": ref(target_node)}
    return component("DataFlowEdge", f"{source}>{target}", source_output=output, destination_input=input_, **ends)


def line(name, inputs, nodes, outputs, edges=(), **fields):
    """A flow from `<name>_start` through the nodes to `<name>_end`. Data flows by name, unless `fields` wire it."""
    nodes = [
        component("StartNode", f"{name}_start", inputs=properties(**inputs)),
        *nodes,
        component("EndNode", f"{name}_end", outputs=properties(**outputs)),
    ]
    ids = [node["id"] for node in nodes]
    return component(
        "Flow",
        name,
        start_node=ref(ids[0]),
        nodes=[ref(node_id) for node_id in ids],
        control_flow_connections=[*(control(*pair) for pair in pairwise(ids)), *edges],
        **{"$referenced_components": dict(zip(ids, nodes, strict=True))},
        **fields,
    )


def tool_node(node_id, name, inputs, outputs, kind="ServerTool", **fields):
    described = {"inputs": properties(**inputs), "outputs": properties(**outputs), **fields}
    return component("ToolNode", node_id, tool=component(kind, f"{node_id}_tool", **described) | {"name": name})
