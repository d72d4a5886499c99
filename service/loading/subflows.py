"""The saved flows that a flow calls. A run pins them as it is accepted, so that a later save changes nothing in it."""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from sealflow.activities.engine.stalls import require_tools
from sealflow.activities.registry import Registry
from sealflow.activities.services import Services
from sealflow.flows.errors import InvalidFlow, NotFound
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.state import Event
from sealflow.service.loading.versions import compiled
from sealflow.store.access.visibility import Visibility, hold_flows
from sealflow.store.db.database import Write
from sealflow.store.runs.records import RunRecord
from sealflow.store.saved_flows.versions import SavedFlows


async def load_unpinned_subflow(services: Services, run: RunRecord, start: Event, name: str) -> Flow:
    """Load a subflow that an open run calls and has not pinned, if the run's starter may see it."""
    called = await _active(services, Visibility.of_starter(services.database, run.tenant, start), name)
    await services.database.write(partial(hold_flows, run.tenant, run.id, [called.saved_as or ""]))
    return called


async def _active(services: Services, visibility: Visibility, name: str) -> Flow:
    """Return the active version of a saved flow, after storing it under its digest."""
    saved_flow = await SavedFlows(services.database, visibility).published(visibility.tenant, name)
    flow = compiled(saved_flow, services)
    require_tools(flow, services.registry)
    # The digest covers the id, so a run's pin says whose secrets the called nodes get.
    called = replace(flow, saved_as=saved_flow.id, called_as=name)
    called.inline_secrets.update(flow.inline_secrets)
    return await services.flows.put(visibility.tenant, called)


def called_by(flow: Flow, registry: Registry) -> list[str]:
    """Return the subflow names that a flow gives literally. A templated name is known only when its node runs."""
    if "calls" not in flow.graph.prepared:
        kinds = ((node, registry.node_types.get(node.type)) for node in flow.graph.all_nodes() if not node.bypass)
        names = (node.settings[kind.calls] for node, kind in kinds if kind and kind.calls)
        flow.graph.prepared["calls"] = [name for name in dict.fromkeys(names) if "{{" not in name]
    calls: list[str] = flow.graph.prepared["calls"]
    return calls


async def pin_subflows(
    services: Services, visibility: Visibility, run: RunRecord, flow: Flow
) -> tuple[dict[str, str], Write]:
    """Return the digest of each visible flow that `flow` calls, directly or not, by the name that it is called by.

    The returned write records that the run holds data of these flows.
    """
    pins: dict[str, str] = {}
    held = []
    pending = list(called_by(flow, services.registry))
    while pending:
        # A subflow that cannot be loaded fails the node that calls it, if the run gets there.
        with suppress(NotFound, InvalidFlow):
            if (name := pending.pop()) not in pins:
                called = await _active(services, visibility, name)
                pins[name] = called.digest
                held.append(called.saved_as or "")
                pending += called_by(called, services.registry)
    return pins, partial(hold_flows, run.tenant, run.id, held)
