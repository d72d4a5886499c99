"""The manual's package, as an installed distribution on the path of real processes."""

import json
import os
import tomllib

import pytest

from tests.support.flows import call, chain, node
from tests.support.pages import Page
from tests.support.processes import sealflow
from tests.support.shared import ROOT
from tests.support.stand_ins.models import model_server
from tests.support.stand_ins.providers import AnthropicMessages


def install(site, name, entry_points, **modules):
    """Lays the files out as pip does. Returns the setting that puts them on a process's path."""
    about = site / f"{name.replace('-', '_')}-1.0.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    sections = (
        f"[{group}]\n" + "".join(f"{key} = {value}\n" for key, value in entries.items())
        for group, entries in entry_points.items()
    )
    (about / "entry_points.txt").write_text("".join(sections))
    for module, source in modules.items():
        (site / f"{module}.py").write_text(source)
    return {"PYTHONPATH": f"{ROOT}{os.pathsep}{site}"}


@pytest.fixture
def page(tmp_path):
    page, models = Page("docs/reference/extending.md", tmp_path), Page("docs/reference/models.md", tmp_path)
    project = tomllib.loads(page.block("[project.entry-points"))["project"]
    tools = "from sealflow import tool\n@tool(name='acme.stock')\ndef stock():\n    return 'plenty'\n"
    source = (
        tools
        + Page("docs/reference/python.md", tmp_path).block("class Shorten")
        + models.block("ACME = Provider(")
        + models.block("def build(")
    )
    page.settings = install(tmp_path / "site", project["name"], project["entry-points"], sealflow_acme=source)
    return page


async def test_its_tool_type_and_providers_work_with_no_app(page):
    asking = node("ask", "llm_completion", model="acme:large", prompt="Is {{steps.stock}} enough?")
    again = node("again", "llm_completion", model="acme-messages:small", prompt="Sure?")
    flow = chain(call("stock", "acme.stock"), asking, again, node("cut", "shorten", text="{{content}}", maxLength=3))
    (page.folder / "flow.json").write_text(json.dumps(flow))
    async with model_server("It is") as chat, model_server("Yes indeed", wire=AnthropicMessages()) as messages:
        urls = {"ACME_BASE_URL": chat.url, "ACME_MESSAGES_URL": messages.origin}
        printed = await page.run("sealflow run flow.json --trace run.jsonl", ACME_API_KEY="the-key-of-acme", **urls)
    assert json.loads(printed) == {"text": "Yes"}
    (first,), (second,) = chat.requests, messages.requests
    assert (first.body["model"], first.headers["Authorization"]) == ("large", "Bearer the-key-of-acme")
    assert "Is plenty enough?" in json.dumps(first.body)
    assert (second.body["model"], second.headers["Authorization"]) == ("small", "Bearer the-key-of-acme")
    await page.run("sealflow verify run.jsonl --replay")


async def test_a_registry_of_ones_own_has_them_too_and_may_not_reuse_their_names(page):
    (page.folder / "own.py").write_text("""
from sealflow import RegistrationError, Sealflow, tool

registry = Sealflow(tools=[]).runtime.registry
print(*registry.tools, "shorten" in registry.node_types)
try:
    Sealflow(tools=[tool(name="acme.stock", register=False)(lambda: 0)])
except RegistrationError as error:
    print(error)
""")
    having, refusal = (await page.run("python own.py")).splitlines()
    assert having == "acme.stock True"
    assert refusal.startswith("two tools are called 'acme.stock': sealflow_acme.stock")


@pytest.mark.parametrize(
    ("group", "target", "source", "cause"),
    [
        ("tools", "broken", "import no_such_library", "No module named 'no_such_library'"),
        ("nodes", "broken", "", "the module broken declares nothing"),
        ("providers", "broken:IT", "IT = 'acme'", "'acme' is not a Provider"),
    ],
)
async def test_a_broken_package_is_named(tmp_path, group, target, source, cause):
    path = install(tmp_path / "site", "sealflow-broken", {f"sealflow.{group}": {"it": target}}, broken=source)
    done = await sealflow(tmp_path / "data", "nodes", **path)
    said = done.stderr.decode()
    assert done.returncode and "the package sealflow-broken 1.0" in said and cause in said and "Traceback" not in said


async def test_a_server_does_not_start_with_a_package_that_takes_a_built_in_name(tmp_path):
    source = "from sealflow import Provider\nIT = Provider('openai', url='https://acme.example')"
    path = install(tmp_path / "site", "sealflow-broken", {"sealflow.providers": {"it": "broken:IT"}}, broken=source)
    done = await sealflow(tmp_path / "data", "worker", **path)
    assert done.returncode and b"two providers are called 'openai': sealflow's own and broken.IT" in done.stderr


async def test_verifying_loads_no_package(tmp_path, run_flow):
    (tmp_path / "run.jsonl").write_bytes((await run_flow(chain())).trace)
    path = install(tmp_path / "site", "sealflow-broken", {"sealflow.tools": {"it": "broken"}}, broken="1 / 0")
    assert (await sealflow(tmp_path / "data", "verify", tmp_path / "run.jsonl", **path)).returncode == 0
    replayed = await sealflow(tmp_path / "data", "verify", tmp_path / "run.jsonl", "--replay", **path)
    assert b"sealflow-broken" in replayed.stderr and b"NOT VALID" not in replayed.stdout + replayed.stderr


async def test_the_manuals_program_with_its_own_tools_runs(tmp_path):
    (tmp_path / "flow.json").write_text(json.dumps(chain(call("it", "refund"))))
    printed = await Page("docs/reference/extending.md", tmp_path).python("async def rehearse")
    assert printed == "{'order': '7812', 'paid': False}\n"
