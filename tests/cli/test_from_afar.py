"""With a server's address, commands need nothing on this machine, and never fall back on it."""

import argparse
import asyncio
import io
import json
import os
import socket
import sys

import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from sealflow.cli.main import build_parser, main
from tests.support.flows import chain, node
from tests.support.http import SERVICE_KEY, stand_in
from tests.support.people import signed_in
from tests.support.processes import sealflow
from tests.support.servers.certificates import new_certificate

TOKEN = "sf_a-token-that-is-never-shown"
FLOW = chain(node("say", "text", text="hello"))


def commands_of(parser, words=()):
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not groups:
        yield " ".join(words), parser
    for group in groups:
        for word, inner in group.choices.items():
            yield from commands_of(inner, (*words, word))


COMMANDS = dict(commands_of(build_parser()))
ON_THE_FOLDER = {"doctor", "backup", "restore", "migrate", "archive", "keys rotate"}
VERIFIERS = {"verify", "ledger verify", "ledger query"}
NEED_NO_INSTALLATION = VERIFIERS | {"redact", "report", "diff", "regress", "graph", "nodes", "schema", "init"}
SERVERS = {"serve", "worker"}
OF_THE_API = sorted(COMMANDS.keys() - ON_THE_FOLDER - NEED_NO_INSTALLATION - SERVERS)
VALUES = {"JSON|@FILE": "{}", "FOLDER": "folder"}
EXTRAS = {"runs erase": ["--all"]}


def invocation(name):
    """The command with a value for all that it requires. `flow.json` serves as a name, an id and a file."""
    words = name.split()
    for action in COMMANDS[name]._actions:
        if action.required or (action.metavar == "RUN_ID" and not action.option_strings):
            words += [*action.option_strings[:1], VALUES.get(action.metavar, "flow.json")]
    if name == "approver-keys add":
        words[-1] = "key.pub"
    return [*words, *EXTRAS.get(name, ())]


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """`await command(...)` gives the status and the output. It must leave no data folder and show no token."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sealflow.service.telemetry.log_lines.configure_logging", lambda settings: None)
    monkeypatch.setattr("sealflow.cli.event_loop.run", asyncio.run)  # Only the main thread can take signals.
    monkeypatch.setattr("gc.set_threshold", lambda threshold: None)
    monkeypatch.setattr("sealflow.cli.main.build_parser", lambda parser=build_parser(): parser)  # noqa: B008
    monkeypatch.setattr(os, "dup2", lambda *descriptors: None)  # `run` would redirect pytest's own output.
    key = Ed25519PrivateKey.generate().public_key()
    (tmp_path / "key.pub").write_bytes(key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH))
    (tmp_path / "flow.json").write_text(json.dumps(chain(node("call", "sub_workflow", workflowId="other"))))

    def run(words):
        try:
            return main(words)
        except SystemExit as refusal:
            return refusal.code

    async def command(*words):
        with (tmp_path / "stdout").open("w+") as stdout, monkeypatch.context() as patched:
            patched.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a-value")))
            patched.setattr(sys, "stdout", stdout)
            status = await asyncio.to_thread(run, list(words))
        said = (tmp_path / "stdout").read_text() + capfd.readouterr().err
        assert TOKEN not in said
        assert not (tmp_path / ".sealflow").exists()
        return status, said

    return command


async def test_every_command_goes_to_the_server_or_refuses(command, monkeypatch):
    asked = []

    async def refuse(request):
        asked.append(request.headers["Authorization"])
        return web.json_response({"message": "no"}, status=401)

    async with stand_in(refuse) as url:
        monkeypatch.setenv("SEALFLOW_URL", url)
        monkeypatch.setenv("SEALFLOW_TOKEN", TOKEN)
        for name in OF_THE_API:
            asked.clear()
            status, said = await command(*invocation(name))
            assert (status, f"{url} refuses the token" in said, asked) == (2, True, [f"Bearer {TOKEN}"]), (name, said)
        for name in ON_THE_FOLDER | VERIFIERS:
            status, said = await command(*invocation(name))
            assert (status, "SEALFLOW_URL is set" in said) == (2, True), (name, said)
        for name in COMMANDS.keys() - OF_THE_API:
            status, said = await command(*invocation(name), "--url", url, "--token", TOKEN)
            assert (status, "takes no --url" in said) == (2, True), (name, said)
        assert (await command("nodes"))[0] == 0


async def test_a_token_acts_in_its_own_tenant_with_its_own_roles(api, command):
    acme = api.acting(tenant="acme")
    await acme.save(FLOW, "claims")
    viewer = ("--url", f"{api.url}/", "--token", (await signed_in(acme, "ada", "viewer")).token + "\n")
    operator = ("--url", api.url, "--token", SERVICE_KEY)

    assert "claims" in (await command(*viewer, "flows", "list"))[1]
    assert "claims" in (await command("flows", *operator, "list", "--tenant", "acme"))[1]
    assert "claims" not in (await command("flows", "list", *operator))[1]
    assert (await command("flows", "list", *viewer, "--tenant", "default"))[0] == 2
    status, said = await command("tokens", "list", *viewer)
    assert (status, "admin" in said) == (2, True)


async def test_a_run_from_afar_leaves_only_its_trace_which_the_servers_key_verifies(api, command, tmp_path):
    (tmp_path / "flow.json").write_text(json.dumps(FLOW))
    afar = {"SEALFLOW_URL": api.url, "SEALFLOW_TOKEN": SERVICE_KEY, "SIGNING_SECRET": ""}
    done = await sealflow(tmp_path / "data", "run", "flow.json", "--id", "far", "--trace", "far.jsonl", **afar)
    assert (done.returncode, (await api.execution("far"))["status"]) == (0, "completed"), done.stderr
    assert not (tmp_path / "data").exists()

    _, key = await command("keys", "public", "--url", api.url, "--token", SERVICE_KEY)
    assert (await command("verify", "far.jsonl", "--public-key", key.strip()))[0] == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--url", "", "--token", TOKEN], "is not an address"),
        (["--url", TOKEN], "is not an address"),
        (["--url", f"http://ada:{TOKEN}@HOST"], "holds a user or a password"),
        (["--url", f"http://HOST/api?{TOKEN}"], "give only http://127.0.0.1"),
        (["--url", "http://HOST"], "needs a token"),
        (["--url", "http://HOST", "--token", f"{TOKEN}\nmore"], "line break"),
        (["--url", "http://HOST", "--data-dir", "here"], "either --url or --data-dir"),
        (["--url", "http://HOST", "--app", "tools.py"], "--app cannot run on"),
        (["--token", TOKEN], "--token needs --url"),
    ],
)
async def test_wrong_options_are_refused_before_any_request(options, cause, command, service):
    given = [option.replace("HOST", service.url.removeprefix("http://")) for option in options]
    status, said = await command("flows", "push", "flow.json", *given)
    assert (status, cause in said, service.requests) == (2, True, []), said


async def test_a_data_folder_that_is_named_overrides_the_variable(command, monkeypatch, service):
    monkeypatch.setenv("SEALFLOW_URL", service.url)
    for words in (("runs", "list"), ("backup", "copy")):
        status, said = await command(*words, "--data-dir", "elsewhere")
        assert (status, "elsewhere" in said) == (2, True), said


async def test_what_is_wrong_with_the_server_is_named(command, tmp_path):
    reached = []

    async def page(request):
        reached.append(request.path)
        return web.Response(text="<p>Welcome</p>", content_type="text/html")

    async def said_by(url):
        status, said = await command("secrets", "set", "name", "--url", url, "--token", TOKEN)
        assert status
        return said

    async with stand_in(page) as plain, stand_in(page, new_certificate(tmp_path).for_server) as secure:

        async def redirect(request):
            raise web.HTTPTemporaryRedirect(f"{plain}/?{TOKEN}")

        async with stand_in(redirect) as moved:
            assert f"redirects to {plain}, which is not followed" in await said_by(moved)
        assert "is not trusted (self-signed certificate)" in await said_by(secure)
        assert "does not answer in TLS" in await said_by(plain.replace("http", "https"))
        assert not reached
        assert "answers with a web page" in await said_by(plain)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "cannot reach" in await said_by(f"http://127.0.0.1:{closed.getsockname()[1]}")
