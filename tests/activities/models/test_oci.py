"""OCI Generative AI and its hosted agents, against a local server that checks each signature."""

import json
import re
from functools import partial

import pytest
from cryptography.hazmat.primitives.serialization import PrivateFormat

from sealflow import InvalidFlow, load_flow, tool
from tests.support.documents.agentspec import component, properties
from tests.support.flows import chain, node
from tests.support.stand_ins.models import Fault, Turn
from tests.support.stand_ins.oci import (
    FINGERPRINT,
    TENANCY,
    TOKEN,
    USER,
    client_config,
    config_file,
    oci_server,
    pem,
    rsa_key,
)

LLAMA, COMMAND = "meta.llama-3.3-70b-instruct", "cohere.command-a-03-2025"
ONCE = {"retry_policy": {"max_attempts": 0}}
HI = {"prompt": "Hi"}


@tool
def oci_stock(item: str) -> str:
    return f"three {item}s"


@pytest.fixture
def oci(settings, tmp_path):
    return partial(oci_server, settings, tmp_path)


def model(server, name=LLAMA, client=None, **fields):
    client = client or client_config(server.origin, file=server.file)
    return component("OciGenAiConfig", "llm", model_id=name, compartment_id="shop", client_config=client, **fields)


def agent(llm):
    stock = component("ServerTool", "oci_stock", inputs=properties(item="string"), description="What is left")
    return component("Agent", "clerk", llm_config=llm, system_prompt="Be brief", tools=[stock])


async def two_turns(run_flow, oci, name):
    asking = Turn("Looking. ", calls=[("oci_stock", {"item": "pen"}), ("oci_stock", {"item": "cup"})])
    async with oci(asking, "We have three") as server:
        llm = model(server, name, default_generation_parameters={"max_tokens": 50, "top_p": 0.5, "top_k": 3})
        run = await run_flow(agent(llm), {"message": "Pens?"})
    assert run.output == {"response": "We have three"}, run.error
    assert "".join(event["delta"] for event in run.of("node_stream")) == "Looking. We have three"
    assert [(used["provider"], used["usage"]["total_tokens"]) for used in run.of("model_usage")] == [("oci", 10)] * 2
    details = server.requests[1].body
    assert details["compartmentId"] == "shop" and details["servingMode"] == {
        "servingType": "ON_DEMAND",
        "modelId": name,
    }
    common = {"maxTokens": 50, "topP": 0.5, "topK": 3, "isStream": True, "streamOptions": {"isIncludeUsage": True}}
    assert common.items() <= details["chatRequest"].items()
    return {name: value for name, value in details["chatRequest"].items() if name not in common}


async def test_an_agent_calls_tools_in_the_generic_format(run_flow, oci):
    request = await two_turns(run_flow, oci, LLAMA)
    assert request.keys() == {"apiFormat", "messages", "tools"}
    system, _, asking, pens, _ = request["messages"]
    assert system == {"role": "SYSTEM", "content": [{"type": "TEXT", "text": "Be brief"}]}
    call = {"type": "FUNCTION", "id": "call-0", "name": "oci_stock", "arguments": '{"item":"pen"}'}
    assert asking["toolCalls"][0] == call
    assert pens == {"role": "TOOL", "toolCallId": "call-0", "content": [{"type": "TEXT", "text": "three pens"}]}
    assert request["tools"][0].keys() == {"type", "name", "description", "parameters"}


async def test_an_agent_calls_tools_in_coheres_format(run_flow, oci):
    calls = [{"name": "oci_stock", "parameters": {"item": item}} for item in ("pen", "cup")]
    item = {"type": "str", "description": "", "isRequired": True}
    assert await two_turns(run_flow, oci, COMMAND) == {
        "apiFormat": "COHERE",
        "message": "",
        "chatHistory": [
            {"role": "SYSTEM", "message": "Be brief"},
            {"role": "USER", "message": "Pens?"},
            {"role": "CHATBOT", "message": "Looking. ", "toolCalls": calls},
        ],
        "toolResults": [
            {"call": call, "outputs": [{"output": f"three {call['parameters']['item']}s"}]} for call in calls
        ],
        "tools": [{"name": "oci_stock", "description": "What is left", "parameterDefinitions": {"item": item}}],
    }


@pytest.mark.parametrize("name", [LLAMA, COMMAND])
async def test_its_faults_are_told_apart(run_flow, oci, name):
    expected = [
        (Fault(404, "No such model", code="NotAuthorizedOrNotFound"), "model_rejected"),
        (Fault(429, headers={"Retry-After": "7"}), "model_rate_limited"),
        (Fault(500), "model_unavailable"),
        (Turn("Half", finish=None), "model_unavailable"),
        (Turn("Long", finish="length"), "model_cut_off"),
        (Turn(finish="refusal"), "model_refused"),
    ]
    async with oci(*(step for step, _ in expected)) as server:
        errors = [(await run_flow(model(server, name, **ONCE), HI)).of("node_error")[0] for _ in expected]
    assert [error["reason"] for error in errors] == [reason for _, reason in expected]
    assert "No such model" in errors[0]["error"] and errors[1]["retryAfter"] == 7


async def test_a_dedicated_endpoint_is_spoken_to_in_its_providers_format(run_flow, oci):
    async with oci("Hello") as server:
        run = await run_flow(model(server, "ocid1.x", serving_mode="DEDICATED", provider="COHERE"), HI)
    assert run.output == {"generated_text": "Hello"}, run.error
    body = server.requests[0].body
    assert body["servingMode"] == {"servingType": "DEDICATED", "endpointId": "ocid1.x"}
    assert (body["chatRequest"]["apiFormat"], body["chatRequest"]["message"]) == ("COHERE", "Hi")


@pytest.mark.parametrize(("api", "path"), [("chat_completions", "chat/completions"), ("responses", "responses")])
async def test_openais_apis_are_signed_too(run_flow, oci, api, path):
    async with oci("Hello there") as server:
        run = await run_flow(model(server, api_type=f"openai_{api}", conversation_store_id="talks"), HI)
    assert run.output == {"generated_text": "Hello there"}, run.error
    [request] = server.requests
    assert (request.path, request.headers["opc-compartment-id"]) == (f"/openai/v1/{path}", "shop")
    assert request.headers["opc-conversation-store-id"] == "talks"


async def test_a_session_token_is_read_from_its_profile_and_stays_out_of_the_trace(run_flow, oci):
    async with oci(Fault(400, f"What is {TOKEN}?")) as server:
        client = client_config(server.origin, "SecurityToken", server.file, "session")
        run = await run_flow(model(server, client=client), HI)
    assert server.signers == [f"ST${TOKEN}"]
    assert "What is" in run.error and TOKEN.encode() not in run.trace


async def test_a_wrong_key_profile_or_file_is_named(run_flow, oci, settings, tmp_path):
    async with oci("Hello") as server:
        run = await run_flow(model(server, client=client_config(server.origin, file=server.file, profile="work")), HI)
        assert "has no profile 'work'" in run.error
        config_file(tmp_path, rsa_key("machine"))
        assert (await run_flow(model(server), HI)).of("node_error")[0]["reason"] == "model_bad_key"
        (tmp_path / "oci.pem").write_text("no key")
        assert "cannot be read" in (await run_flow(model(server), HI)).error
        await settings(SEALFLOW_ALLOW_FILES="")
        assert "add it to SEALFLOW_ALLOW_FILES" in (await run_flow(model(server), HI)).error
    assert len(server.paths) == 1


async def test_the_machines_keys_sign_only_for_endpoints_that_the_operator_trusts(run_flow, oci, settings):
    async with oci("Hello") as server:
        await settings(SEALFLOW_OCI_ENDPOINTS="")
        run = await run_flow(model(server), HI)
    assert "SEALFLOW_OCI_ENDPOINTS" in run.error and not server.paths


async def test_an_instance_principal_signs_in_once_and_only_if_it_is_allowed(run_flow, oci, settings):
    async with oci("Hello") as server:
        document = model(server, client=client_config(server.origin, "InstancePrincipal"))
        assert "add oci to SEALFLOW_ALLOW_IDENTITY" in (await run_flow(document, HI)).error
        assert not server.paths
        await settings(SEALFLOW_ALLOW_IDENTITY="oci")
        outputs = [(await run_flow(document, HI)).output for _ in range(2)]
    assert outputs == [{"generated_text": "Hello"}] * 2
    assert server.paths.count("/v1/x509") <= 1


async def test_a_resource_principal_signs_only_if_it_is_allowed(run_flow, oci, settings, tmp_path):
    async with oci("Hello") as server:
        await settings(OCI_RESOURCE_PRINCIPAL_VERSION="2.2", OCI_RESOURCE_PRINCIPAL_RPST=str(tmp_path / "token"))
        await settings(OCI_RESOURCE_PRINCIPAL_PRIVATE_PEM=pem(rsa_key()))
        document = model(server, client=client_config(server.origin, "ResourcePrincipal"))
        assert "SEALFLOW_ALLOW_IDENTITY" in (await run_flow(document, HI)).error
        await settings(SEALFLOW_ALLOW_IDENTITY="oci")
        assert (await run_flow(document, HI)).output == {"generated_text": "Hello"}
    assert server.signers == [f"ST${TOKEN}"]


@pytest.mark.parametrize("form", [PrivateFormat.PKCS8, PrivateFormat.TraditionalOpenSSL])
async def test_a_credential_of_the_database_signs_for_any_format_of_flow(run_flow, oci, settings, form):
    key = re.sub(r"-----[A-Z ]+-----|\n", "", pem(rsa_key(), form=form))
    ids = {"user_ocid": USER, "tenancy_ocid": TENANCY, "compartment_ocid": "shop", "fingerprint": FINGERPRINT}
    async with oci("Hello") as server:
        await settings(SEALFLOW_SECRET_OCI_CRED=json.dumps(ids | {"private_key": key}), SEALFLOW_OCI_ENDPOINTS="")
        fields = {"provider": "ocigenai", "model": COMMAND, "url": f"{server.origin}/20231130/actions/chat"}
        run = await run_flow(component("DbmsVectorChainLlmConfig", "llm", credential_name="OCI_CRED", **fields), HI)
        assert run.output == {"generated_text": "Hello"}, run.error
        named = {"model": f"oci:{LLAMA}", "url": server.origin, "secret": "OCI_CRED"}
        run = await run_flow(chain(node("it", "llm_completion", prompt="Hi", model=named)), {})
        assert run.output["content"] == "Hello"
    assert server.requests[0].body["compartmentId"] == server.requests[1].headers["opc-compartment-id"] == "shop"


def test_an_unknown_api_type_is_refused_on_loading():
    client = client_config("http://127.0.0.1", "InstancePrincipal")
    fields = {"model_id": LLAMA, "compartment_id": "shop", "client_config": client, "api_type": "soap"}
    with pytest.raises(InvalidFlow, match="use one of: oci, openai_chat_completions"):
        load_flow(component("OciGenAiConfig", "llm", **fields))


def hosted(server, **fields):
    client = client_config(server.origin, file=server.file)
    return component("OciAgent", "hosted", agent_endpoint_id="ocid1.agent.1", client_config=client, **fields)


async def test_a_hosted_agent_is_asked_in_one_session_and_retried_under_one_token(run_flow, oci):
    async with oci(Fault(429), "On its way") as server:
        run = await run_flow(hosted(server, retry_policy={"initial_retry_delay": 0}), {"message": "Where is it?"})
    assert run.output == {"response": "On its way"}, run.error
    base = "/20240531/agentEndpoints/ocid1.agent.1"
    assert server.paths == [f"{base}/sessions", f"{base}/actions/chat", f"{base}/actions/chat"]
    first, second = server.agent_requests
    assert first == second and (first["userMessage"], first["sessionId"]) == ("Where is it?", "ocid1.session.1")


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (Fault(400, "Too long"), "Too long"),
        ({"requiredActions": [{"requiredActionType": "FUNCTION_CALLING_REQUIRED_ACTION"}]}, "wants its caller to run"),
        ({}, "has no message"),
    ],
)
async def test_a_hosted_agent_without_an_answer_fails_the_node(run_flow, oci, step, said):
    async with oci(step) as server:
        run = await run_flow(hosted(server), {"message": "Where is it?"})
    assert said in run.error and len(server.agent_requests) == 1
