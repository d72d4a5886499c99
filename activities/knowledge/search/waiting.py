"""Who waits when an outside index turns a request away."""

from typing import NamedTuple

from sealflow.activities.node_api.context import NodeContext


class Caller(NamedTuple):
    context: NodeContext
    resumes: bool = True
    """Whether the node would give the same result if it began again, as it does after a durable wait."""
