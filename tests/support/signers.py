"""Approvers who sign: with OpenSSH's own program, or with a passkey that does whatever a test says."""

import asyncio
import json
import os
import subprocess
from base64 import b64encode, urlsafe_b64encode
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from sealflow.activities.programs import find_program
from sealflow.service.client.ssh_signing import ssh_signature
from sealflow.settings.config import Config
from tests.support.people import signed_in

ON_A_SITE = {"credentialId": "AAAA", "site": "flows.example.com"}


async def ssh_keygen(*arguments, stdin=b""):
    """Runs the program, which from then on is on PATH, where sealflow looks for it."""
    program = await find_program(Config.load(), "ssh-keygen", "openssh")
    if str(program.parent) not in os.environ["PATH"].split(os.pathsep):
        os.environ["PATH"] += f"{os.pathsep}{program.parent}"
    return await asyncio.to_thread(subprocess.run, [program, *arguments], input=stdin, capture_output=True, check=True)


async def new_ssh_key(path, *options):
    """Makes the files, and gives the text of the public one."""
    await ssh_keygen("-q", "-N", "", "-C", "it's mine", "-f", path, *(options or ("-t", "ed25519")))
    return Path(f"{path}.pub").read_text()


@dataclass
class Signer:
    """An approver with a token, who has enrolled an SSH key."""

    client: object
    key_file: Path
    enrolled: dict

    async def signature(self, approval_id, verdict="approve"):
        said = await self.client.ok("GET", f"/api/workflows/approvals/{approval_id}/statement?verdict={verdict}")
        return await ssh_signature(self.key_file, said["statement"].encode())

    async def send(self, approval_id, signature, verdict="approve"):
        path = f"/api/workflows/approvals/{approval_id}/{verdict}"
        return await self.client.send("POST", path, {"signature": signature})

    async def vote(self, approval_id, verdict="approve"):
        reply = await self.send(approval_id, await self.signature(approval_id, verdict), verdict)
        assert reply.status == 200, reply.body
        return reply.json["approval"]


async def new_signer(api, folder, name, groups=("finance",)):
    client, key_file = await signed_in(api, name, "approver", groups=groups), folder / name
    enrolled = await client.ok("POST", "/api/approver-keys", {"publicKey": await new_ssh_key(key_file)})
    return Signer(client, key_file, enrolled["key"])


class Passkey:
    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        der = self._key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self.public = f"passkey {b64encode(der).decode()}"

    def sign(self, statement, flags=0x05, **changes):
        challenge = urlsafe_b64encode(sha256(statement).digest()).decode().rstrip("=")
        members = {"type": "webauthn.get", "challenge": challenge, "origin": f"https://{ON_A_SITE['site']}:8443"}
        client = json.dumps(members | changes).encode()
        authenticator = sha256(ON_A_SITE["site"].encode()).digest() + bytes([flags, 0, 0, 0, 0])
        value = self._key.sign(authenticator + sha256(client).digest(), ec.ECDSA(hashes.SHA256()))
        parts = {"value": value, "authenticatorData": authenticator, "clientData": client}
        return {"key": self.public} | {name: b64encode(part).decode() for name, part in parts.items()}
