"""A process's short-lived key, which exists only in its memory. Only its renewal calls the root."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from sealflow.flows.errors import SealflowError, Unavailable
from sealflow.settings.config import Config
from sealflow.settings.extras import install_command
from sealflow.store.keys.roots.interface import Root, RootFailed
from sealflow.supervision.supervisor import Supervisor
from sealflow.tracing.certificates import Certificate
from sealflow.tracing.keys import Signer, SigningKeys, is_certified
from sealflow.tracing.lines import timestamp

_KINDS = {"pkcs11": ("hsm", "HsmRoot"), "vault": ("transit", "TransitRoot"), "kms": ("kms", "KmsRoot")}
_CLOCK_STEP_SECONDS = 60
"""A certificate begins this long ago, so that it outlasts a small correction of the clock."""
_LOOK_SECONDS = 5


@contextmanager
def _using_root() -> Iterator[None]:
    try:
        yield
    except (RootFailed, OSError, ValueError) as error:
        raise Unavailable(f"cannot use the root key of SEALFLOW_ROOT_KEY: {error}") from None


def open_root(config: Config) -> Root | None:
    kind, _, place = (config.root_key or "").partition(":")
    if kind not in _KINDS:
        return None
    module, name = _KINDS[kind]
    try:
        opener = getattr(import_module(f"{__package__}.{module}"), name)
    except ImportError:
        raise SealflowError(f"this kind of root key needs a library: {install_command(kind)}") from None
    with _using_root():
        root: Root = opener(config, place)
    return root


class CertifiedKeys(SigningKeys):
    """Signs with a worker's key in place of the secret's. The secret still makes every MAC."""

    def __init__(self, secret: str, previous: list[str], root: Root, lifetime: float) -> None:
        super().__init__(secret, previous)
        self.root, self._lifetime = root, lifetime
        self._closed = threading.Event()
        self._renew()

    def _renew(self) -> None:
        private, root_id = Ed25519PrivateKey.generate(), self.root.public.key_id
        period = timestamp(-_CLOCK_STEP_SECONDS), timestamp(self._lifetime)
        draft = Certificate(private.public_key().public_bytes_raw().hex(), *period, "", self.public.key_id, "")
        statement = draft.statement(root_id)
        with _using_root():
            signature = self.root.sign(statement).hex()
            certificate = replace(draft, signature=signature, mac=self.certificate_mac(statement).hex())
            if not is_certified(self.root.public, certificate):
                raise RootFailed(f"its signature does not match its public key {root_id}")
        self._current = certificate, private

    def _lasts(self, share: float) -> bool:
        """Whether the key is valid now, and has this share of its lifetime left."""
        certificate, _ = self._current
        return certificate.not_before <= timestamp() and timestamp(self._lifetime * share) <= certificate.not_after

    @property
    def can_seal(self) -> bool:
        return self._lasts(1 / 20)

    def signer(self, at: str) -> Signer:
        certificate, private = self._current
        if not certificate.covers(at):
            cause = f"this process's key was valid from {certificate.not_before} to {certificate.not_after}"
            raise Unavailable(f"nothing can be signed until the root key answers again: {cause}")
        return Signer(self.root.public.key_id, private.sign, certificate)

    def keep_valid(self, supervisor: Supervisor) -> None:
        """Renew the key early, which leaves most of its lifetime to ride out an outage of the root."""

        def renew_if_due() -> None:
            if not self._lasts(3 / 4):
                self._renew()

        supervisor.repeat_on_thread("root_key", renew_if_due, min(_LOOK_SECONDS, self._lifetime / 20), self._closed)

    def close(self) -> None:
        self._closed.set()


def keys_of_process(config: Config, *, create: bool) -> SigningKeys:
    """Return the keys that a process with these settings signs with. This calls the root, if there is one."""
    if (root := open_root(config)) is None:
        return config.signing_keys(create=create)
    secret = config.signing_secret(create=create)
    return CertifiedKeys(secret, config.earlier_signing_secrets(), root, config.worker_key_seconds)
