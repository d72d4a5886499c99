"""A pytest plugin. With `--no-skips`, a test that is skipped fails, unless it needs the absent `../shared`."""

import os

import pytest

from tests.support.shared import SHARED, needs_shared


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail what is skipped, except for a missing ../shared")


@pytest.fixture(scope="session", autouse=True)
def options_stay_in_this_session():
    """Some tests start pytest in an example's folder, where this plugin's option is unknown."""
    os.environ.pop("PYTEST_ADDOPTS", None)


def _fail_if_skipped(node, report):
    is_excused = not SHARED.is_dir() and needs_shared.mark in node.iter_markers()
    if report.skipped and node.config.getoption("no_skips") and not is_excused:
        reason = vars(report).pop("wasxfail") if hasattr(report, "wasxfail") else report.longrepr[2]
        report.outcome, report.longrepr = "failed", f"--no-skips allows no skip. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped(item, (yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped(collector, (yield))
