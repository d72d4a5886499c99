"""Flows as an earlier release compiled them."""

from sealflow import Flow, load_flow


def at_version_1(document):
    flow = Flow.from_attachment(load_flow(document).attachment.replace(b',"version":2', b""))
    assert {node.version for node in flow.graph.all_nodes()} == {1}
    return flow
