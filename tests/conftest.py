"""One real sealflow, on embedded Temporal and SQLite, serves all the tests of a process."""

import os
from functools import partial

import pytest

from sealflow import Sealflow
from sealflow.service.api.server import listen, serving
from tests.support.connections import Tenant
from tests.support.http import Client, new_session
from tests.support.people import new_tenant
from tests.support.processes import SETTINGS
from tests.support.runs import fork_to_end, run_to_end
from tests.support.servers.postgres import running_postgres
from tests.support.settings import change_settings, changed_settings
from tests.support.stand_ins.bank import running_bank
from tests.support.stand_ins.services import recording

# Without credentials, the cloud SDKs ask the machine's metadata service for some. Tests call only their own servers.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
DATABASE = os.environ.get("TEST_DATABASE", "sqlite")


def pytest_collection_modifyitems(items):
    """The pass on PostgreSQL leaves out the tests that would only do the same again."""
    if DATABASE != "sqlite":
        items[:] = [item for item in items if "database" in item.fixturenames]


@pytest.fixture(scope="session", params=[DATABASE])
async def database(request):
    """`database()` gives the settings for a new, empty database of the kind under test."""
    if request.param == "sqlite":
        yield dict
    else:
        async with running_postgres() as server:
            yield lambda: {"SEALFLOW_DATABASE_URL": server.new_database().url}


@pytest.fixture(scope="session")
async def app(tmp_path_factory, database):
    async with Sealflow(
        tmp_path_factory.mktemp("app") / "data", resume_all=True, settings=SETTINGS | database()
    ) as app:
        yield app


@pytest.fixture
def run_flow(app):
    """`await run_flow(document, input)` gives an Outcome whose trace has been checked."""
    return partial(run_to_end, app)


@pytest.fixture
def forked(app):
    """`await forked(parent, node_id, document, run_input=...)` gives the Outcome of a fork."""
    return partial(fork_to_end, app)


@pytest.fixture(scope="session")
async def api(app):
    """A client of that sealflow's HTTP API, with the service key, in the tenant `default`."""
    async with serving(app.runtime, listen("127.0.0.1", 0)) as endpoint, new_session() as session:
        yield Client(session, endpoint.url)


@pytest.fixture
def settings(app):
    """`settings(NAME="value")` changes that sealflow's settings for one test."""
    with changed_settings(app.runtime.config):
        yield partial(change_settings, app.runtime.config)


@pytest.fixture(scope="session")
async def postgres():
    """A real PostgreSQL on loopback. `postgres.new_database()` gives an empty database on it."""
    async with running_postgres() as server:
        yield server


@pytest.fixture
def tenant(api):
    """A tenant of the test's own, in which it sets up connections and runs flows."""
    return Tenant(new_tenant(api).acting(user="tester"))


@pytest.fixture
async def bank():
    """An outside HTTP service that counts its effects."""
    async with running_bank() as running:
        yield running


@pytest.fixture
async def service():
    """An outside HTTP service that records its requests."""
    async with recording() as recorder:
        yield recorder
