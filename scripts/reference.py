"""Writes the pages that derive from the code: node types, their context, events, commands, routes and settings.

It also writes the dashboard's types.
"""

import argparse
import inspect
import re
import subprocess
import sys
from pathlib import Path

import msgspec
from event_reference import event_tables
from typescript import dashboard_types

from sealflow.activities.node_api.context import NodeContext
from sealflow.cli.main import build_parser
from sealflow.flows.limits import Limits
from sealflow.service.api.application import declared_routes
from sealflow.settings.model import ProcessSettings
from sealflow.settings.variables import limit_variables, setting_variables

DOCS = Path(__file__).parents[1] / "docs" / "reference"
_COMMON_OPTIONS = ("help", "data_dir", "tenant")


def commands(parser):
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not groups:
        yield parser
    for group in groups:
        for _, inner in sorted(group.choices.items()):
            yield from commands(inner)


def command_table():
    rows = ["| Command | Does |", "|---|---|"]
    for parser in commands(build_parser()):
        formatter = argparse.HelpFormatter(parser.prog, width=10_000)
        own = [action for action in parser._actions if action.dest not in _COMMON_OPTIONS]
        formatter.add_usage(None, own, [], prefix="")
        usage = formatter.format_help().strip().removeprefix("sealflow ").replace("|", "\\|")
        rows.append(f"| `{usage}` | {' '.join(parser.description.split())} |")
    return rows


def route_table():
    rows = ["| Route | Role | Does |", "|---|---|---|"]
    for route in sorted(declared_routes(), key=lambda route: (route.path, route.method)):
        summary = " ".join(inspect.getdoc(route.handler).partition("\n\n")[0].split())
        rows.append(f"| `{route.method} {re.sub(r':[a-z]+}', '}', route.path)}` | {route.role or 'none'} | {summary} |")
    return rows


def context_table():
    rows = ["| `context.` | Meaning |", "|---|---|"]
    for name, member in vars(NodeContext).items():
        if name.startswith("_"):
            continue
        if inspect.isfunction(member):
            parameters = list(inspect.signature(member).parameters.values())[1:]
            shown = [one.name + "=" * (one.default is not one.empty) for one in parameters]
            name = f"{'await ' * inspect.iscoroutinefunction(member)}{name}({', '.join(shown)})"
        rows.append(f"| `{name}` | {' '.join(inspect.getdoc(member).split())} |")
    return rows


def default_text(value, field):
    if field.endswith("_bytes"):
        power = min((value.bit_length() - 1) // 10, 3)
        return f"{value / 1024**power:g} {('bytes', 'KiB', 'MiB', 'GiB')[power]}"
    if isinstance(value, bool):
        return "`true`" if value else ""
    return "" if not value else f"{value:,}" if isinstance(value, int) else f"`{value}`"


def settings_table(variables, defaults):
    rows = [f"| `{name}` | {default_text(defaults[field], field)} | {about} |" for name, field, _, about in variables]
    return ["| Variable | Default | Meaning |", "|---|---|---|", *rows]


def settings_tables():
    defaults = {field.name: field.default for field in msgspec.structs.fields(ProcessSettings)}
    limits = settings_table(limit_variables(), vars(Limits()))
    return [*settings_table(setting_variables(), defaults), "", "## Limits", "", *limits]


def with_table(name, heading, rows):
    """The page with everything after its last heading written anew."""
    return "\n".join([(DOCS / name).read_text().partition(heading)[0] + heading, "", *rows, ""])


def pages():
    nodes = subprocess.run([sys.executable, "-m", "sealflow", "nodes", "--markdown"], capture_output=True, check=True)
    return {
        "nodes.md": nodes.stdout.decode().rstrip("\n") + "\n",
        "events.md": with_table("events.md", "## Types", event_tables()),
        "extending.md": with_table("extending.md", "## The context", context_table()),
        "cli.md": with_table("cli.md", "## Commands", command_table()),
        "http-api.md": with_table("http-api.md", "## Routes", route_table()),
        "settings.md": with_table("settings.md", "## Variables", settings_tables()),
        "../../dashboard/src/api/types.ts": dashboard_types(),
    }


if __name__ == "__main__":
    outdated = {name: text for name, text in pages().items() if (DOCS / name).read_text() != text}
    if outdated and sys.argv[1:] == ["--check"]:
        sys.exit(f"out of date: {', '.join(outdated)}. Run `.venv/bin/python scripts/reference.py`")
    for name, text in outdated.items():
        (DOCS / name).write_text(text)
