"""A real Temporal on loopback, as sealflow embeds it."""

from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from sealflow.service.temporal.embedded import EmbeddedTemporal
from sealflow.settings.config import Config


class Temporal(NamedTuple):
    address: str
    folder: Path


@asynccontextmanager
async def running_temporal(folder):
    server = EmbeddedTemporal(Config.load(folder))
    try:
        yield Temporal(await server.start(), folder / "temporal")
    finally:
        await server.stop()
