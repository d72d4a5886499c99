"""Prints one of the API's lists, as a table or as JSON."""

from collections.abc import Iterable, Mapping
from typing import Any

from sealflow.cli.arguments import DONE, Arguments
from sealflow.cli.connection import connect
from sealflow.cli.output import print_json, print_table


async def print_listing(arguments: Arguments, path: str, member: str, columns: Mapping[str, str], **query: Any) -> int:
    """Print a list. `columns` maps each heading to a field of the objects under `member`."""
    async with connect(arguments) as api:
        found = (await api.call("GET", path, **query))[member]
    if arguments.json:
        print_json(found)
    else:
        print_rows(found, columns)
    return DONE


def print_rows(found: Iterable[Mapping[str, Any]], columns: Mapping[str, str]) -> None:
    print_table([list(columns), *([_cell(one[field]) for field in columns.values()] for one in found)])


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        value = [f"{name}={member}" for name, member in value.items()]
    return ",".join(value) if isinstance(value, list) else value
