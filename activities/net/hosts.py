"""Where a node may connect with a protocol other than HTTP."""

from sealflow.activities.net.outbound import Guard
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_support.surroundings import config_of
from sealflow.activities.user_code.current import check_host


async def allowed_addresses(context: NodeContext, host: str, port: int) -> list[str]:
    """The host's addresses. Refuses one that the guard forbids, or that a secret of the node may not be sent to."""
    check_host(host, port)
    return await Guard.of(config_of(context)).resolve(host, port)
