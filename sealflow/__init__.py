"""Durable agent flows with signed, replayable traces.

The names are imported on first use, so that verifying a trace does not load the engine.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sealflow.activities.errors import NodeError
    from sealflow.activities.functions.callbacks import callback
    from sealflow.activities.functions.children import run_flow
    from sealflow.activities.functions.definitions import flow
    from sealflow.activities.functions.facts import now, patched, random, set_labels, uuid4
    from sealflow.activities.functions.failures import Expired, OutcomeUnknown, Rejected, StepFailed
    from sealflow.activities.functions.models import ask_model
    from sealflow.activities.functions.secrets import secret
    from sealflow.activities.functions.tool_steps import step
    from sealflow.activities.functions.waits import Approval, approval, ask, sleep, wait_for_event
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
    "Approval": "activities.functions.waits",
    "Client": "service.client.client",
    "Conflict": "flows.errors",
    "Expired": "activities.functions.failures",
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
    "OutcomeUnknown": "activities.functions.failures",
    "Provider": "activities.registry.providers",
    "RegistrationError": "flows.errors",
    "Rejected": "activities.functions.failures",
    "Routed": "activities.node_api.results",
    "Run": "service.app",
    "Sealflow": "service.app",
    "SealflowError": "flows.errors",
    "Settings": "flows.catalog",
    "StepFailed": "activities.functions.failures",
    "TooLarge": "flows.errors",
    "Unavailable": "flows.errors",
    "approval": "activities.functions.waits",
    "ask": "activities.functions.waits",
    "ask_model": "activities.functions.models",
    "callback": "activities.functions.callbacks",
    "context": "activities.user_code.current",
    "flow": "activities.functions.definitions",
    "load_flow": "service.loading.reading",
    "node": "activities.node_api.registry",
    "now": "activities.functions.facts",
    "patched": "activities.functions.facts",
    "random": "activities.functions.facts",
    "run_flow": "activities.functions.children",
    "secret": "activities.functions.secrets",
    "set_labels": "activities.functions.facts",
    "sleep": "activities.functions.waits",
    "step": "activities.functions.tool_steps",
    "tool": "activities.node_api.python_tools",
    "uuid4": "activities.functions.facts",
    "wait_for_event": "activities.functions.waits",
}
__all__ = [
    "Approval",
    "Client",
    "Conflict",
    "Expired",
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
    "OutcomeUnknown",
    "Provider",
    "RegistrationError",
    "Rejected",
    "Routed",
    "Run",
    "Sealflow",
    "SealflowError",
    "Settings",
    "StepFailed",
    "TooLarge",
    "Unavailable",
    "approval",
    "ask",
    "ask_model",
    "callback",
    "context",
    "flow",
    "load_flow",
    "node",
    "now",
    "patched",
    "random",
    "run_flow",
    "secret",
    "set_labels",
    "sleep",
    "step",
    "tool",
    "uuid4",
    "wait_for_event",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sealflow' has no attribute '{name}'")
    value = globals()[name] = getattr(import_module(f"sealflow.{_HOMES[name]}"), name)
    return value
