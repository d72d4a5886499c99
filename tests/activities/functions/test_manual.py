"""What `docs/reference/functions.md` shows works."""

import runpy

from tests.support.pages import Page
from tests.support.registry import borrowed_names


async def test_the_first_function_runs_by_itself_and_in_a_document(app, run_flow, tmp_path):
    page = Page("docs/reference/functions.md", tmp_path)
    with borrowed_names():
        run = await app.run(
            runpy.run_path(page.save("claims.py", "class Payment"))["claim"], {"number": "1", "amount": 12_000}
        )
        await app.approve(run.id)
        assert (await app.wait(run.id)).output == {"id": "pay-1", "amount": 12_000}
        assert (await run_flow(page.data("type: function"), {"number": "2", "amount": 5})).output["id"] == "pay-2"
