"""What the documentation tells a newcomer to do works."""

import json
import re
import runpy

import pytest

from tests.support.pages import Page
from tests.support.registry import borrowed_names
from tests.support.shared import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


async def test_the_readme_program_runs(tmp_path):
    page = Page("README.md", tmp_path)
    page.save("shop.py", "from sealflow import")
    assert "run.jsonl: valid\n" in await page.sh("sealflow verify")


async def test_the_first_commands_end_in_a_replayed_trace(tmp_path):
    assert "run.jsonl: valid" in await Page("docs/reference/cli.md", tmp_path).sh("sealflow verify run.jsonl")


async def test_the_api_example_streams_to_a_seal(api, tmp_path):
    page = Page("docs/reference/http-api.md", tmp_path, TOKEN=api.token)
    *saving, executing = page.block("text/event-stream", {"localhost:8000": api.url}).strip().split("\n")
    saving[0] = saving[0].replace("curl", "curl -H 'X-Tenant-Id: default'")
    saved = json.loads(await page.run("\n".join(saving)))
    assert "event: seal" in await page.run(f"{saving[0]}\n{executing}", ID=saved["workflow"]["id"])


async def test_the_contributed_node_type_passes_its_test(run_flow, tmp_path):
    page = Page("CONTRIBUTING.md", tmp_path)
    with borrowed_names():
        runpy.run_path(page.save("repeat_text.py", "class RepeatText"))
        await runpy.run_path(page.save("its_test.py", "def test_text_is_repeated"))["test_text_is_repeated"](run_flow)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for name, heading in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not heading or heading in anchors_of(target), f"{name}#{heading}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_index_names_every_page():
    index = (ROOT / "docs/README.md").read_text()
    pages = (page.relative_to(ROOT / "docs") for page in ROOT.glob("docs/**/*.md"))
    assert [page for page in map(str, pages) if f"({page})" not in index] == ["README.md"]
