import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from sealflow.cli.arguments import DONE, FAILED, WAITING, Arguments, Commands
from sealflow.cli.inputs import read_value
from sealflow.flows.errors import NotFound, SealflowError

if TYPE_CHECKING:
    from sealflow.service.replies.policies import PolicyHistory, PolicySaved, PolicyVerdict

_PATH = "/api/admin/policy"


def register(commands: Commands) -> None:
    commands.add("policy set", replace, sets_up=True).add_argument("file", metavar="FILE", type=Path)
    parser = commands.add("policy show", show)
    parser.add_argument("--version", type=int, help="an earlier version")
    parser.add_argument("--history", action="store_true", help="list the versions")
    parser = commands.add("policy test", try_on, sets_up=True)
    parser.add_argument("file", metavar="FILE", type=Path, nargs="?", help="default: the tenant's policy")
    for option in ("--tool", "--host", "--model", "--node-type"):
        parser.add_argument(option, metavar="NAME")
    parser.add_argument("--arguments", metavar="JSON|@FILE", default="{}")
    parser.add_argument("--json", action="store_true")


def _text_of(path: Path) -> str:
    try:
        data = path.expanduser().read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise SealflowError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SealflowError(f"{path} is not UTF-8: save it as that") from None


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


async def replace(arguments: Arguments) -> int:
    """Set the rules that every effect of the tenant must pass, from now on and also in open runs."""
    from sealflow.cli.connection import connect

    text = _text_of(arguments.file)
    async with connect(arguments) as api:
        saved: PolicySaved = await api.call("PUT", _PATH, {"text": text})
    _warn(saved["warnings"])
    print(f"version {saved['policy']['version']} is in force, with the digest {saved['policy']['digest']}")
    return DONE


async def show(arguments: Arguments) -> int:
    """Print the tenant's policy, as it was written."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import print_table

    async with connect(arguments) as api:
        history: PolicyHistory = await api.call(
            "GET", _PATH, upTo=arguments.version, limit=100 if arguments.history else 1
        )
    versions = history["versions"]
    if arguments.history:
        rows = [(one["version"], one["setAt"], one["setBy"] or "-", one["digest"]) for one in versions]
        print_table([("VERSION", "SET AT", "BY", "DIGEST"), *rows])
    elif arguments.version and [one["version"] for one in versions] != [arguments.version]:
        raise NotFound(f"the policy has no version {arguments.version}: --history lists those that it has")
    else:
        print(versions[0]["text"].rstrip() if versions else "rules: []")
    return DONE


async def try_on(arguments: Arguments) -> int:
    """Say what a policy would do about one effect: allow it (status 0), ask people (3) or refuse it (1)."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import print_json

    effect = {
        "text": arguments.file and _text_of(arguments.file),
        "tool": arguments.tool,
        "host": arguments.host,
        "model": arguments.model,
        "nodeType": arguments.node_type or "",
        "arguments": read_value(arguments.arguments, "the arguments"),
    }
    async with connect(arguments) as api:
        found: PolicyVerdict = await api.call("POST", f"{_PATH}/test", effect)
    if arguments.json:
        print_json(found)
    else:
        _warn(found["warnings"])
        print("\n".join(f"{one['verdict']}: {one['reason']}" for one in found["rules"]) or "allowed: no rule applies")
    return {"allowed": DONE, "approval": WAITING, "refused": FAILED}[found["verdict"]]
