"""Whose credentials a model call carries, and the ways by which it reaches its server."""

import json
from contextlib import asynccontextmanager

import jwt
import pytest
from aiohttp import web

from tests.support.documents.agentspec import component
from tests.support.flows import chain, node
from tests.support.http import stand_in
from tests.support.nodes import error_of, output_of
from tests.support.processes import sealflow
from tests.support.servers.certificates import new_certificate
from tests.support.stand_ins.models import KEY, ChatCompletions, model_server
from tests.support.stand_ins.oci import pem, rsa_key
from tests.support.stand_ins.providers import AnthropicMessages, ConverseStream, GenerateContent

GEMINI, NOVA, HI = "gemini-3.8-flash", "amazon.nova-lite-v1:0", {"prompt": "Hi"}


async def test_bedrock_uses_the_machines_credentials_only_if_allowed_and_only_in_its_region(run_flow, settings):
    async with model_server("Hello", wire=ConverseStream()) as server:
        await settings(AWS_ENDPOINT_URL=server.origin, AWS_REGION="eu-west-1")
        await settings(AWS_ACCESS_KEY_ID="AKID", AWS_SECRET_ACCESS_KEY=KEY)
        assert "add bedrock to SEALFLOW_ALLOW_IDENTITY" in await error_of(run_flow, "bedrock", {}, model=NOVA, **HI)
        await settings(SEALFLOW_ALLOW_IDENTITY="vertex, bedrock")
        abroad = {"model": NOVA, "region": "us-east-1"}
        assert "in the region 'us-east-1'" in await error_of(run_flow, "bedrock", {}, model=abroad, **HI)
        aimed = {"model": NOVA, "url": server.origin}
        assert "takes no URL" in await error_of(run_flow, "bedrock", {}, model=aimed, **HI)
        await output_of(run_flow, "bedrock", {}, model=abroad | {"region": "eu-west-1"}, **HI)
        await output_of(run_flow, "bedrock", {}, model=abroad | {"apiKey": "a-key-of-its-own"}, **HI)
    signed, own = (request.headers["Authorization"] for request in server.requests)
    assert signed.startswith("AWS4-HMAC-SHA256 Credential=AKID/") and own == "Bearer a-key-of-its-own"


@asynccontextmanager
async def vertex(settings):
    """Vertex AI and Google's token service. Gives the first, and the claims that the second has accepted."""
    accepted = []

    async def token(request):
        form = await request.post()
        try:
            claims = jwt.decode(form["assertion"], rsa_key().public_key(), ["RS256"], options={"verify_aud": False})
        except jwt.InvalidSignatureError:
            return web.json_response({"error": "invalid_grant", "error_description": "Invalid JWT"}, status=400)
        accepted.append(claims | {"grant": form["grant_type"], "path": request.path})
        return web.json_response({"access_token": "ya29.fresh", "expires_in": 3600})

    async with stand_in(token) as tokens, model_server("Hello", wire=GenerateContent()) as server:
        await settings(GOOGLE_VERTEX_BASE_URL=server.origin, SEALFLOW_GOOGLE_TOKEN_URL=f"{tokens}/token")
        server.tokens = tokens
        yield server, accepted


def account(server, key):
    named = {"type": "service_account", "project_id": "shop", "client_email": "flows@shop.example"}
    return named | {"private_key": pem(key), "token_uri": f"{server.tokens}/named-by-the-flow"}


def gemini(credentials, **fields):
    auth = component("GeminiVertexAIAuthConfig", "auth", credentials=credentials, **fields)
    return component("GeminiConfig", "llm", model_id=GEMINI, auth=auth, retry_policy={"max_attempts": 0})


async def test_a_service_account_signs_in_once_and_only_at_the_operators_token_service(run_flow, settings):
    async with vertex(settings) as (server, accepted):
        document = gemini(account(server, rsa_key()), location="europe-west4")
        runs = [await run_flow(document, HI) for _ in range(2)]
        refused = await run_flow(gemini(account(server, rsa_key("machine"))), HI)
    assert [run.output for run in runs] == [{"generated_text": "Hello"}] * 2, runs[0].error
    [claims] = accepted
    assert (claims["iss"], claims["path"]) == ("flows@shop.example", "/token")
    assert claims["scope"].endswith("/cloud-platform") and claims["grant"].endswith(":jwt-bearer")
    assert server.requests[0].headers["Authorization"] == "Bearer ya29.fresh"
    assert "/projects/shop/locations/europe-west4/" in server.requests[0].path
    assert refused.of("node_error")[0]["reason"] == "model_bad_key"


async def test_a_service_accounts_file_must_be_allowed(run_flow, settings, tmp_path):
    file = tmp_path / "account.json"
    async with vertex(settings) as (server, _):
        file.write_text(json.dumps(account(server, rsa_key())))
        assert "SEALFLOW_ALLOW_FILES" in (await run_flow(gemini(str(file)), HI)).error
        await settings(SEALFLOW_ALLOW_FILES=str(file))
        assert (await run_flow(gemini(str(file)), HI)).output == {"generated_text": "Hello"}


async def test_vertex_uses_the_machines_credentials_only_if_allowed_and_only_in_its_project(run_flow, settings):
    async with vertex(settings) as (server, _):
        await settings(GOOGLE_CLOUD_PROJECT="ours")
        assert "add vertex to SEALFLOW_ALLOW_IDENTITY" in await error_of(run_flow, "vertex", {}, model=GEMINI, **HI)
        await settings(GOOGLE_API_KEY=KEY)
        for model in ({"model": GEMINI, "project": "theirs"}, "projects/theirs/locations/global/endpoints/1"):
            assert "in the project 'theirs'" in await error_of(run_flow, "vertex", {}, model=model, **HI)
    assert not server.requests


async def test_a_client_certificate_is_shown_to_a_server_that_demands_one(run_flow, settings, tmp_path):
    made = new_certificate(tmp_path)
    files = {"ca_file": str(made.file), "cert_file": str(made.file), "key_file": str(made.key_file)}
    await settings(SEALFLOW_ALLOW_FILES=f"{made.file},{made.key_file}")
    async with model_server("Hello", tls=made.for_known_clients) as server:
        llm = component("VllmConfig", "llm", model_id="small", url=server.url, retry_policy={"max_attempts": 0})
        assert (await run_flow(llm | files, HI)).output == {"generated_text": "Hello"}
        assert (await run_flow(llm | {"ca_file": files["ca_file"]}, HI)).status == "failed"
        assert (await run_flow(llm, HI)).of("node_error")[0]["reason"] == "model_rejected"
    assert len(server.requests) == 1


async def test_a_proxy_carries_the_operators_calls_and_not_those_that_a_flow_aims(tmp_path):
    async with model_server("By proxy") as proxy, model_server("Direct") as server:
        aimed = node("aimed", "llm_completion", prompt="{{input.content}}", model={"model": "m", "url": server.url})
        (tmp_path / "flow.json").write_text(json.dumps(chain(node("usual", "llm_completion", **HI), aimed)))
        variables = server.settings | {"HTTP_PROXY": proxy.origin, "http_proxy": proxy.origin}
        done = await sealflow(tmp_path / "data", "run", tmp_path / "flow.json", NO_PROXY="", no_proxy="", **variables)
    assert done.returncode == 0, done.stderr
    assert [request.headers["Host"] for request in proxy.requests] == [server.origin.removeprefix("http://")]
    assert [request.texts for request in server.requests] == [["By proxy"]]


MODELS = "/v1/projects/shop/locations/global/publishers/google/models/"
IN_DATABASE = {
    "cohere": (ChatCompletions, "/v1/chat", "command-a", "/compatibility/v1/chat/completions"),
    "huggingface": (ChatCompletions, "/models/", "org/small", "/models/org/small/v1/chat/completions"),
    "anthropic": (AnthropicMessages, "/v1/messages", "claude-haiku-4-5", "/v1/messages"),
    "ollama": (ChatCompletions, "/api/generate", "llama3", "/v1/chat/completions"),
    "googleai": (GenerateContent, "/v1beta/models/", f"{GEMINI}:generateContent", f"/v1beta/models/{GEMINI}:stream"),
    "vertexai": (GenerateContent, MODELS, f"{GEMINI}:generateContent", f"{MODELS}{GEMINI}:streamGenerateContent"),
    "acme": (ChatCompletions, "/talk", "small", "/talk"),
}  # fmt: skip


@pytest.mark.parametrize("provider", IN_DATABASE)
async def test_each_provider_of_the_database_is_called_with_its_credential(run_flow, settings, provider):
    wire, path, model, called = IN_DATABASE[provider]
    await settings(SEALFLOW_SECRET_DB_CRED=json.dumps({"access_token": "the-access-token"}))
    async with model_server("Hello", wire=wire()) as server:
        fields = {"provider": provider, "model": model, "url": server.origin + path, "credential_name": "DB_CRED"}
        run = await run_flow(component("DbmsVectorChainLlmConfig", "llm", **fields), HI)
    assert run.output == {"generated_text": "Hello"}, run.error
    [request] = server.requests
    header = {"anthropic": "x-api-key", "googleai": "x-goog-api-key"}.get(provider, "Authorization")
    assert request.path.startswith(called) and request.headers[header].removeprefix("Bearer ") == "the-access-token"
