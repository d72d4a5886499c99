"""Follows a page of the documentation, as its reader would."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import textwrap

import yaml

from tests.support.processes import environment
from tests.support.shared import ROOT

_FENCED = re.compile(r"^ *```\w*\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
_INSTALLS = re.compile(r"^pip install .*\n", re.MULTILINE)


class Page:
    """A code block is picked by some text that only it has, so a page may be reordered freely.

    Commands run in `folder`, which has a copy of `examples/`, with `settings` in their environment. They go through a
    `Server` on `data_dir` if there is one.
    """

    def __init__(self, name, folder, **settings):
        self.text, self.folder, self.settings = (ROOT / name).read_text(), folder, settings
        self.data_dir = folder / "data"
        shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
        (folder / "bin").mkdir(exist_ok=True)
        for program, options in (("python", ""), ("sealflow", "-m sealflow")):
            (folder / "bin" / program).write_text(f'#!/bin/sh\nexec "{sys.executable}" {options} "$@"\n')
            (folder / "bin" / program).chmod(0o755)

    def block(self, containing, replacing=None):
        """`replacing` maps what stands for something on the page, such as a host or an id, to the real thing."""
        found = [textwrap.dedent(block) for block in _FENCED.findall(self.text) if containing in block]
        assert len(found) == 1, f"{len(found)} code blocks have {containing!r}"
        for written, meant in (replacing or {}).items():
            assert written in found[0], f"the block has no {written!r}"
            found[0] = found[0].replace(written, str(meant))
        return found[0]

    def data(self, containing, replacing=None):
        """The value of a JSON or YAML block."""
        return yaml.safe_load(self.block(containing, replacing))

    def save(self, name, containing, replacing=None):
        (self.folder / name).write_text(self.block(containing, replacing))
        return self.folder / name

    async def sh(self, containing, replacing=None, **options):
        """Runs a block of commands, but for those that install something."""
        return await self.run(_INSTALLS.sub("", self.block(containing, replacing)), **options)

    async def python(self, containing, replacing=None, **options):
        return await self.run(f"python {self.save('from_the_page.py', containing, replacing).name}", **options)

    async def run(self, script, status=0, **settings):
        """Runs a shell script up to its first failure, demands that exit status, and gives its stdout."""
        path = f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        env = environment(self.data_dir, PATH=path, **self.settings | settings)
        options = {"cwd": self.folder, "env": env, "input": "", "capture_output": True, "text": True, "timeout": 280}
        done = await asyncio.to_thread(subprocess.run, ["sh", "-ec", script], **options)
        assert done.returncode == status, done.stderr
        return done.stdout
