"""Flows as an earlier release compiled them."""

import re

from sealflow import Flow, load_flow


def at_version_1(document):
    flow = Flow.from_attachment(re.sub(rb',"version":[23]', b"", load_flow(document).attachment))
    assert {node.version for node in flow.graph.all_nodes()} == {1}
    return flow
