"""A root in a PKCS#11 token, named by a URI as in RFC 7512."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import pkcs11
from pkcs11 import Attribute, Mechanism, ObjectClass

from sealflow.settings.config import Config
from sealflow.store.keys.roots.interface import RootFailed, credential
from sealflow.tracing.keys import PublicKey

_ATTRIBUTES = ("token", "serial", "object", "id", "module-path")
_DESCRIPTIVE = ("model", "manufacturer", "type")
"""Tools such as p11tool print these too. They are not needed to find a key."""
_POINT_BYTES = {
    bytes.fromhex("06032b6570"): 32,
    b"\x13\x0cedwards25519": 32,
    bytes.fromhex("06082a8648ce3d030107"): 65,
}
"""By `EC_PARAMS`: Ed25519 by its OID or by its name, and P-256."""
_ONE_CALLER = threading.Lock()
"""The library initialises a module for use by one thread at a time."""


class HsmRoot:
    def __init__(self, config: Config, place: str) -> None:
        self._config = config
        self._uri = dict(part.partition("=")[::2] for part in re.split("[;?&]", place) if part)
        self._refused_pin: str | None = None
        if self._uri.keys() - {*_ATTRIBUTES, *_DESCRIPTIVE}:
            known = ", ".join(_ATTRIBUTES)
            raise RootFailed(f"its URI takes only {known}. A PIN goes in SEALFLOW_ROOT_KEY_CREDENTIAL")
        if not (self._text("module-path") and (self._text("object") or self._text("id"))):
            raise RootFailed("write it as pkcs11:token=TOKEN;object=LABEL?module-path=/path/to/module.so")
        with self._key(ObjectClass.PUBLIC_KEY) as key:
            if not (size := _POINT_BYTES.get(key[Attribute.EC_PARAMS] if key.key_type != pkcs11.KeyType.RSA else b"")):
                raise RootFailed("it is neither an Ed25519 nor a P-256 key")
            # Some tokens wrap the point in a DER string, and some do not.
            self.public = PublicKey(key[Attribute.EC_POINT][-size:])

    def sign(self, message: bytes) -> bytes:
        with self._key(ObjectClass.PRIVATE_KEY) as key:
            if self.public.algorithm == "ed25519":
                return bytes(key.sign(message, mechanism=Mechanism.EDDSA))
            return bytes(key.sign(sha256(message).digest(), mechanism=Mechanism.ECDSA))

    def _text(self, name: str) -> str | None:
        return unquote(self._uri.get(name, "")) or None

    def _bytes(self, name: str) -> bytes | None:
        return unquote_to_bytes(self._uri.get(name, "")) or None

    @contextmanager
    def _key(self, kind: ObjectClass) -> Iterator[Any]:
        """Each call has a session of its own, as one would not outlast a restart of the device."""
        if (pin := credential(self._config, "PIN")) == self._refused_pin:
            raise RootFailed("the token has refused this PIN, and would lock if it were tried again and again")
        with _ONE_CALLER:
            module = None
            try:
                module = pkcs11.lib(str(self._text("module-path")))
                token = module.get_token(token_label=self._text("token"), token_serial=self._bytes("serial"))
                with token.open(user_pin=pin) as session:
                    key: Any = session.get_key(kind, label=self._text("object"), id=self._bytes("id"))
                    if kind is ObjectClass.PRIVATE_KEY and not hasattr(key, "sign"):
                        raise RootFailed("the token does not let it sign")
                    yield key
            except pkcs11.PinIncorrect:
                self._refused_pin = pin
                raise RootFailed("the token has refused the PIN") from None
            except pkcs11.PKCS11Error as error:
                if module:
                    # A module looks for its devices only when it is initialised, which the next call then does.
                    with suppress(pkcs11.PKCS11Error):
                        module.finalize()
                raise RootFailed(f"{type(error).__name__} {error}".strip()) from None
