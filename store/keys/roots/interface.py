"""What sealflow needs of a root key."""

from pathlib import Path
from typing import Protocol

from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from sealflow.settings.config import Config
from sealflow.tracing.encodings import as_text
from sealflow.tracing.keys import PublicKey

TIMEOUT_SECONDS = 10


class RootFailed(Exception):
    """The message continues "cannot use the root key:", and holds no credential."""


class Root(Protocol):
    """Opening and signing both block, and raise RootFailed, OSError or ValueError."""

    public: PublicKey

    def sign(self, message: bytes) -> bytes:
        """Return a signature as `PublicKey.verifies` takes it."""


def credential(config: Config, kind: str) -> str:
    """Return the PIN or token. Its file is read for each call, as an agent may have replaced it."""
    if config.root_key_credential_file:
        return as_text(Path(config.root_key_credential_file).expanduser().read_bytes()).strip()
    if config.root_key_credential is None:
        raise RootFailed(f"give its {kind} as SEALFLOW_ROOT_KEY_CREDENTIAL, or in SEALFLOW_ROOT_KEY_CREDENTIAL_FILE")
    return config.root_key_credential.value.strip()


def plain_signature(public: PublicKey, signature: bytes) -> bytes:
    """Key services give an ECDSA signature in DER."""
    if public.algorithm == "ed25519":
        return signature
    return b"".join(number.to_bytes(32) for number in decode_dss_signature(signature))
