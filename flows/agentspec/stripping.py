"""Takes the secrets out of a document that is to be kept, and leaves references in their place."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from sealflow.flows.agentspec.components import Findings, Secret
from sealflow.flows.agentspec.resolving import ENTRIES, PLACEHOLDERS, REFERENCE, SUPPLIED, Resolver
from sealflow.flows.agentspec.standard import SEPARATED
from sealflow.flows.limits import Limits

_SHORTEST = 4


def without_secrets(document: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """A document that reads the same once the secrets are set, and their values by name.

    A value of under four characters is a dummy, and stays. So does everything in a document that cannot be read.
    """
    findings = Findings([])
    resolver = Resolver(findings, Limits())
    try:
        stripped = deepcopy(document)
        resolver.resolve(stripped)
    except RecursionError:
        return document, {}
    secrets = {name: value for name, value in findings.secrets.items() if len(value) >= _SHORTEST}
    if findings.problems or not secrets:
        return document, {}
    for written, component in resolver.by_id.values():
        for field, value in component.fields.items():
            if isinstance(value, Secret) and value.name in secrets:
                written[field] = {REFERENCE: value.name}
                if value.placeholders:
                    written[field][PLACEHOLDERS] = list(value.placeholders)
                if field in SEPARATED:
                    written[SEPARATED[field]] = component.fields[SEPARATED[field]]
    for repeat, first in resolver.repeats:
        repeat.update(first)
    _drop_unused_entries(stripped, secrets)
    return stripped, secrets


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for member in value if isinstance(value, list) else ():
        yield from _objects(member)


def _drop_unused_entries(document: dict[str, Any], secrets: dict[str, str]) -> None:
    """Remove the plain entries that nothing refers to any more: they held the secrets."""
    while True:
        objects = list(_objects(document))
        used = {str(one[REFERENCE]) for one in objects if REFERENCE in one} - secrets.keys()
        unused = [
            (entries, key)
            for entries in (one.get(name) for one in objects for name in (ENTRIES, SUPPLIED))
            if isinstance(entries, dict)
            for key, entry in entries.items()
            if key not in used and not (isinstance(entry, dict) and "component_type" in entry)
        ]
        if not unused:
            return
        for entries, key in unused:
            entries.pop(key, None)
