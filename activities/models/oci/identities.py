"""Finds the key that signs a flow's requests to OCI: its own, a profile of an allowed file, or the machine's."""

import asyncio
import re
from collections.abc import Mapping
from configparser import ConfigParser
from configparser import Error as NotIni
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from sealflow.activities.extras import import_late
from sealflow.activities.host_files import allowed_file
from sealflow.activities.models.errors import not_configured
from sealflow.activities.models.machine_identity import require_machine_identity
from sealflow.activities.models.oci.signing import Signer
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.catalog import Settings
from sealflow.flows.values import decode
from sealflow.settings.config import Config

_ORACLES_OWN = re.compile(r"https://(?:inference|agent-runtime)\.generativeai\.[a-z0-9-]+\.oci\.oraclecloud\.com")
_CREDENTIAL = ("tenancy_ocid", "user_ocid", "fingerprint", "private_key")


class OciSignIn(Settings):
    auth: Literal["api_key", "security_token", "instance_principal", "resource_principal"] = "api_key"
    profile: str = "DEFAULT"


class Identity(NamedTuple):
    signer: Signer
    compartment: str | None = None


def service_origin(url: str) -> str:
    """The origin of a service's URL. The path is dropped, so that a flow cannot have another path signed."""
    parts = urlsplit(url.strip().lower() if "://" in url else f"https://{url.strip().lower()}")
    if parts.scheme not in ("http", "https") or not re.fullmatch(r"[a-z0-9.:\[\]-]+", parts.netloc):
        example = "https://inference.generativeai.us-chicago-1.oci.oraclecloud.com"
        raise not_configured(f"'{url}' is not an OCI service endpoint, such as {example}")
    return f"{parts.scheme}://{parts.netloc}".removesuffix(":443" if parts.scheme == "https" else ":80")


async def find_identity(context: NodeContext, sign_in: OciSignIn, key: str | None, origin: str) -> Identity:
    """`key` is a credential as JSON, or the path of a configuration file."""
    config = attempt_of(context).host.services.config
    if key and key.startswith("{"):
        identity = _of_credential(key)
    else:
        if not (_ORACLES_OWN.fullmatch(origin) or origin in map(service_origin, config.oci_endpoints)):
            fix = "use Oracle's own endpoint, or add it to SEALFLOW_OCI_ENDPOINTS"
            raise not_configured(f"this machine's OCI keys do not sign requests to {origin}: {fix}")
        try:
            identity = Identity(await _of_machine(context, sign_in, key))
        except OSError as error:
            raise not_configured(f"a file of the OCI sign-in cannot be read: {error}") from None
    context.mask("oci", identity.signer.key_id.removeprefix("ST$"))
    await asyncio.to_thread(lambda: identity.signer.key)
    return identity


async def _of_machine(context: NodeContext, sign_in: OciSignIn, path: str | None) -> Signer:
    config = attempt_of(context).host.services.config
    if sign_in.auth in ("api_key", "security_token"):
        if not path:
            raise not_configured("the OCI sign-in has no key: name the secret that holds a credential or a file's path")
        return await asyncio.to_thread(_of_profile, config, sign_in, path)
    require_machine_identity(config, "oci")
    if sign_in.auth == "resource_principal":
        return await asyncio.to_thread(_of_resource, config.env)
    instances = await import_late("sealflow.activities.models.oci.instances")
    signer: Signer = await (await context.resource(instances.open_instance)).signer()
    return signer


def _of_credential(text: str) -> Identity:
    """Read a credential in the form that Oracle Database stores, where the key has no PEM lines around it."""
    try:
        credential = decode(text)
        tenancy, user, fingerprint, key = (credential[name].strip() for name in _CREDENTIAL)
    except (ValueError, KeyError, AttributeError):
        raise not_configured(f"an OCI credential is a JSON object with {', '.join(_CREDENTIAL)}") from None
    if "-----" not in key:
        # In Base64, the name of the algorithm that opens a key in PKCS #8, and is absent from one in PKCS #1.
        label = "PRIVATE KEY" if "BgkqhkiG9w0BAQEF" in key[:40] else "RSA PRIVATE KEY"
        key = f"-----BEGIN {label}-----\n{key}\n-----END {label}-----\n"
    return Identity(Signer(f"{tenancy}/{user}/{fingerprint}", key), credential.get("compartment_ocid"))


def _read(path: str) -> str:
    return Path(path).expanduser().read_text(encoding="utf-8-sig").strip()


def _of_profile(config: Config, sign_in: OciSignIn, path: str) -> Signer:
    """Read a profile. This is done for each request, as `oci session refresh` renews a token in its file."""
    profiles = ConfigParser(interpolation=None)
    try:
        profiles.read_string(_read(allowed_file(config, path)))
    except (NotIni, UnicodeError):  # Their messages would quote the file.
        raise not_configured("the OCI configuration file is not in INI format") from None
    if sign_in.profile not in profiles:
        raise not_configured(f"the OCI configuration file has no profile '{sign_in.profile}'")
    profile = profiles[sign_in.profile]
    try:
        if sign_in.auth == "security_token":
            key_id = f"ST${_read(profile['security_token_file'])}"
        else:
            key_id = "/".join(profile[name] for name in ("tenancy", "user", "fingerprint"))
        return Signer(key_id, _read(profile["key_file"]), profile.get("pass_phrase"))
    except KeyError as missing:
        raise not_configured(f"the OCI profile '{sign_in.profile}' lacks {missing}") from None


def _of_resource(env: Mapping[str, str]) -> Signer:
    """Read a resource principal. Each variable holds its value, or the path of a file that OCI keeps fresh."""
    token, key, passphrase = (
        _read(value) if (value := env.get(f"OCI_RESOURCE_PRINCIPAL_{name}", "")).startswith("/") else value
        for name in ("RPST", "PRIVATE_PEM", "PRIVATE_PEM_PASSPHRASE")
    )
    if env.get("OCI_RESOURCE_PRINCIPAL_VERSION") != "2.2" or not (token and key):
        cause = "OCI_RESOURCE_PRINCIPAL_VERSION must be 2.2, with its _RPST and _PRIVATE_PEM"
        raise not_configured(f"this machine has no resource principal that sealflow can use: {cause}")
    return Signer(f"ST${token}", key, passphrase or None)
