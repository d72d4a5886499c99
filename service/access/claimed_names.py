"""A tenant can refuse decisions from callers whose name nothing has checked."""

from sealflow.activities.services import Services
from sealflow.flows.errors import Forbidden
from sealflow.service.access.callers import Caller


async def refuse_claimed_name(services: Services, caller: Caller) -> None:
    if not caller.has_proven_name and (await services.tenants.reload(caller.tenant)).forbid_claimed_names:
        raise Forbidden(
            "this tenant has set `forbidClaimedNames`, and nothing proves your name: "
            "sign in to the dashboard, or use your own token (`--url` and `--token` at the command line)"
        )
