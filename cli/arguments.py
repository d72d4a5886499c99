"""How a command declares itself, and its exit statuses."""

import argparse
from collections.abc import Callable, Coroutine
from typing import Any

DONE, FAILED, BAD_USAGE, WAITING = 0, 1, 2, 3


Arguments = argparse.Namespace


Action = Callable[[Arguments], int | Coroutine[Any, Any, int]]


_DATA_DIR_HELP = "the data folder (default: $SEALFLOW_DATA_DIR, or .sealflow)"


class _Version(argparse.Action):
    """Looks the version up only when asked. argparse's own action needs it at once, which would slow every command."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"sealflow {version('sealflow')}")
        parser.exit()


class Commands:
    """Builds the argument parser, to which each command module adds its commands."""

    def __init__(self) -> None:
        about = "Run agent flows durably, watch them live, and prove what ran."
        self.parser = argparse.ArgumentParser("sealflow", description=about)
        self.parser.add_argument("--data-dir", metavar="DIR", help=_DATA_DIR_HELP)
        self.parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
        self._groups = {"": self.parser.add_subparsers(required=True, metavar="COMMAND")}

    def add(
        self, name: str, action: Action, *, app: bool = False, tenant: bool = True, sets_up: bool = False
    ) -> argparse.ArgumentParser:
        """Add a command such as `run` or `runs list`. The action's docstring is its help.

        Only a command with `sets_up` creates a missing data folder and keys.
        """
        group, _, last = name.rpartition(" ")
        if group not in self._groups:
            parent = self._groups[""].add_parser(group, help=f"Work with {group}.")
            self._groups[group] = parent.add_subparsers(required=True, metavar="COMMAND")
        parser: argparse.ArgumentParser = self._groups[group].add_parser(
            last, help=action.__doc__, description=action.__doc__
        )
        parser.set_defaults(action=action, app=[], sets_up=sets_up, refuse=parser.error)
        # A default here would override a --data-dir that is given before the command.
        parser.add_argument("--data-dir", metavar="DIR", default=argparse.SUPPRESS, help=_DATA_DIR_HELP)
        if tenant:
            parser.add_argument("--tenant", default="default", help="the tenant to act in (default: default)")
        if app:
            about = "a Python file or module that registers tools, node types or flows"
            parser.add_argument("--app", action="append", metavar="PY", help=about)
        return parser
