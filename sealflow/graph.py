"""Flows that are written as Python classes."""

from sealflow.activities.classes.definitions import FlowDefinition, register_flow
from sealflow.activities.classes.mock import MockBridge
from sealflow.activities.classes.nodes import AgentNode, BaseNode, GraphContext, HumanInputNode, HumanInputRequired, NodeResult, TenantContext, ToolFailed, ToolNode

mock_bridge = MockBridge()
"""Shared by all the tests that import it. A test that needs a clean one makes its own MockBridge."""
mock_context = TenantContext()

__all__ = [
    "AgentNode",
    "BaseNode",
    "FlowDefinition",
    "GraphContext",
    "HumanInputNode",
    "HumanInputRequired",
    "MockBridge",
    "NodeResult",
    "TenantContext",
    "ToolFailed",
    "ToolNode",
    "mock_bridge",
    "mock_context",
    "register_flow",
]
