"""A pytest plugin that says which tests run on what: the driver or Temporal, PostgreSQL, and the quick tier."""

import inspect
import os
import sys
import traceback
from functools import cache
from types import CodeType

import pytest

from tests.support.shared import ROOT

DATABASE = os.environ.get("TEST_DATABASE", "sqlite")
_ON_THE_DRIVER = {"activities", "flows", "replay"}
"""The folders whose subject does not depend on Temporal."""
_STARTS_A_SERVER = {"Sealflow", "EmbeddedTemporal", "subprocess", "create_subprocess_exec"}
_STARTS_A_SERVER |= {"TCPSite", "create_server", "start_server", "listen", "serve"}
"""Names by which test code starts a program or listens on a port. The guard finds whatever this list misses."""
_NO_SQL_OF_THEIR_OWN = {"dashboard", "agentspec", "integrations", "sandbox", "text", "user_code"}
_NO_SQL_OF_THEIR_OWN |= {"test_real_model.py", "test_reference_server.py", "test_pooler.py"}
"""Folders and files of tests that PostgreSQL would show nothing new about."""
_servers_started = []


def _folders(item):
    return item.path.relative_to(ROOT / "tests").parts


def runs_on_temporal(item):
    """Whether the `app` of this test is on a real Temporal."""
    return DATABASE != "sqlite" or "temporal" in item.fixturenames or _folders(item)[0] not in _ON_THE_DRIVER


def _worth_repeating_on_postgres(items):
    """The cases of a node's test differ in what the node computes, and not in their SQL, so the first is enough.

    Knowledge nodes compute in SQL. The dashboard reaches the store only by routes that the service's tests call.
    """
    seen = set()
    for item in items:
        folders, function = _folders(item), (item.path, item.originalname)
        is_further_case = function in seen and folders[0] in _ON_THE_DRIVER and "knowledge" not in folders
        if "database_server" in item.fixturenames and not (is_further_case or _NO_SQL_OF_THEIR_OWN & set(folders)):
            seen.add(function)
            yield item


def _names_in(code):
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


@cache
def _starts_a_server(function):
    """Whether it has one of those names in it, or reaches a function or class of the tests that has."""
    pending, seen = [function], set()
    while pending:
        found = pending.pop()
        if not (inspect.isfunction(found) or inspect.isclass(found)) or found in seen:
            continue
        seen.add(found)
        if not found.__module__.startswith("tests.") or found.__module__ == "tests.support.apps":
            continue
        if inspect.isclass(found):
            pending += [*vars(found).values(), *found.__bases__]
            continue
        found = inspect.unwrap(found)
        names = _names_in(found.__code__)
        if names & _STARTS_A_SERVER:
            return True
        pending += [found.__globals__.get(name) for name in names]
    return False


def _is_quick(item):
    if item.get_closest_marker("slow") or ("app" in item.fixturenames and runs_on_temporal(item)):
        return False
    fixtures = [definitions[-1].func for definitions in item._fixtureinfo.name2fixturedefs.values()]
    return DATABASE == "sqlite" and not any(map(_starts_a_server, [item.function, *fixtures]))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    if DATABASE != "sqlite":
        items[:] = _worth_repeating_on_postgres(items)
    for item in filter(_is_quick, items):
        item.add_marker("quick")


def _note_servers(event, arguments):
    if event == "socket.bind":
        _servers_started.append(f"listens on {arguments[1]}")
    elif event == "subprocess.Popen":
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
        # A node may start its sandbox, or the process that reads a document. A worker starts its lease's keeper.
        if not any(module.startswith(("sealflow.activities.", "sealflow.store.lease_keeper")) for module in modules):
            _servers_started.append(f"starts {arguments[0]}")


def pytest_configure():
    sys.addaudithook(_note_servers)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    _servers_started.clear()
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """The guard. It is on in every run, so the tier cannot drift while nobody runs it."""
    yield
    if _servers_started and item.get_closest_marker("quick"):
        pytest.fail(f"this test is in the quick tier, but it {_servers_started[0]}: give it @pytest.mark.slow")
