"""Each test has its own sealflow, store and task queue. Only servers that hold no settings of ours are shared."""

import gc
import os
import secrets
from contextlib import asynccontextmanager
from functools import partial

import pytest

from tests.support.apps import App
from tests.support.connections import Tenant
from tests.support.http import Client, new_session
from tests.support.people import new_tenant
from tests.support.replies.checking import start_checking
from tests.support.runs import fork_to_end, run_to_end
from tests.support.servers.postgres import running_postgres
from tests.support.servers.temporal import running_temporal
from tests.support.stand_ins.bank import running_bank
from tests.support.stand_ins.services import recording
from tests.support.stores import store_template
from tests.support.tiers import DATABASE, runs_on_temporal

# Without credentials, the cloud SDKs ask the machine's metadata service for some. Tests call only their own servers.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}


def pytest_collection_finish():
    """Every library is loaded by now, and the garbage collector need not walk them again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def check_replies(tmp_path_factory):
    return start_checking(tmp_path_factory.mktemp("replies"))


@pytest.fixture(autouse=True)
def replies_fit_their_models(check_replies):
    """A test fails if any reply that sealflow sent meanwhile, from any process, is not as its route declares."""
    yield
    assert not (misfits := check_replies()), "\n".join(misfits)


@pytest.fixture(scope="session", params=[DATABASE])
def database_server(request):
    return request.getfixturevalue("postgres") if request.param == "postgresql" else None


@pytest.fixture(scope="session")
def database(database_server):
    """`database()` gives the settings for a new, empty database of the kind under test."""
    return lambda: {"SEALFLOW_DATABASE_URL": database_server.new_database().url} if database_server else {}


@pytest.fixture(scope="session")
async def temporal(tmp_path_factory):
    """The one Temporal of this process. A test that names it has its `app` on it, whatever its folder."""
    async with running_temporal(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture(scope="session")
async def new_app(tmp_path_factory, database_server):
    """`async with new_app() as app` is for a fixture that makes something once, for several tests to read."""
    copy_store = await store_template(tmp_path_factory.mktemp("template"), database_server)

    @asynccontextmanager
    async def new_app(temporal=None):
        data_dir = tmp_path_factory.getbasetemp() / "apps" / secrets.token_hex(6)
        with copy_store(data_dir) as settings:
            async with App(data_dir, settings, temporal) as app:
                yield app

    return new_app


@pytest.fixture
def app_temporal(request):
    return request.getfixturevalue("temporal") if runs_on_temporal(request.node) else None


@pytest.fixture
async def app(new_app, app_temporal):
    async with new_app(app_temporal) as app:
        yield app


@pytest.fixture
def run_flow(app):
    """`await run_flow(document, input)` gives an Outcome whose trace has been checked."""
    return partial(run_to_end, app)


@pytest.fixture
def forked(app):
    """`await forked(parent, node_id, document, run_input=...)` gives the Outcome of a fork."""
    return partial(fork_to_end, app)


@pytest.fixture
async def api(app):
    """A client of that sealflow's HTTP API, with the service key, in the tenant `default`."""
    async with new_session() as session:
        yield Client(session, await app.serve())


@pytest.fixture
def settings(app):
    """`await settings(NAME="value")` restarts the test's sealflow with that setting. Its store and URL stay."""
    return app.restart


@pytest.fixture(scope="session")
async def postgres():
    """A real PostgreSQL on loopback. `postgres.new_database()` gives an empty database on it."""
    async with running_postgres(durable=False) as server:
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
