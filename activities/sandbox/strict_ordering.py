"""Rewrites an expression so that it orders values as `flows/checks/ordering.py` does.

In JavaScript `undefined > 1000` and `"50,000" > 1000` are simply false, and an operator cannot be redefined. So
`a * 2 > b` becomes `$$order($$present(a) * 2, "gt", b)`, with the functions of `ordering.js`.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from sealflow.activities.sandbox.errors import ScriptError
from sealflow.activities.sandbox.javascript import enclosed

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_ORDERINGS = {"<": b"lt", "<=": b"lte", ">": b"gt", ">=": b"gte"}
_ARITHMETIC = ("+", "-", "*", "/", "%", "**")
_CONVERSIONS = (b"Number", b"BigInt", b"Date")
_AS_WRITTEN = ("number", "string", "template_string", "spread_element")


@cache
def _javascript() -> "Language":
    # Late, as every command reads the node types.
    import tree_sitter_javascript
    from tree_sitter import Language

    return Language(tree_sitter_javascript.language())


def syntax_tree(expression: str) -> "Node":
    """Parse an expression. The tree's positions are those of the `enclosed` expression."""
    from tree_sitter import Parser

    return Parser(_javascript()).parse(enclosed(expression).encode()).root_node


@lru_cache(maxsize=4096)
def with_strict_ordering(expression: str) -> str:
    if "<" not in expression and ">" not in expression:
        return expression
    source, root = enclosed(expression).encode(), syntax_tree(expression)
    if root.has_error:
        raise ScriptError("SyntaxError: its comparisons cannot be read")
    pieces, done = [], 0
    for start, end, text in _edits(root):
        pieces += [source[done:start], text]
        done = end
    return b"".join([*pieces, source[done:]]).decode()


_Edit = tuple[int, int, bytes]
"""A range of the source, and what takes its place."""


def _edits(root: "Node") -> Iterator[_Edit]:
    """Yield the edits in source order. There is no recursion, as a long sum is a deep tree."""
    pending: list[Node | _Edit] = [root]
    operands: set[int] = set()
    sides: set[int] = set()
    while pending:
        node = pending.pop()
        if isinstance(node, tuple):
            yield node
            continue
        children: list[Node | _Edit] = [*node.children]
        calls = []
        if node.id in sides or node.id in operands:
            # Arithmetic takes null and blank text for 0, which would hide them from the comparison.
            operands.update(operand.id for operand in _operands(node))
        if node.id in operands and node.type not in _AS_WRITTEN and not _operands(node):
            calls.append(b" $$present(")
        if (sign := node.child_by_field_name("operator")) and sign.type in _ORDERINGS:
            sides.update(side.id for side in parts_of(node))
            children[children.index(sign)] = (sign.start_byte, sign.end_byte, b',"%b",' % _ORDERINGS[sign.type])
            calls.append(b" $$order(")
        if calls:
            yield node.start_byte, node.start_byte, b"".join(calls)
            pending.append((node.end_byte, node.end_byte, b")" * len(calls)))
        pending += reversed(children)


def parts_of(node: "Node") -> list["Node"]:
    return [child for child in node.named_children if not child.is_extra]


def _operands(node: "Node") -> list["Node"]:
    """The values that a node calculates with."""
    if node.type == "parenthesized_expression":
        return [inner for inner in parts_of(node) if inner.type != "sequence_expression"]
    if sign := node.child_by_field_name("operator"):
        return parts_of(node) if sign.type in _ARITHMETIC else []
    arguments = node.child_by_field_name("arguments")
    if arguments is None or arguments.type != "arguments":
        return []
    called = parts_of(node)[0]
    owner = called.child_by_field_name("object") if called.type == "member_expression" else None
    name = owner or called
    converts = name.type == "identifier" and name.text in ((b"Math",) if owner else _CONVERSIONS)
    return parts_of(arguments) if converts else []
