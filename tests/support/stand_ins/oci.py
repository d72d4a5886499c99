"""Stand-ins for OCI: its signature check, its sign-in for machines, Generative AI and hosted agents."""

import hashlib
import re
import time
from base64 import b64decode, b64encode
from contextlib import asynccontextmanager
from email.utils import parsedate_to_datetime
from functools import cache

import jwt
from aiohttp import web
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.documents.agentspec import component
from tests.support.http import stand_in
from tests.support.servers.certificates import new_certificate
from tests.support.stand_ins.models import ChatCompletions, Fault, ModelServer, as_json, sse
from tests.support.stand_ins.providers import Responses

TENANCY, USER, FINGERPRINT = "ocid1.tenancy.oc1..shop", "ocid1.user.oc1..ada", "20:3b:97:13"
TOKEN = "a-session-token"
_MUST_SIGN = {"(request-target)", "date", "content-length", "content-type", "x-content-sha256"}
_KEYS = {}
"""By id. They outlast a server, as does the session that the tests' one sealflow got from it."""


@cache
def rsa_key(owner="user"):
    return rsa.generate_private_key(65537, 2048)


@cache
def pem(key, passphrase=None, form=serialization.PrivateFormat.PKCS8):
    cipher = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, form, cipher).decode()


def config_file(folder, key=None):
    """As `oci setup config` and `oci session authenticate` leave it."""
    (folder / "oci.pem").write_text(pem(key or rsa_key(), b"open sesame") + "OCI_API_KEY")
    (folder / "token").write_text(f"{TOKEN}\n")
    common = f"user={USER}\ntenancy={TENANCY}\nfingerprint={FINGERPRINT}\nkey_file={folder}/oci.pem\n"
    session = f"[session]\nsecurity_token_file={folder}/token\n"
    (folder / "config").write_text(f"[DEFAULT]\n{common}pass_phrase=open sesame\n[default]\n{session}")
    return str(folder / "config")


def client_config(url, kind="ApiKey", file=None, profile="DEFAULT"):
    files = {"auth_file_location": file, "auth_profile": profile} if file else {}
    return component(f"OciClientConfigWith{kind}", "client", service_endpoint=url, **files)


async def signer_of(request, keys, must_sign):
    """The id of the key whose signature holds, if there is one."""
    scheme, _, rest = request.headers.get("Authorization", "").partition(" ")
    proof, body = dict(re.findall(r'(\w+)="([^"]*)"', rest)), await request.read()
    if (scheme, proof.get("version"), proof.get("algorithm")) != ("Signature", "1", "rsa-sha256"):
        return None
    names = proof["headers"].split()
    values = {name: request.headers.get(name) for name in names} | {"(request-target)": f"post {request.raw_path}"}
    sound = (
        must_sign <= set(names)
        and proof["keyId"] in keys
        and values["x-content-sha256"] == b64encode(hashlib.sha256(body).digest()).decode()
        and abs(parsedate_to_datetime(values["date"]).timestamp() - time.time()) < 300
    )
    if not sound:
        return None
    text = "\n".join(f"{name}: {values[name]}" for name in names).encode()
    try:
        keys[proof["keyId"]].verify(b64decode(proof["signature"]), text, padding.PKCS1v15(), hashes.SHA256())
    except InvalidSignature:
        return None
    return proof["keyId"]


class OciChat:
    """The `chat` action, in both of its formats."""

    content_type = "text/event-stream"

    def fault(self, fault):
        return {"code": fault.code or str(fault.status), "message": fault.message}

    async def stream(self, turn, request):
        is_cohere = request.body["chatRequest"]["apiFormat"] == "COHERE"
        async for event in self._cohere(turn) if is_cohere else self._generic(turn):
            yield sse(event | {"pad": "aaa"})
        if not is_cohere:
            yield b"data: [DONE]\n\n"

    @staticmethod
    def _usage(turn):
        prompt, completion = turn.usage
        return {"usage": {"promptTokens": prompt, "completionTokens": completion, "totalTokens": prompt + completion}}

    async def _generic(self, turn):
        async for piece in turn.pieces():
            yield {"index": 0, "message": {"role": "ASSISTANT", "content": [{"type": "TEXT", "text": piece}]}}
        for index, (name, arguments) in enumerate(turn.calls):
            for piece in ({"id": f"call-{index}", "name": name}, *({"arguments": one} for one in as_json(arguments))):
                yield {"index": 0, "message": {"role": "ASSISTANT", "toolCalls": [{"type": "FUNCTION", **piece}]}}
        if turn.finish:
            reason = "tool_calls" if turn.calls else {"refusal": "content_filter"}.get(turn.finish, turn.finish)
            yield {"message": {"role": "ASSISTANT", "content": [{"type": "TEXT", "text": ""}]}, "finishReason": reason}
            yield self._usage(turn)

    async def _cohere(self, turn):
        async for piece in turn.pieces():
            yield {"apiFormat": "COHERE", "text": piece}
        whole = {"apiFormat": "COHERE", "text": turn.text}
        if turn.calls:
            whole["toolCalls"] = [{"name": name, "parameters": arguments} for name, arguments in turn.calls]
            yield whole
        if turn.finish:
            reason = {"stop": "COMPLETE", "length": "MAX_TOKENS", "refusal": "ERROR_TOXIC"}[turn.finish]
            yield whole | {"chatHistory": [], "finishReason": reason} | self._usage(turn)


_WIRES = {
    "/20231130/actions/chat": OciChat(),
    "/openai/v1/chat/completions": ChatCompletions(),
    "/openai/v1/responses": Responses(),
}


class Oci(ModelServer):
    """Models and agents both answer from the script. A step for an agent is text, its whole result, or a `Fault`."""

    def __init__(self, steps, folder):
        super().__init__(steps, None)
        _KEYS.update(dict.fromkeys((f"{TENANCY}/{USER}/{FINGERPRINT}", f"ST${TOKEN}"), rsa_key().public_key()))
        self.file, self.signers, self.paths, self.agent_requests = config_file(folder), [], [], []
        (folder / "machine").mkdir()
        self._machine = new_certificate(folder / "machine", f"opc-tenant:{TENANCY}", rsa_key("machine"))

    @property
    def settings(self):
        """The machine's sign-in leads here, whether or not flows may use it."""
        return {
            "SEALFLOW_ALLOW_FILES": self.file,
            "SEALFLOW_OCI_ENDPOINTS": self.origin,
            "OCI_METADATA_BASE_URL": f"{self.origin}/opc/v2",
            "OCI_SDK_AUTH_CLIENT_REGION_URL": self.origin,
        }

    async def handle(self, incoming):
        self.paths.append(incoming.path)
        if incoming.path.startswith("/opc/v2/"):
            return self._metadata(incoming)
        if incoming.path == "/v1/x509":
            return await self._federate(incoming)
        if not (signer := await signer_of(incoming, _KEYS, _MUST_SIGN | {"host"})):
            return web.json_response({"code": "NotAuthenticated", "message": "The signature is wrong"}, status=401)
        self.signers.append(signer)
        if incoming.path.startswith("/20240531/agentEndpoints/"):
            return await self._agent(incoming)
        self.wire = _WIRES[incoming.path]
        return await super().handle(incoming)

    def _metadata(self, incoming):
        certificate = self._machine.file.read_text()
        files = {
            "identity/cert.pem": certificate,
            "identity/intermediate.pem": certificate,
            "identity/key.pem": self._machine.key_file.read_text(),
            "instance/regionInfo": '{"regionIdentifier": "nowhere-1", "realmDomainComponent": "invalid"}',
        }
        if incoming.headers.get("Authorization") != "Bearer Oracle":
            return web.Response(status=401)
        return web.Response(text=files[incoming.path.removeprefix("/opc/v2/")])

    async def _federate(self, incoming):
        asked = await incoming.json()
        certificate = x509.load_der_x509_certificate(b64decode(asked["certificate"], validate=True))
        key_id = f"{TENANCY}/fed-x509/{certificate.fingerprint(hashes.SHA1()).hex(':').upper()}"
        if not await signer_of(incoming, {key_id: rsa_key("machine").public_key()}, _MUST_SIGN):
            return web.Response(status=401)
        token = jwt.encode({"sub": "machine", "exp": int(time.time()) + 1200}, "k" * 32)
        _KEYS[f"ST${token}"] = serialization.load_der_public_key(b64decode(asked["publicKey"], validate=True))
        return web.json_response({"token": token})

    async def _agent(self, incoming):
        if incoming.path.endswith("/sessions"):
            return web.json_response({"id": "ocid1.session.1", "timeCreated": "2027-01-01T00:00:00Z"})
        step = self.steps[min(len(self.agent_requests), len(self.steps) - 1)]
        self.agent_requests.append(await incoming.json() | {"token": incoming.headers["opc-retry-token"]})
        if isinstance(step, Fault):
            return web.json_response(OciChat().fault(step), status=step.status)
        text = step if isinstance(step, str) else "yes"
        return web.json_response(
            step if isinstance(step, dict) else {"message": {"role": "AGENT", "content": {"text": text}}}
        )


@asynccontextmanager
async def oci_server(settings, folder, *steps):
    server = Oci(steps, folder)
    async with stand_in(server.handle) as server.origin:
        await settings(**server.settings)
        yield server
