"""Durable agent flows with signed, replayable traces.

The names are imported on first use, so that verifying a trace does not load the engine.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sealflow.activities.errors import NodeError
    from sealflow.activities.node_api.context import NodeContext
    from sealflow.activities.node_api.results import Routed
    from sealflow.activities.user_code.current import context
    from sealflow.activities.node_api.python_tools import tool
    from sealflow.activities.node_api.registry import node
    from sealflow.activities.registry.providers import ModelEndpoint, Provider
    from sealflow.flows.catalog import Settings
    from sealflow.flows.errors import Conflict, Forbidden, Invalid, InvalidFlow, InvalidInput, NotFound, RegistrationError, SealflowError, TooLarge, Unavailable
    from sealflow.flows.model import Flow
    from sealflow.service.app import Run, Sealflow
    from sealflow.service.client.client import Client
    from sealflow.service.loading.reading import load_flow
    from sealflow.settings.config import InvalidSettings

_HOMES = {
    "Client": "service.client.client",
    "Conflict": "flows.errors",
    "Flow": "flows.model",
    "Forbidden": "flows.errors",
    "Invalid": "flows.errors",
    "InvalidFlow": "flows.errors",
    "InvalidInput": "flows.errors",
    "InvalidSettings": "settings.config",
    "ModelEndpoint": "activities.registry.providers",
    "NodeContext": "activities.node_api.context",
    "NodeError": "activities.errors",
    "NotFound": "flows.errors",
    "Provider": "activities.registry.providers",
    "RegistrationError": "flows.errors",
    "Routed": "activities.node_api.results",
    "Run": "service.app",
    "Sealflow": "service.app",
    "SealflowError": "flows.errors",
    "Settings": "flows.catalog",
    "TooLarge": "flows.errors",
    "Unavailable": "flows.errors",
    "context": "activities.user_code.current",
    "load_flow": "service.loading.reading",
    "node": "activities.node_api.registry",
    "tool": "activities.node_api.python_tools",
}
__all__ = [
    "Client",
    "Conflict",
    "Flow",
    "Forbidden",
    "Invalid",
    "InvalidFlow",
    "InvalidInput",
    "InvalidSettings",
    "ModelEndpoint",
    "NodeContext",
    "NodeError",
    "NotFound",
    "Provider",
    "RegistrationError",
    "Routed",
    "Run",
    "Sealflow",
    "SealflowError",
    "Settings",
    "TooLarge",
    "Unavailable",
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
