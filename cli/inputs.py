"""Reads the values and files that a command is given."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sealflow.flows.errors import SealflowError

if TYPE_CHECKING:
    from sealflow.service.client.api import Api


def read_value(text: str, subject: str) -> Any:
    """Read an option that holds JSON, or `@` and the name of a file, or `@-` for stdin."""
    from sealflow.flows.documents import parse_json
    from sealflow.service.loading.reading import read_document
    from sealflow.settings.config import Config

    limits = Config.load().limits
    if text == "@-":
        return parse_json(sys.stdin.buffer.read(limits.value_bytes + 1), f"{subject} on stdin", limits)
    if text.startswith("@"):
        return read_document(Path(text[1:]).expanduser(), limits)
    if Path(text).suffix in (".json", ".yaml", ".yml") and os.path.isfile(text):
        raise SealflowError(f"{subject} must be JSON: to read the file, write @{text}")
    return parse_json(text, subject, limits)


async def upload(api: "Api", path: Path) -> dict[str, Any]:
    from sealflow.flows.values import decode

    try:
        source = path.open("rb")
    except OSError as error:
        raise SealflowError(f"cannot read {path}: {error.strerror}") from None
    with source:
        async with api.open("POST", "/api/files", params={"name": path.name}, data=source) as response:
            return dict(decode(await response.read())["file"])


async def with_files(api: "Api", run_input: Any, options: list[str]) -> Any:
    """Return the input, with the files of `--file NAME=PATH` uploaded and put in it. A repeated name makes a list."""
    named: dict[str, list[Any]] = {}
    for option in options:
        name, _, path = option.partition("=")
        if not (name and path and isinstance(run_input, dict)):
            raise SealflowError(f"write --file NAME=PATH, and not '{option}', beside an --input that is an object")
        named.setdefault(name, []).append(await upload(api, Path(path).expanduser()))
    return run_input | {name: files if len(files) > 1 else files[0] for name, files in named.items()}
