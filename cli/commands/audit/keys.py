from typing import TYPE_CHECKING

from sealflow.cli.arguments import DONE, Arguments, Commands

if TYPE_CHECKING:
    from sealflow.service.replies.audit import KeyList


def register(commands: Commands) -> None:
    commands.add("keys public", public, tenant=False).add_argument("--pem", action="store_true", help="print it as PEM")
    commands.add("keys list", list_keys).add_argument("--json", action="store_true", help="a file for --public-key")
    commands.add("keys rotate", rotate, tenant=False)


def public(arguments: Arguments) -> int:
    """Print the Ed25519 public key, in hex. It is all that an auditor needs."""
    from sealflow.settings.config import Config
    from sealflow.tracing.key_files import as_pem

    key = Config.load(arguments.data_dir).signing_keys(create=False).public
    print(as_pem(key).rstrip() if arguments.pem else key.raw.hex())
    return DONE


async def list_keys(arguments: Arguments) -> int:
    """List every public key that has signed here, with its dates."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import print_json, print_table

    async with connect(arguments) as api:
        published: KeyList = await api.call("GET", "/.well-known/sealflow-keys.json")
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

    config = Config.load(arguments.data_dir)
    config.retire_signing_secret()
    print(config.signing_keys(create=True).public.raw.hex())
    say("a server or worker that is running signs with the earlier key until you restart it")
    return DONE
