"""Starts a version of a saved flow."""

import hashlib
import uuid
from collections.abc import Sequence
from typing import Any

from sealflow.activities.services import Services
from sealflow.flows.values import encode
from sealflow.service.access.callers import Caller
from sealflow.service.loading.versions import compiled
from sealflow.service.runs.runtime import Origin, Runtime
from sealflow.store.access.users import Users
from sealflow.store.db.database import Write
from sealflow.store.runs.records import RunRecord
from sealflow.store.saved_flows.versions import SavedFlow


def derived_run_id(*parts: str) -> str:
    """Derive a run id from its cause, so that a repeat joins the first run."""
    return str(uuid.UUID(bytes=hashlib.sha256(encode(parts)).digest()[:16]))


def origin_of(
    saved_flow: SavedFlow, trigger_type: str, run_id: str | None = None, writes: Sequence[Write] = (), **facts: Any
) -> Origin:
    saved = {
        "id": saved_flow.id,
        "name": saved_flow.name,
        "version": saved_flow.version,
        "versionId": saved_flow.version_id,
    }
    return Origin(run_id, saved_flow.id, saved_flow.version_id, trigger_type, {"workflow": saved, **facts}, writes)


async def owner_of(services: Services, saved_flow: SavedFlow) -> Caller:
    """Return a flow's creator, with their current roles. Only a flow saved with the service key has no creator."""
    if saved_flow.created_by is None:
        return Caller(saved_flow.tenant, None, saved_flow.owner_email)
    user = await Users(services.database).find(saved_flow.tenant, saved_flow.created_by)
    # A user who is not stored here, as with an identity provider, was an editor when they saved the flow.
    roles = tuple(user.roles) if user else ("editor",)
    return Caller(saved_flow.tenant, saved_flow.created_by, saved_flow.owner_email, roles)


async def start_unattended(runtime: Runtime, saved_flow: SavedFlow, run_input: Any, origin: Origin) -> RunRecord:
    """Start a run that a trigger asks for. It runs as the flow's owner."""
    owner = await owner_of(runtime.services, saved_flow)
    return await runtime.start(owner, compiled(saved_flow, runtime.services), run_input, origin)
