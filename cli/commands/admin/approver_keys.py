from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from sealflow.cli.arguments import DONE, Arguments, Commands
from sealflow.flows.errors import SealflowError

if TYPE_CHECKING:
    from sealflow.service.replies.approver_keys import ApproverKeyEnrolled

_PATH = "/api/approver-keys"
_MOST_BYTES = 20_000


def register(commands: Commands) -> None:
    adding = commands.add("approver-keys add", add, sets_up=True)
    adding.add_argument("key", type=Path, metavar="KEY.pub", help="the public half of your SSH key")
    adding.add_argument("--name", help="such as the device that holds it")
    listing = commands.add("approver-keys list", list_keys)
    listing.add_argument("--all", action="store_true", help="everyone's")
    listing.add_argument("--json", action="store_true")
    commands.add("approver-keys remove", remove).add_argument("key_id", metavar="KEY_ID")


async def add(arguments: Arguments) -> int:
    """Enrol your SSH key for signing votes, and print the line to hand to an auditor."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import plain, say
    from sealflow.cli.trust import first_bytes
    from sealflow.tracing.approvers.key_list import line_for
    from sealflow.tracing.approvers.keys import ApproverKey
    from sealflow.tracing.encodings import as_text

    # It is parsed here, so that a private key which is named by mistake never leaves this machine.
    try:
        key = ApproverKey.parse(as_text(first_bytes(arguments.key, _MOST_BYTES)))
    except ValueError as error:
        raise SealflowError(f"{arguments.key} cannot be enrolled: {error}") from None
    async with connect(arguments) as api:
        reply: ApproverKeyEnrolled = await api.call("POST", _PATH, {"publicKey": str(key), "name": arguments.name})
    user_id = reply["key"]["userId"]
    say(f"key {reply['key']['id']} ({key.fingerprint}) is enrolled for {user_id}. Hand this line to your auditor:")
    print(plain(line_for(user_id, key)))
    return DONE


async def list_keys(arguments: Arguments) -> int:
    """List your passkeys and SSH keys."""
    from sealflow.cli.listing import print_listing

    columns = {"KEY": "id", "USER": "userId", "NAME": "name", "FINGERPRINT": "fingerprint", "PASSKEY AT": "site"}
    return await print_listing(arguments, _PATH, "keys", columns, all=arguments.all)


async def remove(arguments: Arguments) -> int:
    """Remove a key, by the id that `approver-keys list` shows. What it has signed stays valid."""
    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        await api.call("DELETE", f"{_PATH}/{quote(arguments.key_id, safe='')}")
    return DONE
