"""A root in the transit engine of Vault or OpenBao, named by the URL of the key."""

import re
import ssl
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

import httpx2
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from sealflow.settings.config import Config
from sealflow.store.keys.roots.interface import TIMEOUT_SECONDS, RootFailed, credential, plain_signature
from sealflow.tracing.key_files import public_key_of
from sealflow.tracing.keys import PublicKey

_KEY_URL = re.compile(r"(https?://[^/@\s]+/v1/[^?\s]+)/keys/([^/?\s]+)(?:\?version=([0-9]+))?")


class TransitRoot:
    def __init__(self, config: Config, place: str) -> None:
        if not (parts := _KEY_URL.fullmatch(place)):
            raise RootFailed("write it as vault:https://HOST:8200/v1/MOUNT/keys/NAME")
        self._config = config
        self._mount, self._name, version = parts.groups()
        key = self._call("keys")
        if key["type"] not in ("ed25519", "ecdsa-p256") or key.get("derived"):
            raise RootFailed(f"its type is {key['type']}, and it must be ed25519 or ecdsa-p256, without derivation")
        # The version is fixed now, so that a rotation in Vault does not change the root under a running process.
        self._version = int(version or key["latest_version"])
        if not (public := key["keys"].get(str(self._version), {}).get("public_key")):
            raise RootFailed(f"it has no version {self._version}")
        is_raw = key["type"] == "ed25519"
        self.public = PublicKey(b64decode(public)) if is_raw else public_key_of(load_pem_public_key(public.encode()))

    def sign(self, message: bytes) -> bytes:
        signed = self._call("sign", {"input": b64encode(message).decode(), "key_version": self._version})
        return plain_signature(self.public, b64decode(signed["signature"].rpartition(":")[2]))

    def _call(self, action: str, body: dict[str, Any] | None = None) -> Any:
        url, token = f"{self._mount}/{action}/{self._name}", credential(self._config, "token")
        if not (token.isascii() and token.isprintable()):  # The client's own error would quote it.
            raise RootFailed("its token must be one line of ASCII")
        authorities = ssl.create_default_context(cafile=self._config.env.get("VAULT_CACERT"))
        if "VAULT_CACERT" in self._config.env:
            authorities.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13 would refuse many private authorities.
        try:
            with httpx2.Client(verify=authorities, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
                reply = client.request("POST" if body else "GET", url, json=body, headers={"X-Vault-Token": token})
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise RootFailed(f"{url} does not answer: {error or type(error).__name__}") from None
        cause = reply.reason_phrase
        with suppress(ValueError, KeyError, TypeError):
            if reply.status_code == 200:
                return reply.json()["data"]
            cause = " ".join("; ".join(reply.json()["errors"]).split()) or cause
        raise RootFailed(f"{url} replied {reply.status_code}: {cause}")
