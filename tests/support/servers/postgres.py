"""A real PostgreSQL on loopback, with pgvector wherever a build that has it can be found."""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from sealflow.activities.programs import find_program
from sealflow.flows.errors import Unavailable
from sealflow.settings.config import Config
from tests.support.processes import free_port
from tests.support.runs import eventually

PASSWORD = "a-password-for-postgres"
# Its standard input is a pipe from the test process, which closes however that process ends.
_SUPERVISOR = """
folder=$1; shift
while [ ! -e stopped ]; do "$@"; sleep 0.2; done </dev/null &
read _; touch stopped; kill -QUIT "$(head -n 1 data/postmaster.pid)"; wait; rm -rf "$folder"
"""


@dataclass(frozen=True)
class Postgres:
    port: int
    database: str = "postgres"

    @property
    def url(self):
        return f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/{self.database}"

    @property
    def connection(self):
        """The settings of a managed connection to it."""
        address = {"host": "127.0.0.1", "port": self.port, "database": self.database, "sslMode": "disable"}
        return {"kind": "postgresql", **address, "user": "postgres", "password": PASSWORD}

    @property
    def has_pgvector(self):
        return bool(self.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"))

    def sql(self, statements, parameters=None):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statements, parameters)
            return cursor.fetchall() if cursor.description else None

    def kill(self):
        """`kill -9` of the server, which is then started again and recovers from its log."""
        ((pid_file,),) = self.sql("SELECT pg_read_file('postmaster.pid')")
        os.kill(int(pid_file.split()[0]), signal.SIGKILL)

    def cut_connections(self):
        self.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'sealflow'")

    def answers(self):
        import psycopg

        with suppress(psycopg.OperationalError):
            return bool(self.sql("SELECT 1"))
        return False

    def new_database(self, template=None):
        name = f"test_{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name} TEMPLATE {template.database if template else 'template1'} STRATEGY FILE_COPY")
        return replace(self, database=name)

    def drop(self, database):
        self.sql(f"DROP DATABASE {database.database} WITH (FORCE)")


async def find_programs():
    """The folder of `postgres` and `initdb`: Debian's with pgvector, else conda-forge's, else Debian's without."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"), reverse=True)
    for program in debian:
        if Path("/usr/share/postgresql", program.parts[-3], "extension/vector.control").exists():
            return program.parent
    # The user that root hands over to cannot read root's own cache.
    cache = {"XDG_CACHE_HOME": "/var/cache"} if os.geteuid() == 0 else {}
    with suppress(Unavailable):
        config = Config.load(env=os.environ | cache | {"PATH": ""})
        return (await find_program(config, "postgres", "postgresql + pgvector")).parent
    return debian[0].parent if debian else pytest.skip("PostgreSQL is neither installed nor to be had from conda-forge")


def _memory_folder():
    """Each test copies and drops a database of some 600 files. A container's /dev/shm may be too small for that."""
    is_roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 8 * 1024**3
    return "/dev/shm" if is_roomy else None


@asynccontextmanager
async def running_postgres(durable=True):
    """One that is not `durable` still survives `kill -9`, but not a power cut."""
    programs, server = await find_programs(), Postgres(free_port())
    folder = Path(tempfile.mkdtemp(prefix="postgres-", dir=None if durable else _memory_folder()))
    (folder / "password").write_text(PASSWORD)
    options = {"cwd": folder, "start_new_session": True}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        options |= {"user": 65534, "group": 65534, "extra_groups": []}
        os.chown(folder, 65534, 65534)
    create = [programs / "initdb", "-D", "data", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync"]
    create += ["--auth=scram-sha-256", "--pwfile=password"]
    created = await asyncio.to_thread(subprocess.run, create, capture_output=True, text=True, **options)
    assert created.returncode == 0, created.stderr
    serve = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(server.port), "-k", ""]
    serve += [] if durable else ["-c", "fsync=off", "-c", "full_page_writes=off"]
    with (folder / "log").open("wb") as log:
        command = ["/bin/sh", "-c", _SUPERVISOR, "sh", folder, *serve]
        supervisor = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, **options)

    try:
        await eventually(server.answers)
        # Each connection would hash the password 4096 times. Before version 16 that cannot be changed.
        if server.sql("SELECT current_setting('scram_iterations', true)") != [(None,)]:
            server.sql(f"SET scram_iterations = 1; ALTER ROLE postgres PASSWORD '{PASSWORD}'")
        yield server
    finally:
        await asyncio.to_thread(supervisor.communicate)
