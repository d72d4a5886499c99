"""What the offline commands share: the keys to trust, and the files to read and write."""

import os
import shutil
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from sealflow.cli.arguments import Arguments, require_folder
from sealflow.flows.errors import SealflowError

if TYPE_CHECKING:
    from sealflow.tracing.keys import Trusted

_MAX_KEY_CHARACTERS = 1024 * 1024


def add_key_option(parser: ArgumentParser) -> None:
    about = "hex, or a file with keys in hex, PEM or a server's JSON; may be repeated; else the signing secret is used"
    parser.add_argument("--public-key", action="append", default=[], metavar="HEX|FILE", help=about)


def trusted_keys(arguments: Arguments) -> "Trusted":
    if not arguments.public_key:
        from sealflow.settings.config import Config

        if (config := Config.load(arguments.data_dir)).signs_with_generated_secret:
            require_folder(arguments, "a trace is checked offline: give the server's --public-key")
        if not config.has_signing_secret:
            fix = "give --public-key or --data-dir"
            raise SealflowError(f"there is no signing secret in {config.data_dir} or in SIGNING_SECRET: {fix}")
        return config.signing_keys(create=False)
    from sealflow.tracing.key_files import read_public_keys

    keys = []
    for given in arguments.public_key:
        text = given
        if os.path.exists(given):
            with open(given, encoding="utf-8-sig", errors="replace") as file:
                text = file.read(_MAX_KEY_CHARACTERS)
        try:
            keys += read_public_keys(text)
        except ValueError as error:
            subject = "is neither a file nor a key" if text is given else f"names {given}, which holds no key"
            raise SealflowError(f"--public-key {subject}: {error}") from None
    return keys


@contextmanager
def reading(path: Path, *, twice: bool = True) -> Iterator[BinaryIO]:
    """Open a file for reading. With `twice`, a pipe is first copied to a file, which can be read again."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise SealflowError(f"cannot read {path}: {error.strerror}") from None
    with file:
        if file.seekable() or not twice:
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file atomically, so a failure loses nothing and the target may be the file that is being read."""
    if path.is_dir() or not path.parent.is_dir():
        raise SealflowError(f"cannot write {path}: name a file in a folder that exists")
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            yield cast(BinaryIO, file)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
