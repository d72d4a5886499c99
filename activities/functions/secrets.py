"""How a tool gets a stored secret, as a function has no templates in which to name one."""

from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.user_code.current import CURRENT
from sealflow.flows.errors import SealflowError


async def secret(name: str) -> str:
    """Inside an async tool: the value of a stored secret. It is masked in all that the tool returns or raises."""
    attempt = CURRENT.get((None, ""))[0]
    if not isinstance(attempt, Attempt):
        raise SealflowError("sealflow.secret() works only inside a tool that a run is calling, and not an isolated one")
    return await attempt.secret(name)
