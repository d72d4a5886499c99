"""The dashboard's files: those that a wheel carries, or else built on the first visit and kept in the user's cache."""

import asyncio
import fcntl
import gzip
import hashlib
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from sealflow.activities.programs import cache_folder, fetch_program
from sealflow.flows.errors import Unavailable
from sealflow.service.page.bundling import OLDEST_NODE, bundle, fingerprint, usable_node
from sealflow.settings.config import Config

_HERE = Path(__file__).resolve().parent
CHECKOUT = _HERE.parents[1] / "dashboard"


class PageFile(NamedTuple):
    content: bytes
    gzipped: bytes
    media_type: str
    tag: str

    @classmethod
    def read(cls, path: Path) -> "PageFile":
        content, media_type = path.read_bytes(), mimetypes.guess_type(path)[0] or "application/octet-stream"
        return cls(content, gzip.compress(content, 6), media_type, f'W/"{hashlib.sha256(content).hexdigest()[:32]}"')


async def find_node(config: Config) -> Path:
    found = await asyncio.to_thread(usable_node, config.env.get("PATH", ""))
    return found or await fetch_program(config, "node", f"nodejs>={OLDEST_NODE}")


def _read(folder: Path) -> dict[str, PageFile]:
    return {path.name: PageFile.read(path) for path in folder.iterdir()}


async def _build(config: Config) -> dict[str, PageFile]:
    # A wheel that was made without Node carries the sources instead.
    sources = _HERE / "sources" if (_HERE / "sources").is_dir() else CHECKOUT
    build_dir = cache_folder(config) / "dashboard"
    build_dir.mkdir(parents=True, exist_ok=True)
    stamp, wanted = build_dir / "built", fingerprint(sources)
    with (build_dir / "lock").open("w") as lock:
        await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            stamp.unlink(missing_ok=True)
            await asyncio.to_thread(bundle, await find_node(config), sources, build_dir)
            stamp.write_text(wanted)
        return await asyncio.to_thread(_read, build_dir / "dist")


@asynccontextmanager
async def open_page(config: Config) -> AsyncIterator[dict[str, PageFile]]:
    try:
        files = await (asyncio.to_thread(_read, _HERE / "built") if (_HERE / "built").is_dir() else _build(config))
    except OSError as error:
        raise Unavailable(str(error)) from None
    yield files
