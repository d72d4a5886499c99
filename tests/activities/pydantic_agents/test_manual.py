"""What `docs/reference/pydantic-ai.md` shows works."""

import runpy
import sys

from tests.support.pages import Page
from tests.support.registry import borrowed_names

pytest_plugins = ["sealflow.pytest_plugin"]


def test_the_pages_agent_passes_the_pages_test(sealflow_app, tmp_path, monkeypatch):
    page = Page("docs/reference/pydantic-ai.md", tmp_path)
    page.save("support.py", "agent = Agent(")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.syspath_prepend(tmp_path)
    with borrowed_names():
        tests = runpy.run_path(page.save("test_support.py", "def test_"))
        del sys.modules["support"]
        tests["test_a_refund_waits_for_its_sign_off"](sealflow_app)
