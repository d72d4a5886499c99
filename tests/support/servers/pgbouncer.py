"""A real PgBouncer on loopback, in front of a test's PostgreSQL."""

import asyncio
import os
import subprocess
import tempfile
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.processes import free_port
from tests.support.runs import eventually
from tests.support.servers.debian import install_from_apt
from tests.support.servers.postgres import PASSWORD

PROGRAM = Path("/usr/sbin/pgbouncer")


@asynccontextmanager
async def pgbouncer(postgres):
    """Gives the database as it is reached in each pool mode. Transactions go to its sessions in turn."""
    if not PROGRAM.exists():
        await asyncio.to_thread(install_from_apt, "pgbouncer")
    if not PROGRAM.exists():
        pytest.skip("PgBouncer is not installed")
    port, target = free_port(), f"host=127.0.0.1 port={postgres.port} dbname={postgres.database}"
    pools = {mode: replace(postgres, port=port, database=mode) for mode in ("session", "transaction")}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users").write_text(f'"postgres" "{PASSWORD}"\n')
        lines = ["[databases]", *(f"{mode} = {target} pool_mode={mode}" for mode in pools), "[pgbouncer]"]
        lines += ["listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir =", "server_round_robin = 1"]
        lines += ["auth_type = md5", f"auth_file = {folder / 'users'}"]
        (folder / "pgbouncer.ini").write_text("\n".join(lines))
        user = {"user": 65534} if os.geteuid() == 0 else {}  # It refuses to run as root.
        with subprocess.Popen([PROGRAM, "--quiet", folder / "pgbouncer.ini"], **user) as process:
            try:
                await eventually(pools["session"].answers)
                yield pools
            finally:
                process.kill()
