"""sealflow as someone has it who installed the wheel: with none of the checkout, and no library of an extra."""

import fcntl
import os
import subprocess
import sys
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement

from tests.support.shared import ROOT


def _pip(*arguments):
    done = subprocess.run([sys.executable, "-m", "pip", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


class Install:
    """A virtual environment with the wheel. Its libraries are links to those of the tests, so nothing is downloaded."""

    def __init__(self, folder):
        """The first of the test processes that share `folder` builds it."""
        self.bin = folder / "venv" / "bin"
        folder.mkdir(exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "complete").exists():
                _pip("wheel", "--no-deps", "--wheel-dir", folder, f"git+file://{ROOT}")
                venv.create(folder / "venv", clear=True)
                _pip("--python", self.bin / "python", "install", "--no-deps", *folder.glob("*.whl"))
                assert {path.name.partition("-")[0] for path in self.packages.iterdir()} == {"sealflow"}
                self.add("sealflow", self.packages)
                (folder / "complete").touch()

    @property
    def packages(self):
        return next(self.bin.parent.glob("lib/*/site-packages"))

    def add(self, requirement, folder):
        """Link into `folder` the libraries that `pip install REQUIREMENT` would bring."""
        pending, seen = [Requirement(requirement)], set()
        while pending:
            wanted = pending.pop()
            found = self._own() if wanted.name == "sealflow" else distribution(wanted.name)
            for extra in {"", *wanted.extras}:
                if (found.name, extra) not in seen:
                    seen.add((found.name, extra))
                    needs = map(Requirement, found.requires or ())
                    pending += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
            if wanted.name != "sealflow":
                self._link(found, folder)

    def _own(self):
        return Distribution.at(next(self.packages.glob("sealflow-*.dist-info")))

    def _link(self, library, folder):
        for name in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (os.path.lexists(folder / name) or (self.packages / name).exists()):
                (folder / name).symlink_to(Path(library.locate_file(name)))
