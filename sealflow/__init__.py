"""Durable agent flows with signed, replayable traces.

The names are imported on first use, so that verifying a trace does not load the engine.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sealflow.activities.node_api.context import NodeContext, Routed
    from sealflow.activities.node_api.current import context
    from sealflow.activities.errors import NodeError
    from sealflow.activities.node_api.registry import node
    from sealflow.activities.node_api.python_tools import tool
    from sealflow.flows.catalog import Settings
    from sealflow.flows.errors import InvalidFlow, InvalidInput, SealflowError
    from sealflow.flows.model import Flow
    from sealflow.service.app import Run, Sealflow
    from sealflow.service.client.client import Client
    from sealflow.service.loading.reading import load_flow

_HOMES = {
    "Client": "service.client.client",
    "Flow": "flows.model",
    "InvalidFlow": "flows.errors",
    "InvalidInput": "flows.errors",
    "NodeContext": "activities.node_api.context",
    "NodeError": "activities.errors",
    "Routed": "activities.node_api.context",
    "Run": "service.app",
    "Sealflow": "service.app",
    "SealflowError": "flows.errors",
    "Settings": "flows.catalog",
    "context": "activities.node_api.current",
    "load_flow": "service.loading.reading",
    "node": "activities.node_api.registry",
    "tool": "activities.node_api.python_tools",
}
__all__ = [
    "Client",
    "Flow",
    "InvalidFlow",
    "InvalidInput",
    "NodeContext",
    "NodeError",
    "Routed",
    "Run",
    "Sealflow",
    "SealflowError",
    "Settings",
    "context",
    "load_flow",
    "node",
    "tool",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sealflow' has no attribute '{name}'")
    value = globals()[name] = getattr(import_module(f"sealflow.{_HOMES[name]}"), name)
    return value
