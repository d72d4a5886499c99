"""Signs with OpenSSH's own program, so a key may have a passphrase, or be in an agent or on a security key."""

import asyncio
import os
import subprocess

from sealflow.flows.errors import SealflowError
from sealflow.tracing.approvers.ssh import NAMESPACE, signer_of


async def ssh_signature(key_file: str | os.PathLike[str], statement: bytes) -> dict[str, str]:
    """Return the `signature` of a vote. `key_file` is a private key, or the public half of one in the agent."""
    key_file = os.path.expanduser(key_file)
    command = "ssh-keygen", "-q", "-Y", "sign", "-n", NAMESPACE, "-f", key_file
    try:
        # Its stderr is left alone, as that is where it asks for a security key to be touched.
        done = await asyncio.to_thread(subprocess.run, command, input=statement, stdout=subprocess.PIPE)
    except FileNotFoundError:
        raise SealflowError("signing needs the program ssh-keygen: install OpenSSH 8.2 or later") from None
    if done.returncode:
        raise SealflowError(f"ssh-keygen could not sign with {key_file}")
    armoured = done.stdout.decode()
    return {"key": signer_of(armoured), "value": armoured}
