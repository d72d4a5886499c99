"""The tables of docs/reference/events.md, from the declarations of the events and their docstrings."""

import ast
import inspect
from itertools import pairwise

from sealflow.flows.scheduler.codes import Reason, RunStatus
from sealflow.flows.scheduler.event_fields import EVENT_TYPES, privacy_of
from sealflow.flows.scheduler.events.base import Addressed, Stamped


def notes_of(declared):
    """The docstring under each member of a class, and of the classes that it extends."""
    notes = {}
    for base in getattr(declared, "__orig_bases__", ()):
        if inspect.isclass(base):
            notes |= notes_of(base)
    for member, note in pairwise(ast.parse(inspect.getsource(declared)).body[0].body):
        if isinstance(member, ast.Assign | ast.AnnAssign) and isinstance(note, ast.Expr):
            notes[ast.unparse(member.target if isinstance(member, ast.AnnAssign) else member.targets[0])] = (
                note.value.value
            )
    return notes


def _fields(declared, left_out):
    privacy, notes = privacy_of(declared), notes_of(declared)
    names = [name for name in privacy if name not in ("type", *left_out)]
    rows = [f"| `{name}` | {'Private' if privacy[name] else 'Public'} | {notes.get(name, '')} |" for name in names]
    return ["", "| Field | Part | Note |", "|---|---|---|", *rows] if rows else []


def _codes(heading, codes):
    notes = notes_of(codes)
    return [
        "",
        f"## {heading}",
        "",
        "| Code | Meaning |",
        "|---|---|",
        *(f"| `{code}` | {notes[code.name]} |" for code in codes),
    ]


def event_tables():
    rows = ["Every event has `type` and these:", *_fields(Stamped, ())]
    rows += ["", "One that is about a node also has these:", *_fields(Addressed, Stamped.__annotations__)]
    for kind, declared in EVENT_TYPES.items():
        rows += ["", f"### `{kind}`", "", inspect.getdoc(declared), *_fields(declared, Addressed.__annotations__)]
    return [*rows, *_codes("Reasons", Reason), *_codes("Statuses of a run", RunStatus)]
