"""Templates in a JavaScript expression. Each becomes a variable, so that data is never run as code."""

import json
import math
import re
from functools import lru_cache
from typing import Any

from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.templates.rendering import Reference, parse
from sealflow.flows.values import as_text

_NUMBER = re.compile(r"-?[0-9]{1,4000}(\.[0-9]+)?")
_SLOT = re.compile(r"\$\$value\[(\d+)\]")
_LITERAL = re.compile(
    r"""(?P<comment> //[^\n]* | /\*.*?\*/ )
      | (?P<string> "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' )
      | (?P<template> `(?:\\.|[^`\\])*` )
      | (?P<before> (?:^|[(,=:?&|!])\s* ) /(?P<pattern> (?:\\.|\[(?:\\.|[^\]\\])*\]|[^/\\\[\n])+ )/(?P<flags> [a-z]* )
    """,
    re.VERBOSE | re.DOTALL,
)
_IN_TEMPLATE = re.compile(r"\$\{[^}]*\}|" + _SLOT.pattern)


def typed(value: Any) -> Any:
    """A template's value as a condition sees it: a number or a boolean if its text is one, and otherwise text."""
    if isinstance(value, int | float):
        return value
    text = as_text(value)
    if number := _NUMBER.fullmatch(text):
        if not number[1]:
            return int(text)
        if math.isfinite(float(text)):
            return float(text)
    return {"true": True, "false": False}.get(text, text)


def bind(context: NodeContext, expression: str, values: list[Any] | None = None) -> tuple[str, dict[str, Any]]:
    """The source and the variables with which to `evaluate` an expression over the node's `input`.

    A template stands for its `typed` value. Inside quotes or a regular expression it contributes its text.
    `values` are those of its templates, if the caller has looked them up.
    """
    source, references = _compile(expression)
    if values is None:
        values = [context.templates.value(reference) for reference in references]
    context.templates.check_total(values)
    variables = {"input": context.input} if "input" in source else {}
    if "$$value" in source:
        variables["$$value"] = [typed(value) for value in values]
    if "$$text" in source:
        variables["$$text"] = [as_text(value) for value in values]
    return source, variables


def source_of(expression: str) -> str:
    """The JavaScript that `bind` makes of an expression."""
    return _compile(expression)[0]


@lru_cache(maxsize=4096)
def _compile(expression: str) -> tuple[str, list[Reference]]:
    source = ""
    references: list[Reference] = []
    for part in parse(expression):
        if isinstance(part, str):
            source += part
        else:
            source += f"$$value[{len(references)}]"
            references.append(part)
    return _LITERAL.sub(_open_literal, source), references


def _open_literal(found: re.Match[str]) -> str:
    """A literal that holds templates, as an expression that joins its pieces with their text."""
    literal = found[0]
    if found["comment"] or not _SLOT.search(literal):
        return literal
    if found["string"]:
        return "(" + _SLOT.sub(rf"{literal[0]}+$$text[\1]+{literal[0]}", literal) + ")"
    if found["template"]:
        return _IN_TEMPLATE.sub(lambda part: f"${{$$text[{part[1]}]}}" if part[1] else part[0], literal)
    pattern = _SLOT.sub(r'"+RegExp.escape($$text[\1])+"', json.dumps(found["pattern"]))
    return f'{found["before"]}RegExp({pattern},"{found["flags"]}")'
