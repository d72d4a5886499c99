"""A real MySQL on loopback."""

import asyncio
import subprocess
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import pymysql
import pytest

from sealflow.activities.programs import find_program
from sealflow.flows.errors import Unavailable
from sealflow.settings.config import Config
from tests.support.processes import free_port
from tests.support.runs import eventually

PASSWORD = "a-password-for-mysql"
# Its standard input is a pipe from the test process, which closes however that process ends.
_SUPERVISOR = '"$@" </dev/null & read _; kill -9 $!; wait'


@dataclass(frozen=True)
class Mysql:
    port: int

    @property
    def connection(self):
        address = {"host": "127.0.0.1", "port": self.port, "database": "shop", "sslMode": "require"}
        return {"kind": "mysql", **address, "user": "root", "password": PASSWORD}

    def sql(self, statement):
        address = {"host": "127.0.0.1", "port": self.port, "database": "shop"}
        with pymysql.connect(**address, user="root", password=PASSWORD, autocommit=True) as connection:
            (cursor := connection.cursor()).execute(statement)
            return list(cursor.fetchall())

    def answers(self):
        with suppress(pymysql.Error):
            return self.sql("SELECT 1")


@asynccontextmanager
async def running_mysql(folder):
    try:
        program = await find_program(Config.load(), "mysqld", "mysql-server")
    except Unavailable as error:
        pytest.skip(str(error))
    (folder / "first.sql").write_text(f"ALTER USER root@localhost IDENTIFIED BY '{PASSWORD}';\nCREATE DATABASE shop;\n")
    server = Mysql(free_port())
    common = [program, "--no-defaults", "--user=root", f"--datadir={folder / 'data'}", "--performance-schema=OFF"]
    common += ["--innodb-redo-log-capacity=8M", "--skip-log-bin", "--innodb-flush-method=nosync"]
    create = [*common, "--initialize-insecure", f"--init-file={folder / 'first.sql'}"]
    created = await asyncio.to_thread(subprocess.run, create, capture_output=True, text=True)
    assert created.returncode == 0, created.stderr
    serve = [*common, "--bind-address=127.0.0.1", f"--port={server.port}", "--socket=socket", "--mysqlx=OFF"]
    with (folder / "log").open("wb") as log:
        supervisor = subprocess.Popen(["/bin/sh", "-c", _SUPERVISOR, "sh", *serve], stdin=subprocess.PIPE, stderr=log)
    try:
        await eventually(server.answers)
        yield server
    finally:
        await asyncio.to_thread(supervisor.communicate)
