"""Where a node may connect with a protocol other than HTTP."""

from sealflow.activities.net.outbound import Guard
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_support.surroundings import config_of
from sealflow.activities.user_code.current import check_host
from sealflow.settings.config import Config


async def allowed_addresses(context: NodeContext, host: str, port: int) -> list[str]:
    """The host's addresses. Refuses one that the guard forbids, or that a secret of the node may not be sent to."""
    return await addresses_for(config_of(context), host, port)


async def addresses_for(config: Config, host: str, port: int) -> list[str]:
    """The same, for code that also runs outside any node."""
    check_host(host, port)
    return await Guard.of(config).resolve(host, port)
