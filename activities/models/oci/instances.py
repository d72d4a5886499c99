"""An instance principal: the machine's certificate, from its metadata service, is exchanged for a session's token."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from sealflow.activities.errors import describe
from sealflow.activities.models.errors import ModelError
from sealflow.activities.models.oci.signing import Signer
from sealflow.activities.net.expiring import Expiring
from sealflow.activities.net.http import uses_proxy
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import decode, encode
from sealflow.settings.config import Config

_METADATA = "http://169.254.169.254/opc/v2"
_FROM_METADATA = ("identity/cert.pem", "identity/key.pem", "identity/intermediate.pem", "instance/regionInfo")
_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=5)


class Instance:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._session = Expiring[Signer]()

    async def signer(self) -> Signer:
        try:
            return await self._session.get(self._sign_in)
        except (aiohttp.ClientError, OSError, ValueError, KeyError, jwt.PyJWTError) as error:
            refused = isinstance(error, aiohttp.ClientResponseError) and error.status in (401, 403, 404)
            message = f"this machine could not sign in as an OCI instance principal: {describe(error)}"
            raise ModelError(Reason.MODEL_BAD_KEY if refused else Reason.MODEL_UNAVAILABLE, message) from None

    async def _sign_in(self) -> tuple[Signer, float]:
        leaf, leaf_key, intermediate, region = await self._metadata()
        key = await asyncio.to_thread(rsa.generate_private_key, 65537, 2048)
        public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
        body = encode(
            {"certificate": _bare(leaf), "publicKey": _bare(public), "intermediateCertificates": [_bare(intermediate)]}
        )
        usual = "https://auth.{regionIdentifier}.{realmDomainComponent}".format_map(decode(region))
        url = self._config.env.get("OCI_SDK_AUTH_CLIENT_REGION_URL", usual).rstrip("/") + "/v1/x509"
        headers = await asyncio.to_thread(Signer(_key_id(leaf), leaf_key).headers, url, body, signs_host=False)
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=uses_proxy(self._config)) as session,
            session.post(url, data=body, headers=headers, raise_for_status=True) as reply,
        ):
            token = decode(await reply.read())["token"]
        expires = jwt.decode(token, options={"verify_signature": False})["exp"]
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        return Signer(f"ST${token}", pem), expires - time.time()

    async def _metadata(self) -> list[str]:
        base = self._config.env.get("OCI_METADATA_BASE_URL", _METADATA).rstrip("/")
        headers = {"Authorization": "Bearer Oracle"}
        async with aiohttp.ClientSession(timeout=_TIMEOUT, headers=headers, raise_for_status=True) as session:
            return [await (await session.get(f"{base}/{path}")).text() for path in _FROM_METADATA]


def _bare(pem: str) -> str:
    return re.sub(r"-----[A-Z ]+-----|\s", "", pem)


def _key_id(pem: str) -> str:
    certificate = x509.load_pem_x509_certificate(pem.encode())
    marks = dict(str(attribute.value).partition(":")[::2] for attribute in certificate.subject)
    tenancy = marks.get("opc-tenant") or marks["opc-identity"]
    return f"{tenancy}/fed-x509/{certificate.fingerprint(hashes.SHA1()).hex(':').upper()}"


@asynccontextmanager
async def open_instance(config: Config) -> AsyncIterator[Instance]:
    yield Instance(config)
