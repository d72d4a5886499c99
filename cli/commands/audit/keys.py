from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from sealflow.cli.arguments import DONE, Arguments, Commands, server_url

if TYPE_CHECKING:
    from sealflow.service.replies.audit import KeyList


def register(commands: Commands) -> None:
    commands.add("keys public", public).add_argument("--pem", action="store_true", help="print it as PEM")
    commands.add("keys list", list_keys).add_argument("--json", action="store_true", help="a file for --public-key")
    commands.add("keys rotate", rotate, tenant=False, opens_folder=True)


def public(arguments: Arguments) -> int | Coroutine[Any, Any, int]:
    """Print the public key that signs now, in hex. It is all that an auditor needs."""
    from sealflow.settings.config import Config
    from sealflow.store.keys.roots.worker_keys import open_root
    from sealflow.tracing.key_files import as_pem

    if server_url(arguments) is not None:
        return _public_of_server(arguments)
    config = Config.load(arguments.data_dir)
    key = (open_root(config) or config.signing_keys(create=False)).public
    print(as_pem(key).rstrip() if arguments.pem else key.raw.hex())
    return DONE


async def _published(arguments: Arguments) -> "KeyList":
    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        published: KeyList = await api.call("GET", "/.well-known/sealflow-keys.json")
    return published


async def _public_of_server(arguments: Arguments) -> int:
    key = max((await _published(arguments))["keys"], key=lambda key: (not key["retiredAt"], key["createdAt"]))
    print(key["pem"].rstrip() if arguments.pem else key["publicKey"])
    return DONE


async def list_keys(arguments: Arguments) -> int:
    """List every public key that has signed here, with its dates."""
    from sealflow.cli.output import print_json, print_table

    published = await _published(arguments)
    if arguments.json:
        print_json(published)
    else:
        rows = [(key["keyId"], key["createdAt"], key["retiredAt"], key["publicKey"]) for key in published["keys"]]
        print_table([("KEY", "SINCE", "RETIRED", "PUBLIC KEY"), *rows])
    return DONE


def rotate(arguments: Arguments) -> int:
    """Replace the generated signing secret. Earlier traces still verify, and open runs still finish."""
    from sealflow.cli.output import say
    from sealflow.settings.config import Config
    from sealflow.store.keys.roots.worker_keys import open_root

    config = Config.load(arguments.data_dir)
    root = open_root(config)
    config.retire_signing_secret()
    keys = config.signing_keys(create=True)
    print((root or keys).public.raw.hex())
    say("a server or worker that is running signs with the earlier key until you restart it")
    return DONE
