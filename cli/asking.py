"""Puts a run's requests to the person at the terminal, or tells them how to answer later."""

import asyncio
import os
import shlex
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sealflow.cli.awaited import requests_among, show_events
from sealflow.cli.output import as_json, plain, say
from sealflow.flows.checks.answers import SECRET_TYPES
from sealflow.flows.errors import SealflowError, Unavailable
from sealflow.flows.values import as_text, decode
from sealflow.service.client.api import Api, run_path
from sealflow.service.client.ssh_signing import ssh_signature
from sealflow.service.replies.requests import AnyRequest, Approval, Decided, InputRequest
from sealflow.service.replies.runs import RunSummary
from sealflow.tracing.approvers.statements import statement


def at_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def approval_path(approval_id: str, *act: str) -> str:
    return "/".join(("/api/workflows/approvals", approval_id, *act))


def show(request: AnyRequest) -> None:
    if request["kind"] == "input":
        say(f"{request['nodeId']}: {request['title'] or 'input needed'}\n{request['description'] or ''}".rstrip())
    else:
        named = [*request["requiredApprovers"], *(f"the group {group}" for group in request["waitingForGroups"])]
        say(f"{request['nodeId']}: {request['message']}" + (f" (for {', '.join(named)})" if named else ""))
    if request["arguments"] is not None:
        say(as_json(request["arguments"]).decode().rstrip())


def explain(execution: RunSummary, options: str) -> None:
    """Say how to answer. `options` are those that the answering command needs too."""
    run_id, waiting = shlex.quote(execution["id"]), requests_among(execution["waiting_for"])
    show_events(execution["waiting_for"])
    if execution["status"] == "paused":
        say(f"  sealflow runs resume {run_id}{options}")
    for request in waiting:
        show(request)
        target = run_id + (f" --request {request['id']}" if len(waiting) > 1 else "")
        if request["kind"] == "input":
            blanks = as_text(dict.fromkeys((request["schema"] or {}).get("properties", ()), "..."))
            say(f"  sealflow runs answer {target} --input {shlex.quote(blanks)}{options}")
        else:
            say(f"  sealflow runs approve {target}{' --sign KEY' * request['signed']}{options}")
            say(f"  sealflow runs reject {target} --reason TEXT{options}")


async def ask(api: Api, request: AnyRequest) -> bool:
    """Ask the user to decide a request. Returns False if they leave it for later, or may not decide it."""
    show(request)
    with suppress(EOFError):
        while True:
            try:
                if request["kind"] == "input":
                    return await _ask_for_input(api, request)
                return await _ask_for_approval(api, request)
            except Unavailable:
                raise
            except SealflowError as error:
                say(str(error))
                waiting = requests_among((await api.run(request["executionId"]))["waiting_for"])
                if all(other["id"] != request["id"] for other in waiting):
                    return True
                if request["kind"] == "approval":
                    return False
    say("")
    return False


async def _ask_for_approval(api: Api, request: Approval) -> bool:
    while (said := (await _prompt("Approve? [yes/no/later] ")).strip().lower()) not in ("y", "yes", "n", "no"):
        if said in ("l", "later"):
            return False
    comment = None if said[0] == "y" else await _prompt("Reason: ") or None
    vote: dict[str, Any] = {"digest": request["digest"], "comment": comment}
    if request["signed"] and said[0] == "y":
        key_file = (await _prompt("It must be signed. The file of your SSH key: ")).strip()
        vote["signature"] = await signature_for(api, request, key_file, approved=True)
    decided: Decided = await api.call(
        "POST", approval_path(request["id"], "approve" if said[0] == "y" else "reject"), vote
    )
    return decided["approval"]["status"] != "pending"


async def signature_for(
    api: Api, request: Approval, key_file: str, *, approved: bool, confirm: bool = True
) -> dict[str, str]:
    """Show a vote's statement, and sign it. It is made here, so that a server cannot choose the verdict."""
    me = await api.call("GET", "/api/me")
    if me["userId"] is None:
        raise SealflowError("a signature needs a name: set SEALFLOW_USER")
    signed = statement(me["tenant"], request["executionId"], request, me["userId"], approved=approved)
    sys.stderr.flush()
    sys.stderr.buffer.write(signed)
    sys.stderr.buffer.flush()
    if confirm and not await _agrees_to_sign():
        raise SealflowError("nothing was signed")
    return await ssh_signature(key_file, signed)


async def _agrees_to_sign() -> bool:
    if not at_a_terminal():
        raise SealflowError("there is no terminal at which to confirm this: give --yes to sign it unasked")
    with suppress(EOFError):
        return (await _prompt("Sign exactly this? [yes/no] ")).strip().lower() in ("y", "yes")
    return False


async def _ask_for_input(api: Api, request: InputRequest) -> bool:
    schema = request["schema"] or {}
    hidden = {field["name"] for field in request["fields"] or () if field["type"] in SECRET_TYPES}
    values: Any = {} if schema.get("properties") else _read(await _prompt("Answer, as JSON: "), {})
    for name, member in schema.get("properties", {}).items():
        member = member if isinstance(member, dict) else {}
        hint = "/".join(map(as_text, member["enum"])) if "enum" in member else as_text(member.get("type", "JSON"))
        default = f" [{as_text(member['default'])}]" if "default" in member else ""
        if text := await _prompt(f"{member.get('title', name)} ({hint}){default}: ", echo=name not in hidden):
            values[name] = text if request["fields"] else _read(text, member)
    await api.call("POST", run_path(request["executionId"], "data-requests", request["id"]), {"values": values})
    return True


def _read(text: str, schema: dict[str, Any]) -> Any:
    if schema.get("type") != "string" and text not in schema.get("enum", ()):
        with suppress(ValueError):
            return decode(text)
    return text


async def _prompt(question: str, *, echo: bool = True) -> str:
    """Read a line as `input` does, but without blocking the event loop, so the run goes on and can be cancelled."""
    loop, terminal = asyncio.get_running_loop(), sys.stdin.fileno()
    typed = asyncio.Event()
    with _echoing(terminal, echo):
        print(plain(question), end="", file=sys.stderr, flush=True)
        loop.add_reader(terminal, typed.set)
        try:
            await typed.wait()
        finally:
            loop.remove_reader(terminal)
            os.set_blocking(terminal, True)  # The loop made it non-blocking, and stdout shares the terminal.
    if not (line := os.read(terminal, 65_536)):
        raise EOFError
    return line.decode(errors="replace").removesuffix("\n")


@contextmanager
def _echoing(terminal: int, echo: bool) -> Iterator[None]:
    before = termios.tcgetattr(terminal)
    if not echo:
        termios.tcsetattr(
            terminal, termios.TCSANOW, [*before[:3], before[3] & ~termios.ECHO | termios.ECHONL, *before[4:]]
        )
    try:
        yield
    finally:
        termios.tcsetattr(terminal, termios.TCSANOW, before)
