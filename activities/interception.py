"""The places at which `sealflow.testing` watches a run's calls, and answers in their stead."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

Kind = Literal["node", "tool", "http", "model"]
Interceptor = Callable[[Kind, Any, Any, Callable[[], Awaitable[Any]]], Awaitable[Any]]
"""Takes the kind of call, what is called, its arguments, and a function that makes the real call."""
