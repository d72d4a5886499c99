"""A real Vault on loopback, in memory and with TLS, with its transit engine mounted."""

import ssl
import subprocess
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from sealflow.activities.programs import find_program
from sealflow.settings.config import Config
from tests.support.processes import free_port
from tests.support.runs import eventually

_ROOT_TOKEN = "a-root-token-for-vault"


@dataclass(frozen=True)
class Vault:
    url: str
    authority: Path

    def post(self, path, **body):
        options = {"headers": {"X-Vault-Token": _ROOT_TOKEN}, "trust_env": False}
        trusted = ssl.create_default_context(cafile=self.authority)
        reply = httpx2.post(f"{self.url}/v1/{path}", json=body, verify=trusted, **options).raise_for_status()
        return reply.content and reply.json()

    def new_token(self, name):
        """One that may do only what the manual grants."""
        rules = f'path "transit/keys/{name}" {{ capabilities = ["read"] }}\n'
        rules += f'path "transit/sign/{name}" {{ capabilities = ["update"] }}'
        self.post(f"sys/policies/acl/{name}", policy=rules)
        return self.post("auth/token/create", policies=[name])["auth"]["client_token"]

    def new_key(self, name, kind="ed25519"):
        """Gives the settings with which it is the root."""
        self.post(f"transit/keys/{name}", type=kind)
        return {
            "SEALFLOW_ROOT_KEY": f"vault:{self.url}/v1/transit/keys/{name}",
            "SEALFLOW_ROOT_KEY_CREDENTIAL": self.new_token(name),
            "VAULT_CACERT": str(self.authority),
        }


@asynccontextmanager
async def running_vault(folder):
    program, address = await find_program(Config.load(), "vault", "vault"), f"127.0.0.1:{free_port()}"
    vault = Vault(f"https://{address}", folder / "vault-ca.pem")
    (folder / "vault.hcl").write_text("disable_clustering = true\n")
    command = [program, "server", "-dev-tls", f"-dev-tls-cert-dir={folder}", f"-dev-listen-address={address}"]
    command += [f"-dev-root-token-id={_ROOT_TOKEN}", "-dev-no-store-token", f"-config={folder / 'vault.hcl'}"]

    def mounted():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(OSError, httpx2.HTTPError):
            vault.post("sys/mounts/transit", type="transit")
            return True

    with (folder / "log").open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            await eventually(mounted)
            yield vault
        finally:
            server.kill()
