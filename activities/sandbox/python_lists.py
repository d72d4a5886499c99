"""Lets Python read the members of a long list one by one, without being sent the list.

Monty cannot call the host from `__getitem__`, so the code is rewritten: `rows[n]` and `len(rows)` become calls that
know a stand-in from a list. A list is held back only if the code can be seen to do nothing else with it.
"""

import ast
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from sealflow.activities.sandbox.long_lists import Path, held_back
from sealflow.flows.long_lists import long_lists_in

_SEE_EVERYTHING = frozenset(("eval", "exec", "globals", "locals", "vars"))
_PRELUDE = """
class _sf_List:
    def __init__(self, number, length):
        self.number, self.length, self.members = number, length, {}

def _sf_len(value):
    return value.length if isinstance(value, _sf_List) else len(value)

def _sf_member(value, at):
    if not isinstance(value, _sf_List):
        return value[at]
    if not isinstance(at, int) or not -value.length <= at < value.length:
        return [][at]
    at = at % value.length
    if at not in value.members:
        if len(value.members) < 50:
            value.members[at] = _sf_fetch(value.number, at)
        else:
            value.members = dict(enumerate(_sf_fetch(value.number, None))) | value.members
    return value.members[at]
"""
_BUILT_IN = frozenset(("len", "isinstance", "int", "dict", "enumerate"))
"""The prelude needs these to mean what they usually do."""


class Script(NamedTuple):
    source: str
    inputs: dict[str, Any]
    functions: dict[str, Callable[..., Any]]


def without_long_lists(script: Script) -> Script:
    """A script that gives the same result, and fetches members as it reads them. It may be `script` itself."""
    found = dict(long_lists_in(script.inputs))
    if not found or not (rewritten := _rewritten(script.source, tuple(found))):
        return script
    source, needed_whole = rewritten
    # A change to a list under one name must show under its others.
    sent = {id(found[path]) for path in needed_whole}
    inputs, held = held_back(script.inputs, lambda path: id(found[path]) not in sent)
    if not held:
        return script
    lists = {id(members): members for members in held.values()}
    numbers = {key: number for number, key in enumerate(lists)}
    lines = [f"_sf_lists = [{', '.join(f'_sf_List({numbers[key]}, {len(lists[key])})' for key in lists)}]"]
    for (name, *keys), members in held.items():
        lines.append(f"{name}{''.join(f'[{key!r}]' for key in keys)} = _sf_lists[{numbers[id(members)]}]")

    def fetch(number: int, at: int | None) -> Any:
        members = [*lists.values()][number]
        return members if at is None else members[at]

    return Script("\n".join((_PRELUDE, *lines, source)), inputs, {"_sf_fetch": fetch})


@lru_cache(maxsize=256)
def _rewritten(source: str, paths: tuple[Path, ...]) -> tuple[str, set[Path]] | None:
    """The new source, and the lists that it needs whole. None if that cannot be told."""
    try:
        uses = _Uses(tree := ast.parse(source), paths)
        if not uses.is_plain or not all(name.isidentifier() for name, *_ in paths):
            return None
        return ast.unparse(_Rewriter(uses.reads).visit(tree)), uses.needed_whole
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class _Uses:
    """Follows each long list through names and fixed keys. A name stands for all that is ever assigned to it."""

    def __init__(self, tree: ast.Module, paths: tuple[Path, ...]) -> None:
        self._parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._body = tree.body
        self._last = tree.body[-1] if tree.body else None
        self._names: dict[str, list[ast.Name]] = {}
        bound = set()
        for node in self._parents:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._names.setdefault(node.id, []).append(node)
            else:
                bound |= {getattr(node, field, None) for field in ("id", "name", "arg", "asname")}
                if isinstance(node, ast.Name) and isinstance(self._parents[node], ast.AugAssign):
                    self._names.setdefault(node.id, []).append(node)
        self.is_plain = not (_SEE_EVERYTHING & self._names.keys() or _BUILT_IN & (bound | {path[0] for path in paths}))
        self.reads: set[ast.AST] = set()
        """The subscripts and the calls of `len` that may meet a stand-in."""
        self.needed_whole = {path for path in paths if not self._follow(path[0], path[1:], set())}

    def _follow(self, name: str, keys: Path, seen: set[tuple[str, Path]]) -> bool:
        """Whether the list that is at these keys of a name is only read by member."""
        if (name, keys) in seen:
            return True
        seen.add((name, keys))
        return all(self._is_harmless(node, keys, seen) for node in self._names.get(name, ()))

    def _is_harmless(self, node: ast.AST, keys: Path, seen: set[tuple[str, Path]]) -> bool:
        match parent := self._parents[node]:
            case ast.Assign(targets=[ast.Name(id=alias)]) if not isinstance(self._parents[parent], ast.ClassDef):
                return self._follow(alias, keys, seen)
            case ast.keyword(arg=str(alias)) if self._is_call_of_main(self._parents[parent]):
                return self._follow(alias, keys, seen)
            case ast.Subscript(value=value, slice=at, ctx=ast.Load()) if value is node:
                if not keys:
                    self.reads.add(parent)
                    return not isinstance(at, ast.Slice | ast.Tuple) and self._may_call_host(parent)
                return self._is_harmless_member(parent, at, keys, seen)
            case ast.Attribute(attr="get") if keys and isinstance(call := self._parents[parent], ast.Call):
                is_called = call.func is parent and bool(call.args)
                return is_called and self._is_harmless_member(call, call.args[0], keys, seen)
            case ast.Call(func=ast.Name(id="len"), args=[_], keywords=[]) if parent.func is not node:
                self.reads.add(parent)
                return True
        return False

    def _is_harmless_member(self, member: ast.AST, key: ast.expr, keys: Path, seen: set[tuple[str, Path]]) -> bool:
        return isinstance(key, ast.Constant) and (key.value != keys[0] or self._is_harmless(member, keys[1:], seen))

    def _around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def _main(self) -> ast.AST | None:
        """The function that the last line calls, if nothing else names it and its parameters are plain."""
        match self._last:
            case ast.Return(value=ast.Call(func=ast.Name(id=name)) | ast.Await(value=ast.Call(func=ast.Name(id=name)))):
                match self._body[-2:-1]:
                    case [ast.FunctionDef() | ast.AsyncFunctionDef() as main] if main.name == name:
                        is_plain = not (main.decorator_list or main.args.kwarg) and len(self._names[name]) == 1
                        return main if is_plain else None
        return None

    def _is_call_of_main(self, call: ast.AST) -> bool:
        outer = self._parents[call]
        return bool(self._main()) and self._last is (self._parents[outer] if isinstance(outer, ast.Await) else outer)

    def _may_call_host(self, node: ast.AST) -> bool:
        """Code that a built-in function calls back, such as the key of a sort, may not."""
        deferred = (ast.Lambda, ast.GeneratorExp, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
        return all(outer is self._main() for outer in self._around(node) if isinstance(outer, deferred))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, reads: set[ast.AST]) -> None:
        self._reads = reads

    def visit(self, node: ast.AST) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Subscript() if node in self._reads and not isinstance(node.slice, ast.Slice | ast.Tuple):
                return ast.Call(ast.Name("_sf_member"), [node.value, node.slice], [])
            case ast.Call() if node in self._reads:
                return ast.Call(ast.Name("_sf_len"), node.args, [])
        return node
