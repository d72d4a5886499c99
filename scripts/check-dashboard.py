"""Lints and type-checks the dashboard, with the Node that would build it."""

import asyncio
import fcntl
import sys

from sealflow.service.page.bundling import install_packages, run_node
from sealflow.service.page.files import CHECKOUT, find_node
from sealflow.settings.config import Config

if __name__ == "__main__":
    node = asyncio.run(find_node(Config.load(None)))
    try:
        with (CHECKOUT / "package.json").open() as lock:  # The tests may be installing the same packages.
            fcntl.flock(lock, fcntl.LOCK_EX)
            install_packages(node, CHECKOUT, "--include=dev")
        run_node(node, CHECKOUT, "npm", "run", "check")
    except OSError as error:
        sys.exit(str(error))
