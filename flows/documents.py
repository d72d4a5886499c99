"""Reads the text of a flow or an input, as JSON or YAML, without changing any value."""

import json
import re
from typing import Any, ClassVar

import yaml

from sealflow.flows.errors import Invalid, Problem
from sealflow.flows.limits import Limits
from sealflow.flows.values import freeze, read_integer, should_take_steps

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": re.compile(r"(?:~|null|Null|NULL|)$"),
    "bool": re.compile(r"(?:true|True|TRUE|false|False|FALSE)$"),
    "int": re.compile(r"-?(?:0|[1-9][0-9]*)$"),
    "float": re.compile(r"-?(?:(?:0|[1-9][0-9]*)?\.[0-9]+(?:[eE][-+]?[0-9]+)?|(?:0|[1-9][0-9]*)[eE][-+]?[0-9]+)$"),
}
_TABS_ALONE = re.compile(r"^ *\t[ \t]*(?=#|\r?$)", re.MULTILINE)
_TRAILING_COMMA = re.compile(r",\s*[]}]")
_JSON_FIXES = {
    ("```",): "remove the code fence around it",
    ("//", "/*", "#"): "remove the comment, or use a YAML file",
    ("'", "\u201c", "\u201d"): "put text in straight double quotes",
}
_YAML_FIX = "indent with spaces and not tabs, remove any code fence, and quote a value that begins with `, @ or %"


def parse_text(text: str, subject: str, limits: Limits) -> Any:
    """Parse a document that has no file name to say whether it is JSON or YAML."""
    return (parse_json if text.lstrip().startswith("{") else parse_yaml)(text, subject, limits)


def parse_json(data: bytes | str, subject: str, limits: Limits) -> Any:
    limits.check("value_bytes", len(data), f"the size in bytes of {subject}")
    try:
        integer = read_integer if should_take_steps(data) else None
        value = json.loads(data, object_pairs_hook=_without_repeats, parse_float=_exact, parse_int=integer)
    except RecursionError:
        raise _unreadable(subject, "JSON", f"it is nested more than {limits.json_depth} deep") from None
    except json.JSONDecodeError as error:
        raise _unreadable(subject, "JSON", str(error), _fix_for(error)) from None
    except UnicodeDecodeError as error:
        raise _not_unicode(subject, error) from None
    except ValueError as error:
        raise _unreadable(subject, "JSON", str(error)) from None
    return freeze(value, limits, subject)[0]


def parse_yaml(data: bytes | str, subject: str, limits: Limits) -> Any:
    limits.check("value_bytes", len(data), f"the size in bytes of {subject}")
    try:
        text = data if isinstance(data, str) else data.decode(json.detect_encoding(data))
        try:
            value = _one_document(text, subject, limits)
        except yaml.scanner.ScannerError:
            # YAML allows a line of tabs, and libyaml does not. A document that it can read is left as it is.
            value = _one_document(_TABS_ALONE.sub("", text), subject, limits)
    except UnicodeDecodeError as error:
        raise _not_unicode(subject, error) from None
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "on").split())
        raise _unreadable(subject, "YAML", cause, _YAML_FIX if "cannot start any token" in cause else None) from None
    return freeze(value, limits, subject)[0]


def _one_document(text: str, subject: str, limits: Limits) -> Any:
    """The value of the one document that is not empty. A final `---` begins an empty one."""
    _measure(text, subject, limits)
    found = [node for node in yaml.compose_all(text, _CoreLoader) if node.value or node.tag != _TAG + "null"]
    if not found:  # A failed export would otherwise pass for null, and so for no input.
        raise _unreadable(subject, "YAML", "it holds no value", "write `{}` for none")
    if len(found) > 1:
        cause = f"a second document begins on line {found[1].start_mark.line + 1}"
        raise _unreadable(subject, "YAML", cause, "keep a single document in each file")
    return _CoreLoader("").construct_document(found[0])


def _not_unicode(subject: str, error: UnicodeDecodeError) -> Invalid:
    line = error.object.count(b"\n", 0, error.start) + 1
    return Invalid(Problem("UNREADABLE", f"line {line} of {subject} is not UTF-8 text", "save or send it as UTF-8"))


def _unreadable(subject: str, language: str, cause: str, fix: str | None = None) -> Invalid:
    return Invalid(
        Problem("UNREADABLE", f"{subject} is not valid {language}: {cause}", fix or "correct the text there")
    )


def _fix_for(error: json.JSONDecodeError) -> str | None:
    """A hint for a common JSON mistake. The hint never quotes the text, which may hold a secret."""
    if not error.doc.strip():
        return "it is empty: write `{}` for no values"
    # Python 3.13 points at the comma, and earlier ones at the bracket.
    if _TRAILING_COMMA.match(error.doc, max(error.doc.rfind(",", 0, error.pos + 1), 0)):
        return "remove the comma before the closing bracket"
    return next((fix for starts, fix in _JSON_FIXES.items() if error.doc.startswith(starts, error.pos)), None)


def _exact(number: str) -> float:
    """Parse a float, but read a long number that ends in `.0` as an integer, so that an id keeps its digits."""
    return int(number[:-2]) if len(number) > 17 and number.endswith(".0") else float(number)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key '{key}' appears twice in one object")
            seen.add(key)
    return members


def _measure(text: str, subject: str, limits: Limits) -> None:
    """Refuse a document that is too deep, or that its aliases would blow up, before anything is built."""
    size = 0
    anchored: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _CoreLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, size))
            size += 1
            limits.check("json_depth", len(open_collections), f"the depth of {subject}")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            anchored[anchor] = size - before
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = len(event.value) + 1
            size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            size += anchored.get(event.anchor, 0)
            limits.check("value_bytes", size, f"the size in bytes of {subject}, with its aliases written out,")


class _CoreLoader(yaml.CSafeLoader):
    """Plain scalars mean what they do in JSON, so `no`, dates, `12:30` and `007` stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_document(self, node: yaml.Node) -> Any:
        # Before anything is built, as a merge (`<<`) rewrites the mappings that it draws on.
        pending, seen = [node], set()
        while pending:
            inner = pending.pop()
            _check_tag(inner)
            if isinstance(inner, yaml.CollectionNode) and inner not in seen:
                seen.add(inner)
                pending += _checked_values(inner) if isinstance(inner, yaml.MappingNode) else inner.value
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep) for key, value in node.value}


def _check_tag(node: yaml.Node) -> None:
    """Allow only JSON's types. A tag such as `!!timestamp` or `!!binary` would change the value."""
    name = node.tag.removeprefix(_TAG)
    if isinstance(node, yaml.ScalarNode):
        fits = name == "str" or (name in _SCALARS and _SCALARS[name].match(node.value))
    else:
        fits = name == ("map" if isinstance(node, yaml.MappingNode) else "seq")
    if not fits:
        raise ValueError(f"the value on line {node.start_mark.line + 1} cannot have the tag '{name}'")


def _checked_values(mapping: yaml.MappingNode) -> list[yaml.Node]:
    members = {}
    for key, value in mapping.value:
        line = f"line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise ValueError(f"{line} has a key that is not text; a value that begins with {{{{ needs quotes")
        if key.value in members:
            raise ValueError(f"the key '{key.value}' appears twice in one object, the second time on {line}")
        members[key.value] = value
    return list(members.values())


_CoreLoader.add_constructor(_TAG + "float", lambda _, node: _exact(node.value))
for _name, _pattern in (_SCALARS | {"merge": re.compile("<<$")}).items():
    _CoreLoader.add_implicit_resolver(_TAG + _name, _pattern, None)
