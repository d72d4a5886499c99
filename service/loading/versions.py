"""Compiles the versions of saved flows."""

from sealflow.activities.services import Services
from sealflow.flows.model import Flow
from sealflow.service.loading.reading import prepare
from sealflow.store.saved_flows.versions import SavedFlow

_CACHED = 256


def compiled(saved_flow: SavedFlow, services: Services) -> Flow:
    """Return a saved version's compiled flow, from a cache of recent versions."""
    key, cache = (saved_flow.version_id, saved_flow.name), services.compiled_versions
    if key not in cache:
        cache[key] = prepare(saved_flow.definition, saved_flow.name, services.limits, services.registry).flow
        if len(cache) > _CACHED:
            cache.popitem(last=False)
    cache.move_to_end(key)
    return cache[key]
