"""A real nginx on loopback, with default settings but for what a test adds."""

import os
import socket
import subprocess
from contextlib import asynccontextmanager

from sealflow.activities.programs import find_program
from sealflow.settings.config import Config
from tests.support.processes import free_port
from tests.support.runs import eventually


@asynccontextmanager
async def nginx(folder, server_block, listen=""):
    port, program = free_port(), await find_program(Config.load(), "nginx", "nginx")
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    user = "user root root;" if os.geteuid() == 0 else ""
    (folder / "nginx.conf").write_text(
        f"{user} daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {temporary}"
        f"server {{ listen 127.0.0.1:{port} {listen}; {server_block} }} }}"
    )

    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"]) as process:
        try:
            await eventually(listens)
            yield port
        finally:
            process.kill()
