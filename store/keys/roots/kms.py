"""A root in AWS KMS, named by its id, its alias or the ARN of either."""

from collections.abc import Iterator
from contextlib import contextmanager

import boto3
from botocore.config import Config as ClientConfig
from botocore.exceptions import BotoCoreError, ClientError
from cryptography.hazmat.primitives.serialization import load_der_public_key

from sealflow.settings.aws import client_options
from sealflow.settings.config import Config
from sealflow.store.keys.roots.interface import TIMEOUT_SECONDS, RootFailed, plain_signature
from sealflow.tracing.key_files import public_key_of

_ALGORITHMS = {"ed25519": "ED25519_SHA_512", "p256": "ECDSA_SHA_256"}


class KmsRoot:
    def __init__(self, config: Config, place: str) -> None:
        options = client_options(config, "kms")
        if place.startswith("arn:") and place.count(":") >= 5:
            options["region_name"] = place.split(":")[3]
        patience = ClientConfig(
            connect_timeout=TIMEOUT_SECONDS, read_timeout=TIMEOUT_SECONDS, retries={"max_attempts": 2}
        )
        with _translated():
            self._client = boto3.Session().client("kms", config=patience, **options)
            key = self._client.get_public_key(KeyId=place)
        # The key's own ARN, as an alias can be moved to another key.
        self._arn = key["KeyId"]
        self.public = public_key_of(load_der_public_key(key["PublicKey"]))

    def sign(self, message: bytes) -> bytes:
        algorithm = _ALGORITHMS[self.public.algorithm]
        with _translated():
            signed = self._client.sign(KeyId=self._arn, Message=message, MessageType="RAW", SigningAlgorithm=algorithm)
        return plain_signature(self.public, signed["Signature"])


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise RootFailed(str(error)) from None
