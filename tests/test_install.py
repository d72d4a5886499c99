"""The wheel needs nothing of the checkout, and the tutorial and the guides work for someone who has only the wheel."""

import json
import os
import re

import pytest

from tests.support.flows import chain, node
from tests.support.installs import Install
from tests.support.readers import Reader
from tests.support.shared import ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout"),
]
PRODUCTION = ROOT / "docs/guides/go-to-production.md"
PAGES = [ROOT / "docs/tutorial.md", *sorted({*ROOT.glob("docs/guides/*.md")} - {PRODUCTION})]
ASKING = """
import sealflow

@sealflow.flow
async def asking() -> str:
    return await sealflow.ask_model("Hello")
"""


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    return Install((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "install")


@pytest.fixture
def reader(install, tmp_path):
    with Reader(install, tmp_path) as reader:
        yield reader


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
async def test_a_page_can_be_followed(reader, page):
    await reader.follow(page)


async def test_the_guide_to_production_can_be_followed(reader, postgres, temporal, tmp_path):
    reader.variables["SEALFLOW_TASK_QUEUE"] = tmp_path.name
    servers = {"postgresql://sealflow:PASSWORD@db/sealflow": f"'{postgres.new_database().url}'"}
    await reader.follow(PRODUCTION, servers | {"temporal:7233": temporal.address})


async def test_the_drawn_template_does_what_init_says_comes_next(reader):
    printed = await reader.run("pip install pytest\nsealflow init drawn --dir 'my shop'")
    printed = await reader.run("\n".join(re.findall(r"^  (.*)", printed, re.MULTILINE)))
    assert "Your price is 108.00 EUR." in printed and "2 passed" in printed


async def test_missing_extras_are_named_before_the_first_effect(reader):
    flow = chain(node("script", "code", language="python", code="1"), node("ask", "llm_completion", prompt="Hello"))
    (reader.project / "flow.json").write_text(json.dumps(flow))
    (reader.project / "asking.py").write_text(ASKING)
    printed = await reader.run(
        "sealflow run flow.json; sealflow run asking --app asking.py; sealflow runs list --json", check=False
    )
    assert "'script': it needs the extra 'scripts'. Fix: pip install 'sealflow[models,scripts]'" in printed
    assert "'asking': it needs the extra 'models'. Fix: pip install 'sealflow[models]'" in printed
    assert printed.endswith("[]\n")
