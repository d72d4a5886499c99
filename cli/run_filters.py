"""The options that say which runs a command is about."""

from argparse import ArgumentParser
from typing import Any

from sealflow.cli.arguments import Arguments

RUN_COLUMNS = {"RUN": "id", "STATUS": "status", "STARTED": "started_at", "FLOW": "flow_name", "LABELS": "labels"}
_FILTERS: dict[str, dict[str, Any]] = {
    "--status": {"dest": "status"},
    "--flow": {"dest": "flow_name", "metavar": "NAME"},
    "--user": {"dest": "started_by", "metavar": "USER", "help": "who started it"},
    "--since": {
        "dest": "since",
        "metavar": "TIME",
        "help": "started at or after this date or time (UTC unless it says)",
    },
    "--until": {"dest": "until", "metavar": "TIME", "help": "started before this"},
    "--label": {"dest": "label", "action": "append", "metavar": "NAME=VALUE", "help": "with several, all must match"},
    "--id": {"dest": "id", "action": "append", "metavar": "RUN_ID", "help": "with several, any of them"},
    "--search": {"dest": "search", "metavar": "WORDS", "help": "words of its input or labels, or the start of its id"},
    "--failed-node": {"dest": "failed_node", "metavar": "NODE", "help": "a node that failed in it"},
    "--error-code": {"dest": "error_code", "metavar": "CODE", "help": "the reason, code or status of a failure in it"},
    "--effects": {"dest": "effects", "choices": ("standing", "undone"), "help": "what became of its effects"},
    "--not-retried": {
        "dest": "retried",
        "action": "store_const",
        "const": False,
        "help": "nobody has retried or undone it",
    },
}


def add_filters(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("filters")
    for option, described in _FILTERS.items():
        group.add_argument(option, **described)


def filters_in(arguments: Arguments) -> dict[str, Any]:
    given = {described["dest"]: getattr(arguments, described["dest"]) for described in _FILTERS.values()}
    return {name: value for name, value in given.items() if value is not None}
