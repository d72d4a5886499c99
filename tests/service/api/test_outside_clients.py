"""What OpenAI's and MCP's clients, and identity providers, expect of the server."""

import time

import jwt
import openai
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from mcp.shared.auth import ProtectedResourceMetadata

from tests.support.flows import chain
from tests.support.people import new_tenant, signed_in


async def test_openais_client_finds_a_model_and_reads_a_refusal(api):
    user = await signed_in(new_tenant(api), "ada", "editor")
    await user.save(chain())
    async with openai.AsyncOpenAI(base_url=f"{api.url}/v1", api_key=user.token, max_retries=0) as client:
        [listed] = (await client.models.list()).data
        assert await client.models.retrieve(listed.id) == listed
        with pytest.raises(openai.NotFoundError) as missing:
            await client.chat.completions.create(model="none", messages=[{"role": "user", "content": "Hi"}])
        with pytest.raises(openai.AuthenticationError) as refused:
            await client.with_options(api_key="wrong").models.list()
    assert (missing.value.code, missing.value.type) == ("model_not_found", "invalid_request_error")
    assert refused.value.code == "invalid_api_key"


async def test_an_mcp_client_is_told_where_to_sign_in_and_a_key_without_an_algorithm_serves(api, settings, service):
    stranger, key = api.acting(token=None, tenant=None), rsa.generate_private_key(65537, 2048)
    assert (await stranger.send("GET", "/.well-known/oauth-protected-resource")).status == 404
    public = jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), True)
    service.answers(
        {"jwks_uri": service.url, "keys": [public | {"kid": "any"}, public | {"kid": "one", "alg": "RS256"}]}
    )
    oidc = {"ISSUER": service.url, "AUDIENCE": "sealflow", "ROLES_CLAIM": "realm_access.roles"}
    await settings(**{f"SEALFLOW_OIDC_{name}": value for name, value in oidc.items()})

    stranger = api.acting(token=None, tenant=None)
    challenge = (await stranger.send("POST", "/api/mcp", {})).headers["WWW-Authenticate"]
    found = await stranger.ok("GET", challenge.split('"')[1].removeprefix(api.url))
    assert str(ProtectedResourceMetadata(**found).resource) == f"{api.url}/api/mcp"
    assert found["authorization_servers"] == [service.url]

    claims = {"iss": service.url, "aud": "sealflow", "exp": time.time() + 3600, "sub": "7"}
    claims["realm_access"] = {"roles": ["runner"]}
    for key_id, algorithm, status in (("any", "PS256", 200), ("any", "RS512", 200), ("one", "PS256", 401)):
        token = jwt.encode(claims, key, algorithm, {"kid": key_id})
        assert (await stranger.acting(token=token).send("GET", "/api/me")).status == status
