"""Secrets that are JSON objects."""

import re
from collections.abc import Iterable

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.checks.casts import to_text
from sealflow.flows.values import decode


async def secret_members(context: NodeContext, names: Iterable[str]) -> dict[str, str]:
    """The members of secrets that are JSON objects, such as sensitive headers. Each is masked from now on."""
    members = {}
    for name in names:
        try:
            found = decode(await context.secret(name))
        except ValueError:
            found = None
        if not isinstance(found, dict):
            raise NodeError(f'the secret \'{name}\' must be a JSON object, such as {{"Name": "value"}}', permanent=True)
        for key, value in found.items():
            members[key] = to_text(value)
            context.mask(name, re.sub(r"(?i)^(?:bearer|basic|token) +", "", members[key]))
    return members
