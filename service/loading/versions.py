"""Compiles the versions of saved flows."""

from collections import OrderedDict

from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow
from sealflow.service.loading.reading import prepare
from sealflow.store.saved_flows.versions import SavedFlow

_CACHED = 256


_compiled: OrderedDict[tuple[str, str], Flow] = OrderedDict()


def compiled(workflow: SavedFlow, limits: Limits) -> Flow:
    """Each version is read and compiled once."""
    key = workflow.version_id, workflow.name
    if key not in _compiled:
        _compiled[key] = prepare(workflow.definition, workflow.name, limits).flow
        if len(_compiled) > _CACHED:
            _compiled.popitem(last=False)
    _compiled.move_to_end(key)
    return _compiled[key]
