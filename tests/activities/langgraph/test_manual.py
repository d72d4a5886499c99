"""What `docs/reference/langgraph.md` shows works."""

import runpy

import pytest

from tests.support.pages import Page
from tests.support.registry import borrowed_names


@pytest.mark.slow
async def test_the_example_runs_in_python_and_from_the_command_line(app, tmp_path):
    page = Page("docs/reference/langgraph.md", tmp_path)
    with borrowed_names():
        run = await app.run(runpy.run_path(page.save("refunds.py", "class Case"))["refunds"], {"amount": 500})
        await app.answer(run.id, 80)
        assert (await app.wait(run.id)).output == {"amount": 80, "receipt": "refunded 80"}
    assert "refunded 5" in await page.sh("sealflow verify")
