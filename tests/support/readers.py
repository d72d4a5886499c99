"""Follows the tutorial or a guide from top to bottom, as a new user with an installed wheel would.

- A `sh` block is run. None of its commands may fail, unless a `text` block follows.
- A `text` block has lines that the commands before it must print. `…` stands for any text.
- A block that starts a server or a worker stays running, as in a second terminal.
- Other blocks are saved or added to a file, if the text before them says so. Otherwise they quote the project's code.
"""

import asyncio
import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import ExitStack, suppress

from tests.support.processes import free_port
from tests.support.runs import eventually

_BLOCKS = re.compile(r"(.*?)^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
_INSTALL = re.compile(r"^pip install (.*)\n", re.MULTILINE)
_STAYS = re.compile(r"sealflow (serve|worker)\b")
_KEEP_VARIABLES = """python -c 'import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], "w"))'"""


class Reader(ExitStack):
    """Works in `folder / "project"`. Leaving it as a context ends whatever it started."""

    def __init__(self, install, folder, **settings):
        super().__init__()
        self.install, self.folder, self.project = install, folder, folder / "project"
        self.port = free_port()
        for made in (self.project, folder / "extras", folder / "bin"):
            made.mkdir()
        (folder / "bin/pytest").write_text('#!/bin/sh\nexec python -m pytest "$@"\n')
        (folder / "bin/pytest").chmod(0o755)
        path = os.pathsep.join(map(str, (folder / "bin", install.bin, os.environ["PATH"])))
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST", "SEALFLOW"))}
        self.variables = inherited | {"PATH": path, "PYTHONPATH": str(folder / "extras")} | settings
        self._outputs = 0

    async def follow(self, page, replacing=None):
        text = page.read_text().replace(":8000", f":{self.port}")
        for written, meant in (replacing or {}).items():
            assert written in text
            text = text.replace(written, meant)
        for prose, language, block, expected in _BLOCKS.findall(text):
            if language == "sh":
                printed = await (self.start(block) if _STAYS.search(block) else self.run(block, check=not expected))
                for line in expected.splitlines():
                    pattern = ".*".join(re.escape(part.strip()) for part in line.split("…"))
                    assert re.search(pattern, printed), f"{block}did not print {line!r}, but:\n{printed}"
            else:
                self._apply(" ".join(prose.strip().rpartition("\n\n")[2].split()), block)

    def _apply(self, instruction, code):
        if found := re.search(r"[Ss]ave this as `(.+?)`", instruction):
            (self.project / found[1]).write_text(code)
        elif found := re.search(r"at the end of `(.+?)`:", instruction):
            file = self.project / found[1]
            file.write_text(file.read_text() + code)
        elif found := re.search(r"In `(.+?)`, replace the flow", instruction):
            file = self.project / found[1]
            file.write_text(file.read_text().partition("@flow")[0] + code)
        else:
            assert any(code in file.read_text() for file in self.project.glob("*.py")), f"no file has:\n{code}"

    def _spawn(self, script):
        self._outputs += 1
        output = self.folder / f"output-{self._outputs}"
        with output.open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            process = subprocess.Popen(
                ["sh", "-c", script], cwd=self.project, env=self.variables, start_new_session=True, **streams
            )
        self.callback(_end, process)
        return process, output

    async def run(self, commands, check=True):
        """Give all that the commands print. Their installs and exported variables hold for later ones."""
        for requirements in _INSTALL.findall(commands):
            for requirement in shlex.split(requirements):
                self.install.add(requirement, self.folder / "extras")
        kept = self.folder / "variables.json"
        script = ["set -e" if check else "", _INSTALL.sub("", commands), f"{_KEEP_VARIABLES} {shlex.quote(str(kept))}"]
        process, output = self._spawn("\n".join(script))
        assert await asyncio.to_thread(process.wait, 280) == 0, commands + output.read_text()
        self.variables = json.loads(kept.read_text())
        return output.read_text()

    async def start(self, command):
        """Start a server or a worker, and give what it has printed when it is ready."""
        process, output = self._spawn(command.replace("sealflow serve", f"sealflow serve --port {self.port}"))

        def is_ready():
            assert process.poll() is None, output.read_text()
            return re.search("is ready|works once|prints a link", output.read_text())

        await eventually(is_ready, 200)
        return output.read_text()


def _end(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
