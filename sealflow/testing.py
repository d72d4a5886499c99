"""Tests of flows that need no server and no waiting."""

from sealflow.service.testing.app import InMemorySealflow
from sealflow.service.testing.stand_ins import Call, Response, ToolCall
from sealflow.service.testing.verifying import VerifiedRun

__all__ = ["Call", "InMemorySealflow", "Response", "ToolCall", "VerifiedRun"]
