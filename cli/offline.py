"""Runs nodes for a command that has no server and no store: only the sandboxes."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from typing import TypeVar

from sealflow.activities.services import Resources
from sealflow.cli.arguments import Arguments
from sealflow.settings.config import Config

T = TypeVar("T")


def run_offline(arguments: Arguments, work: Callable[[Resources], Awaitable[T]]) -> T:
    async def with_resources() -> T:
        resources = Resources(Config.load(arguments.data_dir))
        try:
            return await work(resources)
        finally:
            await resources.close()

    with redirect_stdout(sys.stderr):
        return asyncio.run(with_resources())
