"""Finds what a request names, among what its caller may see."""

from sealflow.service.api.routing import Call
from sealflow.store.keys.secrets import Secret, Secrets
from sealflow.store.runs.records import RunRecord
from sealflow.store.saved_flows.versions import SavedFlow, SavedFlows


def saved_flows_of(call: Call) -> SavedFlows:
    return SavedFlows(call.services.database, call.visibility)


async def find_saved_flow(call: Call) -> SavedFlow:
    return await saved_flows_of(call).get(call.tenant, call.path("id"))


async def find_run(call: Call) -> RunRecord:
    return call.will_show(await call.runs.get(call.tenant, call.path("executionId")))


async def visible_secrets(call: Call) -> list[Secret]:
    """Return the tenant's secrets, except those of flows that are hidden from the caller."""
    secrets = await Secrets(call.services.database).all(call.tenant)
    hidden = await call.visibility.hidden_among(secret.workflow_id for secret in secrets)
    return [secret for secret in secrets if secret.workflow_id not in hidden]
