"""Reads Agent Spec's `retry_policy`."""

from typing import Any

from pydantic import ValidationError

from sealflow.flows.agentspec.components import Component, Unreadable
from sealflow.flows.request_retries import RetryPolicy
from sealflow.flows.validation import describe_invalid


def read_retry(component: Component) -> dict[str, Any] | None:
    """A component's `retry_policy` as the JSON of a RetryPolicy, if it has one."""
    written = component.get("retry_policy", dict)
    try:
        return None if written is None else RetryPolicy.model_validate(written).model_dump(mode="json")
    except ValidationError as error:
        for problem in describe_invalid(None, error):
            component.report("INVALID_RETRY_POLICY", f"has a wrong `retry_policy`: {problem.cause}", problem.fix)
        raise Unreadable from None
