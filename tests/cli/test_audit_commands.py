"""The auditor's commands, on one run that an operator made."""

import asyncio
import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from sealflow import load_flow, tool
from sealflow.cli.main import main
from tests.support.flows import call, chain, node
from tests.support.processes import sealflow
from tests.support.runs import sealed_run
from tests.support.shared import ROOT
from tests.support.stand_ins.models import MODEL, model_server
from tests.support.stress.forgery import KEYS, Forgery

HOSTILE = '</td><script>alert("x")</script>'
KEY = KEYS.public.raw.hex()


@tool
def commands_refund(key: str):
    return "paid"


def doubling(factor=2):
    return chain(node("double", "code", code=f"return input.n * {factor}"), node("last", "text"))


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs an offline command in this process, where no signing secret is at hand."""
    monkeypatch.chdir(tmp_path)
    for variable in ("SIGNING_SECRET", "JWT_SECRET", "INTERNAL_SERVICE_SECRET", "SEALFLOW_DATA_DIR"):
        monkeypatch.delenv(variable, raising=False)

    async def run(*arguments):
        status = await asyncio.to_thread(main, list(map(str, arguments)))
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
async def trace(run_flow, tmp_path):
    (tmp_path / "a.jsonl").write_bytes((await run_flow(doubling(), {"n": 21, "who": "Zoë"})).trace)
    return tmp_path / "a.jsonl"


async def test_verify_replays_with_a_public_key_alone_and_leaves_nothing_behind(command, trace, tmp_path):
    forgery = Forgery(trace.read_bytes())
    forgery.find("node_complete", "double")["output"] = 43
    (tmp_path / "forged.jsonl").write_bytes(forgery.signed())
    assert (await command("verify", "forged.jsonl", "--public-key", KEY))[0] == 0
    status, said = await command("verify", trace, "forged.jsonl", "--public-key", KEY, "--replay")
    assert status == 1
    assert "3 nodes recomputed, 0 taken as recorded" in said
    assert "NOT VALID: replay: event 4 differs at node 'double': expected output 42, found 43" in said
    _, said = await command("verify", trace, "forged.jsonl", "--public-key", KEY, "--replay", "--json")
    good, bad = map(json.loads, said.splitlines())
    assert (good["valid"], good["tenantId"], good["replay"]["recomputed"]) == (True, "default", 3)
    assert (bad["valid"], bad["check"], bad["event"]) == (False, "replay", 4)
    assert (await command("verify", trace))[0] == 2
    assert {path.name for path in tmp_path.iterdir()} == {"a.jsonl", "forged.jsonl"}


async def test_a_node_that_was_passed_off_as_timed_out_does_not_pass(command, run_flow, tmp_path):
    forgery = Forgery((await run_flow(chain(node("check", "code", code="return 'fraud'")))).trace)
    result, ending = forgery.find("node_complete", "check"), forgery.events[-1]
    del result["output"], ending["output"]
    result.update(type="node_error", reason="timeout", error="too slow")
    ending.update(type="execution_error", errorNodeId="check", error="too slow")
    (tmp_path / "forged.jsonl").write_bytes(forgery.signed())
    verifying = ("verify", "forged.jsonl", "--public-key", KEY, "--replay")
    status, said = await command(*verifying)
    assert status == 1 and "NOT CHECKED" in said and 'the replay gave: "fraud"' in said
    assert json.loads((await command(*verifying, "--json"))[1])["valid"] is None
    status, said = await command(*verifying, "--allow-unchecked")
    assert status == 0 and "valid, and replayed in part" in said


async def test_newer_rules_are_not_checked_and_do_not_pass(command, trace):
    forgery = Forgery(trace.read_bytes())
    forgery.events[0]["semantics"] += 1
    trace.write_bytes(forgery.signed())
    status, said = await command("verify", trace, "--public-key", KEY, "--replay")
    assert status == 1 and "NOT CHECKED: the seal is valid" in said


@pytest.mark.parametrize(
    ("text", "status"), [(f"\ufeff{KEY.upper()}\r\n{'0' * 64}\r\n", 0), ("0" * 64, 1), (KEY[1:], 2), ("{}", 2)]
)
async def test_a_key_file_is_read_as_people_save_it(command, trace, tmp_path, text, status):
    (tmp_path / "key").write_bytes(text.encode())
    assert (await command("verify", trace, "--public-key", "key"))[0] == status


def test_verify_without_replay_loads_no_engine(trace):
    program = "import sys; from sealflow.cli.main import main; assert not main(sys.argv[1:]); print(*sys.modules)"
    arguments = [sys.executable, "-c", program, "verify", trace, "--public-key", KEY]
    loaded = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "aiohttp", "temporalio", "sqlite3", "asyncio"} & set(loaded)


async def test_redact_needs_no_key_and_a_mistake_loses_nothing(command, trace):
    whole = trace.read_bytes()
    for mistake in ([], ["--node", "dubble"], ["--containing", "nobody"]):
        assert (await command("redact", trace, *mistake, "-o", trace))[0] == 2
    assert trace.read_bytes() == whole
    status, said = await command("redact", trace, "--containing", "zoë", "--containing", "input.n", "-o", trace)
    assert status == 0 and "'input.n' is also in the flow" in said
    assert "Zoë".encode() not in trace.read_bytes()
    assert (await command("verify", trace, "--public-key", KEY))[0] == 1
    status, said = await command("verify", trace, "--public-key", KEY, "--allow-redacted", "--replay")
    assert status == 0 and "not checked: the results of 3 nodes that depend on redacted events" in said


async def test_diff_and_regress_show_where_runs_part(command, run_flow, trace, tmp_path):
    for factor in (2, 3):
        (tmp_path / f"{factor}.json").write_text(json.dumps(doubling(factor)))
        (tmp_path / f"{factor}.jsonl").write_bytes((await run_flow(doubling(factor), {"who": "Zoë", "n": 21})).trace)
    assert [(await command("diff", trace, "2.jsonl"))[0], (await command("regress", "2.json", trace))[0]] == [0, 0]
    status, said = await command("diff", trace, "3.jsonl")
    assert status == 1 and "the runs part at node 'double'" in said and "output 42 in A, 63 in B" in said
    status, said = await command("regress", "3.json", trace)
    assert status == 1 and "output 42 in the record, 63 in the edited flow" in said
    assert (await command("diff", trace, "3.json"))[0] == 2


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.texts.append(data)


async def test_a_report_names_people_tools_and_secrets_and_keeps_their_text_as_text(app, command, settings, tmp_path):
    await settings(SEALFLOW_SECRET_BANK="a value that stays secret")
    nodes = [
        *(node(name, "llm_completion", prompt="Hi") for name in ("ask", "again")),
        node("gate", "human_approval", message="Refund?"),
        call("pay", "commands_refund", {"key": "{{secret:bank}}"}),
    ]
    async with model_server("Hello to you", "Hello to you") as server:
        await settings(**server.settings)
        started = await app.run(load_flow(chain(*nodes) | {"name": HOSTILE}))
    await app.approve(started.id, HOSTILE, user_id="ada")
    run = await sealed_run(app, started.id)
    cost = f"${sum(event['cost'] for event in run.of('model_usage')):.6f}"
    (tmp_path / "run.jsonl").write_bytes(run.trace)

    assert await command("report", "run.jsonl", "-o", "run.html", "--public-key", KEY) == (0, "")
    html = (tmp_path / "run.html").read_text(encoding="utf-8")
    page = Page(html)
    assert {"ada", "approved", HOSTILE, "commands_refund", "bank", f"openai:{MODEL}", "20", cost} <= set(page.texts)
    assert not {"script", "src", "href"} & page.tags
    assert "stays secret" not in html and "paused" not in html and "is valid" in html
    assert (await command("report", "run.jsonl", "-o", "run.html"))[0] == 0
    assert "NOT checked" in (tmp_path / "run.html").read_text(encoding="utf-8")
    assert (await command("report", "run.jsonl", "-o", "other.html", "--public-key", "0" * 64))[0] == 1


async def test_a_report_shows_the_arguments_that_were_signed_off(app, command, tmp_path):
    started = await app.run(
        load_flow(chain(call("pay", "commands_refund", {"key": "order 7812"}, requiresConfirmation=True)))
    )
    await app.approve(started.id, user_id="ada")
    (tmp_path / "run.jsonl").write_bytes((await sealed_run(app, started.id)).trace)
    await command("report", "run.jsonl", "-o", "run.html", "--public-key", KEY)
    assert "order 7812" in (tmp_path / "run.html").read_text(encoding="utf-8")


async def test_an_operator_rotates_forks_erases_and_exports(tmp_path):
    async def operator(*arguments, status=0):
        done = await sealflow(tmp_path / "data", *arguments, SIGNING_SECRET="")
        assert done.returncode == status, done.stderr
        return done.stdout

    flow, kept, keys, archive = (tmp_path / name for name in ("flow.json", "kept.json", "keys.json", "ledger.zip"))
    flow.write_text(json.dumps(chain(node("a", "text"), node("b", "text"))))
    await operator("run", flow, "--id", "first", "--input", '{"n": 1}', "--trace", tmp_path / "first.jsonl")
    await operator("ledger", "checkpoint", "-o", kept)
    new_key = (await operator("keys", "rotate")).decode().strip()
    assert json.loads(await operator("runs", "fork", "first", "--from", "b")) == {"n": 1}
    await operator("verify", tmp_path / "first.jsonl")
    await operator("verify", tmp_path / "first.jsonl", "--public-key", new_key, status=1)
    await operator("runs", "erase", "first", "--node", "a")
    keys.write_bytes(await operator("keys", "list", "--json"))
    await operator("ledger", "export", "-o", archive, "--checkpoint", kept)
    said = await operator("ledger", "verify", archive, "--public-key", keys, "--checkpoint", kept, "--allow-redacted")
    assert b"2 traces" in said and b"redacted: run first" in said
