from typing import TYPE_CHECKING, Literal

from sealflow.cli.arguments import DONE, Arguments, Commands

if TYPE_CHECKING:
    from sealflow.service.client.api import Api
    from sealflow.service.replies.common import MissingCodeWarning
    from sealflow.service.replies.requests import Decided


def register(commands: Commands) -> None:
    parsers = {}
    for action in (approve, reject, answer, delegate, escalate):
        continues = action not in (delegate, escalate)
        parser = parsers[action] = commands.add(f"runs {action.__name__}", action, app=continues)
        parser.add_argument("run_id", metavar="RUN_ID")
        parser.add_argument("--request", metavar="ID|NODE", help="which one, if several are open")
    parsers[approve].add_argument("--comment")
    parsers[reject].add_argument("--reason", "--comment", dest="comment")
    for parser in (parsers[approve], parsers[reject]):
        parser.add_argument("--sign", metavar="KEY", help="show the vote, and sign it with this enrolled SSH key")
        parser.add_argument("--yes", action="store_true", help="sign without asking")
    parsers[answer].add_argument("--input", metavar="JSON|@FILE", required=True, help="the values, by field")
    parsers[delegate].add_argument("--to", metavar="USER", required=True, help="your own name takes it back")
    parsers[delegate].add_argument("--comment")
    parsers[escalate].add_argument("--to", metavar="USER", required=True, action="append", help="may be repeated")
    parsers[escalate].add_argument("--reason")


async def _request(api: "Api", arguments: Arguments, kind: Literal["approval", "input"] | None) -> str:
    from sealflow.service.client.api import run_path
    from sealflow.service.runs.choosing import choose_request

    waiting = (await api.call("GET", run_path(arguments.run_id, "requests"), request=arguments.request))["requests"]
    return choose_request(waiting, kind, arguments.request)


async def continue_run(api: "Api", arguments: Arguments, reply: "MissingCodeWarning") -> int:
    """Follow up on a recorded decision. Without a server, this process continues the run."""
    from sealflow.cli.output import say
    from sealflow.cli.watching import conclude, watch

    if "warning" in reply:
        say(reply["warning"])
    elif api.is_own:
        conclude(await watch(api, arguments.run_id, owned=False), arguments)
    return DONE


async def _vote(arguments: Arguments, act: str) -> int:
    from sealflow.cli.asking import approval_path, signature_for
    from sealflow.cli.connection import connect
    from sealflow.cli.output import say

    async with connect(arguments) as api:
        approval_id, vote = await _request(api, arguments, "approval"), {"comment": arguments.comment}
        if arguments.sign is not None:
            request = (await api.call("GET", approval_path(approval_id)))["approval"]
            vote["signature"] = await signature_for(
                api, request, arguments.sign, approved=act == "approve", confirm=not arguments.yes
            )
        reply: Decided = await api.call("POST", approval_path(approval_id, act), vote)
        approval = reply["approval"]
        say(f"{approval['nodeId']}: {approval['status']} ({approval['approvalProgress']} approvals)")
        return await continue_run(api, arguments, reply)


async def approve(arguments: Arguments) -> int:
    """Approve what a run waits for, as $SEALFLOW_USER or else $USER."""
    return await _vote(arguments, "approve")


async def reject(arguments: Arguments) -> int:
    """Reject what a run waits for, as $SEALFLOW_USER or else $USER."""
    return await _vote(arguments, "reject")


async def answer(arguments: Arguments) -> int:
    """Answer a run's request for input."""
    from sealflow.cli.connection import connect
    from sealflow.cli.inputs import read_value
    from sealflow.service.client.api import run_path

    values = read_value(arguments.input, "--input")
    async with connect(arguments) as api:
        path = run_path(arguments.run_id, "data-requests", await _request(api, arguments, "input"))
        return await continue_run(api, arguments, await api.call("POST", path, {"values": values}))


async def delegate(arguments: Arguments) -> int:
    """Hand your part in a run's approval or request for input to another user."""
    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        path = f"/api/workflows/requests/{await _request(api, arguments, None)}/delegate"
        await api.call("POST", path, {"to": arguments.to, "comment": arguments.comment})
    return DONE


async def escalate(arguments: Arguments) -> int:
    """Add approvers to a run's approval. You stay one of them."""
    from sealflow.cli.asking import approval_path
    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        path = approval_path(await _request(api, arguments, "approval"), "escalate")
        await api.call("POST", path, {"escalateTo": arguments.to, "reason": arguments.reason})
    return DONE
