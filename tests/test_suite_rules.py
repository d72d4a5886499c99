"""The rules of the suite itself, tried on a small suite beside a copy of its plugins."""

import shutil
import subprocess
import sys

import pytest

from tests.support.shared import ROOT

SKIPPING = """
import pytest
from tests.support.shared import needs_shared

@needs_shared
def test_with_reference_material(): ...

def test_with_a_missing_program():
    pytest.skip("no such program")
"""
LISTENING = """
import socket

def test_pure(): ...

def test_openly():
    socket.create_server(("127.0.0.1", 0)).close()

def test_unseen():
    getattr(socket, "create_server")(("127.0.0.1", 0)).close()
"""


@pytest.fixture
def report_of(tmp_path):
    support = tmp_path / "clone" / "tests" / "support"
    support.mkdir(parents=True)
    for name in ("shared.py", "skips.py", "tiers.py"):
        shutil.copy(ROOT / "tests" / "support" / name, support)
    shutil.copy(ROOT / "pyproject.toml", tmp_path / "clone")

    def report_of(source, *options):
        (support.parent / "test_it.py").write_text(source)
        command = [sys.executable, "-m", "pytest", "--quiet", *options]
        return subprocess.run(command, cwd=tmp_path / "clone", env={}, capture_output=True, text=True).stdout

    return report_of


def test_in_ci_a_skip_fails_unless_it_is_for_the_reference_material(report_of):
    assert "2 skipped" in report_of(SKIPPING)
    report = report_of(SKIPPING, "--no-skips")
    assert "1 failed, 1 skipped" in report and "FAILED tests/test_it.py::test_with_a_missing_program" in report


def test_a_test_that_listens_is_left_out_of_the_quick_tier_or_else_fails(report_of):
    report = report_of(LISTENING, "-m", "quick")
    assert "1 failed, 1 passed, 1 deselected" in report and "FAILED tests/test_it.py::test_unseen" in report
