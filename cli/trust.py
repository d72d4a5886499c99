"""What the offline commands share: the keys to trust, the auditor's policy, and the files to read and write."""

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
    from sealflow.tracing.approvers.key_list import ApproverKeys
    from sealflow.tracing.keys import Trusted
    from sealflow.tracing.policies.rules import Policy

_MAX_KEY_BYTES = 1024 * 1024


def add_key_option(parser: ArgumentParser) -> None:
    about = "hex, or a file with keys in hex, PEM or a server's JSON; may be repeated"
    required = parser.get_default("standalone")
    about += "" if required else "; else the signing secret is used"
    parser.add_argument("--public-key", action="append", default=[], required=required, metavar="HEX|FILE", help=about)


def trusted_keys(arguments: Arguments) -> "Trusted":
    if not arguments.public_key:
        from sealflow.settings.config import Config

        if (config := Config.load(arguments.data_dir)).signs_with_generated_secret:
            require_folder(arguments, "a trace is checked offline: give the server's --public-key")
        if not config.has_signing_secret:
            fix = "give --public-key or --data-dir"
            raise SealflowError(f"there is no signing secret in {config.data_dir} or in SIGNING_SECRET: {fix}")
        return config.signing_keys(create=False)
    from sealflow.tracing.encodings import as_text
    from sealflow.tracing.key_files import read_public_keys

    keys = []
    for given in arguments.public_key:
        is_file = os.path.exists(given)
        try:
            keys += read_public_keys(as_text(first_bytes(Path(given), _MAX_KEY_BYTES)) if is_file else given)
        except ValueError as error:
            subject = f"names {given}, which holds no key" if is_file else "is neither a file nor a key"
            raise SealflowError(f"--public-key {subject}: {error}") from None
    return keys


def add_policy_option(parser: ArgumentParser) -> None:
    parser.add_argument("--policy", type=Path, metavar="FILE", help="check every effect against your copy of a policy")


def chosen_policy(arguments: Arguments) -> "Policy | None":
    if arguments.policy is None:
        return None
    from sealflow.tracing.policies.conditions import InvalidPolicy
    from sealflow.tracing.policies.rules import MOST_BYTES, read_policy

    try:
        return read_policy(first_bytes(arguments.policy, MOST_BYTES + 1))
    except InvalidPolicy as error:
        raise SealflowError(f"{arguments.policy}: {error}") from None


def add_approvers_option(parser: ArgumentParser) -> None:
    about = "check signed votes with the keys that the approvers have handed to you"
    parser.add_argument("--approver-keys", type=Path, metavar="FILE", help=about)


def chosen_approvers(arguments: Arguments) -> "ApproverKeys | None":
    if arguments.approver_keys is None:
        return None
    from sealflow.tracing.approvers.key_list import ApproverKeys
    from sealflow.tracing.encodings import as_text

    try:
        with reading(arguments.approver_keys, twice=False) as file:
            return ApproverKeys(as_text(file.read()))
    except ValueError as error:
        raise SealflowError(f"{arguments.approver_keys}: {error}") from None


def first_bytes(path: Path, most: int) -> bytes:
    with reading(path, twice=False) as file:
        return file.read(most)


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
