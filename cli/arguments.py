"""How a command declares itself, and its exit statuses."""

import argparse
import os
from collections.abc import Callable, Coroutine
from typing import Any

from sealflow.flows.errors import SealflowError

DONE, FAILED, BAD_USAGE, WAITING = 0, 1, 2, 3


Arguments = argparse.Namespace


Action = Callable[[Arguments], int | Coroutine[Any, Any, int]]


_PLACE_OPTIONS = (
    ("--data-dir", "DIR", "the data folder (default: $SEALFLOW_DATA_DIR, or .sealflow)"),
    ("--url", "URL", "a server to use in place of a data folder (default: $SEALFLOW_URL)"),
    ("--token", "TOKEN", "a user's token for that server, or its service key (default: $SEALFLOW_TOKEN)"),
)


def server_url(arguments: Arguments) -> str | None:
    """Return the address of the server to use, or None for the data folder. An option overrides a variable."""
    if arguments.url is None and not arguments.data_dir:
        return os.environ.get("SEALFLOW_URL") or None
    url: str | None = arguments.url
    return url


def check_place(arguments: Arguments) -> None:
    """Refuse a command that would act somewhere else than its user has said."""
    if not arguments.uses_api and (arguments.url, arguments.token) != (None, None):
        arguments.refuse("this command works only on this machine, so it takes no --url or --token")
    if arguments.url is not None and arguments.data_dir:
        arguments.refuse("give either --url or --data-dir")
    if arguments.token is not None and server_url(arguments) is None:
        arguments.refuse("--token needs --url or SEALFLOW_URL, and no --data-dir")
    if arguments.opens_folder:
        require_folder(arguments, "this command works only on the server's own machine")


def require_folder(arguments: Arguments, why: str) -> None:
    if server_url(arguments) is not None:
        raise SealflowError(f"SEALFLOW_URL is set, but {why}. To use a folder here, give --data-dir")


class _Version(argparse.Action):
    """Looks the version up only when asked. argparse's own action needs it at once, which would slow every command."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(parser.prog, version(parser.prog))
        parser.exit()


class Commands:
    """Builds the argument parser, to which each command module adds its commands."""

    def __init__(self, program: str, about: str, *, standalone: bool = False) -> None:
        """A `standalone` program has no engine, data folder or server, and none of their options."""
        self.parser, self.standalone = argparse.ArgumentParser(program, description=about), standalone
        self._place_options = () if standalone else _PLACE_OPTIONS
        self.parser.set_defaults(data_dir=None, url=None, token=None)
        for option, metavar, meaning in self._place_options:
            self.parser.add_argument(option, metavar=metavar, help=meaning)
        self.parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
        self._groups = {"": self.parser.add_subparsers(required=True, metavar="COMMAND")}

    def add(
        self,
        name: str,
        action: Action,
        *,
        app: bool = False,
        tenant: bool = True,
        sets_up: bool = False,
        opens_folder: bool = False,
    ) -> argparse.ArgumentParser:
        """Add a command such as `run` or `runs list`. The action's docstring is its help.

        A command that acts in a `tenant` does so through the API, and so takes `--url`. One that `opens_folder` itself
        is refused while SEALFLOW_URL is set. Only a command with `sets_up` creates a missing data folder and keys.
        """
        group, _, last = name.rpartition(" ")
        if group not in self._groups:
            parent = self._groups[""].add_parser(group, help=f"Work with {group}.")
            for option, _, _ in self._place_options:
                parent.add_argument(option, default=argparse.SUPPRESS, help=argparse.SUPPRESS)
            self._groups[group] = parent.add_subparsers(required=True, metavar="COMMAND")
        parser: argparse.ArgumentParser = self._groups[group].add_parser(
            last, help=action.__doc__, description=action.__doc__
        )
        parser.set_defaults(action=action, app=[], sets_up=sets_up, refuse=parser.error)
        parser.set_defaults(uses_api=tenant, opens_folder=opens_folder, standalone=self.standalone)
        # Every command parses --token, as argparse would print the value of an option that it does not know.
        for option, metavar, meaning in self._place_options:
            shown = meaning if tenant or option == "--data-dir" else argparse.SUPPRESS
            # A default here would override an option that is given before the command.
            parser.add_argument(option, metavar=metavar, default=argparse.SUPPRESS, help=shown)
        if tenant:
            parser.add_argument("--tenant", help="the tenant to act in (default: the token's, or default)")
        if app and not self.standalone:
            about = "a Python file or module that registers tools, node types or flows"
            parser.add_argument("--app", action="append", metavar="PY", help=about)
        return parser
