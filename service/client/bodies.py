"""Request bodies, which the command line and both Python classes build from their arguments."""

from collections.abc import Iterable, Mapping
from typing import Any

from sealflow.flows.errors import SealflowError

Happened = Mapping[str, Any] | Iterable[str]
"""The effects that happened: their names, or what each gave, by name."""


def bulk_request(action: str, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the body that starts a job, from its filters, its `rate` and its `limit`."""
    filters = dict(keywords)
    own = {name: value for name in ("rate", "limit") if (value := filters.pop(name, None)) is not None}
    return {"action": action, "filter": filters, **own}


def outcomes_of(happened: Happened, not_happened: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return the `outcomes` of a retry."""
    outputs = happened if isinstance(happened, Mapping) else dict.fromkeys(_names(happened))
    refuted = _names(not_happened)
    if both := outputs.keys() & refuted:
        raise SealflowError(f"'{min(both)}' is said both to have happened and not to have: say one")
    outcomes = {name: {"happened": True, "output": output} for name, output in outputs.items()}
    return outcomes | {name: {"happened": False} for name in refuted}


def _names(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
