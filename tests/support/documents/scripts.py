"""Code nodes, which are the shortest way to give a test's flow some behaviour."""

from tests.support.flows import node


def js(node_id, code="return input", **data):
    return node(node_id, "code", code=code, **data)


def boom(node_id, **data):
    return js(node_id, 'throw new Error("jammed")', **data)


def ran(run):
    """The nodes after the trigger that completed, in order."""
    return [event["nodeId"] for event in run.of("node_complete")[1:]]
