"""Rewrites a check in which a template has no value, so that it can ask whether there is one and do nothing else.

As empty text such a template would equal `false` and 0. It throws instead, but only where it is evaluated, so that
`{{total}} !== undefined && {{total}} > 100` is simply false.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING

from sealflow.activities.sandbox.strict_ordering import parts_of, syntax_tree

if TYPE_CHECKING:
    from tree_sitter import Node

_SLOT = re.compile(r"\$\$(?:value|text)\[(\d+)\]")
_THROWN = re.compile(r"\$\$missing (\d+)")
_EQUALITIES = ("==", "===", "!=", "!==")
_EMPTY = '""'
_NOTHINGS = {b"null": "null", b"undefined": "undefined", b'""': _EMPTY, b"''": _EMPTY, b"``": _EMPTY}


def with_absent_templates(source: str, missing: Collection[int], null: Collection[int]) -> str:
    """Rewrite `source`, as `bind` gives it. `missing` and `null` are positions among the expression's templates."""
    if not (missing or null):
        return source
    tests = _presence_tests(source)

    def replacement(slot: re.Match[str]) -> str:
        position = int(slot[1])
        if position in missing:
            return tests.get(position, f'(() => {{ throw new Error("$$missing {position}") }})()')
        return "null" if position in null and tests.get(position, _EMPTY) != _EMPTY else slot[0]

    return _SLOT.sub(replacement, source)


def missing_template(error: Exception) -> int | None:
    """The position of the template that made the rewritten source throw, if one did."""
    return int(found[1]) if (found := _THROWN.search(str(error))) else None


@lru_cache(maxsize=4096)
def _presence_tests(source: str) -> dict[int, str]:
    """For each template that is tested for presence, by position: the literal that means absence in that test."""
    tests, pending = {}, [syntax_tree(source)]
    while pending:
        node = pending.pop()
        pending += node.children
        slot = node.type == "subscript_expression" and _SLOT.fullmatch((node.text or b"").decode())
        if slot and (literal := _tested_for(node)) and (literal == _EMPTY or slot[0].startswith("$$value")):
            tests[int(slot[1])] = literal
    return tests


def _tested_for(node: "Node") -> str | None:
    while parent := node.parent:
        operator = parent.child_by_field_name("operator")
        sign, parts = operator.type if operator else None, parts_of(parent)
        other = _NOTHINGS.get(next((part.text for part in parts if part != node), None) or b"")
        is_first = parts[0] == node
        if sign in _EQUALITIES:
            return other
        if sign == "typeof" or (is_first and (sign == "??" or parent.child_by_field_name("optional_chain"))):
            return "undefined"
        # A template that is alone in quotes has been joined to two empty texts.
        if not (parent.type == "parenthesized_expression" or sign == "??" or (sign, other) == ("+", _EMPTY)):
            return None
        node = parent
    return None
