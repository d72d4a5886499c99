"""Picks the request that someone means when they name only a run."""

from collections.abc import Sequence
from typing import Literal

from sealflow.flows.errors import Conflict, Invalid, Problem
from sealflow.service.replies.requests import AnyRequest


def choose_request(waiting: Sequence[AnyRequest], kind: Literal["approval", "input"] | None, wanted: str | None) -> str:
    """Return the id of one of a run's open requests. If there are several, `wanted` gives its id or its node."""
    found = [one for one in waiting if kind in (None, one["kind"]) and wanted in (None, one["id"], one["nodeId"])]
    if not found:
        where = f" at '{wanted}'" if wanted else ""
        awaited = {"approval": "an approval", "input": "input", None: "a person"}[kind]
        raise Conflict(f"the run is not waiting for {awaited}{where}")
    if len(found) > 1:
        choices = ", ".join(f"{one['id']} ({one['nodeId']})" for one in found[:10])
        raise Invalid(Problem("AMBIGUOUS_REQUEST", f"{len(found)} requests are open", f"name one of: {choices}"))
    return found[0]["id"]
