"""Finds the expressions of a flow that cannot be parsed, before any of it runs."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from pydantic import ValidationError

from sealflow.activities.sandbox.javascript import body_of, run_once
from sealflow.flows.catalog import Catalog, Settings
from sealflow.flows.errors import Problem
from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow

_PARSE = """
const parsers = { expression: (async () => {}).constructor, pattern: RegExp };
return sources.map(([kind, text]) => {
  try { parsers[kind](text) } catch (error) { return String(error) }
});
"""
_FIXES = {
    "expression": 'write JavaScript, such as `input.total > 1000 && input.tier === "gold"`',
    "pattern": "write a regular expression in JavaScript's syntax",
}


class Source(NamedTuple):
    setting: str
    text: str
    kind: Literal["expression", "pattern"] = "expression"


class HasJavaScript(Settings):
    def sources(self) -> Iterator[Source]:
        """What the JavaScript engine must be able to parse."""
        raise NotImplementedError


def check_syntax(flow: Flow, catalog: Catalog, limits: Limits) -> list[Problem]:
    """Parse all of a flow's JavaScript in one call to the engine, or in none if it has no JavaScript."""
    found = list(_sources(flow, catalog))
    distinct = tuple(dict.fromkeys(source for _, source in found))
    errors = dict(zip(distinct, _errors(distinct, limits), strict=True)) if distinct else {}
    return [
        Problem(
            f"INVALID_{source.setting.upper()}",
            f"'{source.setting}' cannot be parsed: {errors[source]}",
            _FIXES[source.kind],
            node_id,
        )
        for node_id, source in found
        if errors[source]
    ]


def _sources(flow: Flow, catalog: Catalog) -> Iterator[tuple[str, Source]]:
    for node in flow.graph.all_nodes():
        kind = catalog.get(node.type)
        if kind and issubclass(kind.settings, HasJavaScript) and not node.bypass:
            try:
                settings = kind.settings.model_validate(node.settings)
            except ValidationError:
                continue  # The reader has reported that.
            yield from ((node.id, source) for source in settings.sources())


@lru_cache(maxsize=64)
def _errors(sources: tuple[Source, ...], limits: Limits) -> list[str | None]:
    texts = [(kind, body_of(text) if kind == "expression" else text) for _, text, kind in sources]
    errors: list[str | None] = run_once(_PARSE, {"sources": texts}, limits)
    return errors
