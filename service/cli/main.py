"""Parses the command line, runs one command, and turns its errors into a message and an exit status."""

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import closing
from typing import Any

from sealflow.flows.errors import SealflowError, Unavailable
from sealflow.service.cli import commands as command_modules

DONE, FAILED, BAD_USAGE, WAITING = 0, 1, 2, 3
Arguments = argparse.Namespace
Action = Callable[[Arguments], int | Coroutine[Any, Any, int]]
_WRONG_PATH = (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError)
_DATA_DIR_HELP = "the data folder (default: $SEALFLOW_DATA_DIR, or .sealflow)"


class _Version(argparse.Action):
    """argparse's own wants the version at once, and looking it up would slow every command."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"sealflow {version('sealflow')}")
        parser.exit()


class Commands:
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

        Only one that `sets_up` makes a data folder and keys where there are none.
        """
        group, _, last = name.rpartition(" ")
        if group not in self._groups:
            parent = self._groups[""].add_parser(group, help=f"Work with {group}.")
            self._groups[group] = parent.add_subparsers(required=True, metavar="COMMAND")
        parser: argparse.ArgumentParser = self._groups[group].add_parser(
            last, help=action.__doc__, description=action.__doc__
        )
        parser.set_defaults(action=action, app=[], sets_up=sets_up, refuse=parser.error)
        # It has no default here, which would override one given before the command.
        parser.add_argument("--data-dir", metavar="DIR", default=argparse.SUPPRESS, help=_DATA_DIR_HELP)
        if tenant:
            parser.add_argument("--tenant", default="default", help="the tenant to act in (default: default)")
        if app:
            about = "a Python file or module that registers tools, node types or flows"
            parser.add_argument("--app", action="append", metavar="PY", help=about)
        return parser


def build_parser() -> argparse.ArgumentParser:
    commands = Commands()
    for module in pkgutil.iter_modules(command_modules.__path__, f"{command_modules.__name__}."):
        importlib.import_module(module.name).register(commands)
    return commands.parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments, unknown = build_parser().parse_known_args(argv)
    if unknown:
        # With the usage of the command that was meant, where argparse would give that of `sealflow`.
        arguments.refuse(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        status = _perform(arguments)
        sys.stdout.flush()
    except SealflowError as error:
        print(f"sealflow: {error}", file=sys.stderr)
        return FAILED if isinstance(error, Unavailable) else BAD_USAGE
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:
        cause = f"cannot use {error.filename}: {error.strerror}" if error.filename else error
        print(f"sealflow: {cause}", file=sys.stderr)
        return BAD_USAGE if isinstance(error, _WRONG_PATH) else FAILED
    except UnicodeEncodeError as error:
        print(f"sealflow: {error.object[:80]!a} cannot be written as {error.encoding}: retype it", file=sys.stderr)
        return BAD_USAGE
    except KeyboardInterrupt:
        return FAILED
    return status


def _perform(arguments: Arguments) -> int:
    result = arguments.action(arguments)
    if isinstance(result, int):
        return result
    import uvloop

    from sealflow.service.operations.log_lines import configure_logging

    with closing(result):
        configure_logging(os.environ)
        status: int = uvloop.run(result)
    return status
