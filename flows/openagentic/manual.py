"""The node reference, as Markdown. It derives from the node types that are registered."""

import inspect
import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from sealflow.flows.catalog import NodeType, Settings
from sealflow.flows.durations import UNIT
from sealflow.flows.openagentic.document import CommonSettings

Schema = dict[str, Any]
_INTRODUCTION = """# Nodes

`sealflow nodes --markdown` generates this page from the node types themselves.
[Flows](flows.md) says how nodes are put together.

A `pure` or `wait` node depends only on the journal, so replay computes it again. An `effect` is announced before it
runs, and replay takes it as recorded.
"""
_UNITS = {"ms": "milliseconds", "s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def node_reference(kinds: Sequence[NodeType]) -> str:
    """`kinds` are in order of their groups."""
    groups = {group: list(members) for group, members in groupby(kinds, key=lambda kind: kind.group)}
    lines = [_INTRODUCTION, "| Group | Types |", "|---|---|"]
    for group, members in groups.items():
        lines.append(f"| {group} | {', '.join(f'[`{kind.name}`](#{kind.name})' for kind in members)} |")
    lines += ["", "## Settings of every node", "", *_table(CommonSettings)]
    for group, members in groups.items():
        lines += [f"## {group}", ""]
        for kind in members:
            lines += [f"### {kind.name}", "", inspect.cleandoc(kind.settings.__doc__ or ""), "", _facts(kind), ""]
            lines += _table(kind.settings)
    return "\n".join(lines)


def _facts(kind: NodeType) -> str:
    facts: dict[str, Sequence[str]] = {
        "Kind": [kind.kind],
        "Also named": kind.aliases,
        "Ports": () if kind.ports == ("output",) else kind.ports,
        "Primary output": [kind.primary] if kind.primary else (),
        "Assertions": list(kind.assertions),
    }
    return " ".join(f"{name}: {', '.join(f'`{one}`' for one in values)}." for name, values in facts.items() if values)


def _table(model: type[Settings]) -> list[str]:
    schema = model.model_json_schema()
    rows = [f"| {' | '.join(map(_cell, row))} |" for row in _rows(schema, schema.get("$defs", {}), "", ())]
    return ["| Setting | Type | Default | Meaning |", "|---|---|---|---|", *rows, ""] if rows else []


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def _rows(schema: Schema, definitions: Schema, prefix: str, around: tuple[str, ...]) -> Iterator[list[str]]:
    for name, setting in schema.get("properties", {}).items():
        default = setting.get("default")
        shown = "" if default in (None, "", [], {}) else _code(default)
        required = name in schema.get("required", ())
        yield [
            f"`{prefix}{name}`",
            _type(setting, definitions),
            "required" if required else shown,
            setting.get("description", ""),
        ]
        for option in setting.get("anyOf", [setting]):
            inner = option.get("items", option).get("$ref", "").rpartition("/")[2]
            if inner and inner not in around:
                joint = "[]." if "items" in option else "."
                yield from _rows(definitions[inner], definitions, f"{prefix}{name}{joint}", (*around, inner))


def _type(setting: Schema, definitions: Schema) -> str:
    if "$ref" in setting:
        return _type(definitions[setting["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in setting:
        return " or ".join(_type(option, definitions) for option in setting["anyOf"] if option.get("type") != "null")
    if "enum" in setting or "const" in setting:
        return ", ".join(map(_code, setting.get("enum") or [setting["const"]]))
    if setting.get("type") == "array":
        return f"list of {_type(setting['items'], definitions)}" if setting.get("items") else "list"
    bounds = [f"{sign} {setting[bound]:,.15g}" for bound, sign in _BOUNDS.items() if bound in setting]
    name = (
        f"[duration](flows.md#durations), or {_UNITS[setting[UNIT]]}" if UNIT in setting else setting.get("type", "any")
    )
    return f"{name} {' and '.join(bounds)}".strip()


def _code(value: Any) -> str:
    return f"`{value if isinstance(value, str) and value.isidentifier() else json.dumps(value, ensure_ascii=False)}`"
