"""LLM configs, each read into the JSON of a model reference, and the LlmNode."""

import re
from collections.abc import Sequence
from typing import Any

from sealflow.flows.agentspec.blueprints import Blueprint, once, reads
from sealflow.flows.agentspec.components import Component
from sealflow.flows.agentspec.properties import TEXT, declared, matching, of_placeholders
from sealflow.flows.agentspec.retries import read_retry
from sealflow.flows.agentspec.standard import LLM_CONFIGS, OCI_CLIENTS

_PROVIDERS = {
    "OpenAiCompatibleConfig": "compatible",
    "VllmConfig": "compatible",
    "OllamaConfig": "ollama",
    "OpenAiConfig": "openai",
}
_OCI_SIGN_INS = {
    "OciClientConfigWithApiKey": "api_key",
    "OciClientConfigWithSecurityToken": "security_token",
    "OciClientConfigWithInstancePrincipal": "instance_principal",
    "OciClientConfigWithResourcePrincipal": "resource_principal",
}
_OCI_APIS = {"oci": "oci", "openai_chat_completions": "chat_completions", "openai_responses": "responses"}
_IN_DATABASE = ("anthropic", "cohere", "googleai", "huggingface", "ocigenai", "ollama", "openai", "vertexai")


def read_certificates(component: Component) -> dict[str, str] | None:
    files = {name: component.secret(name) for name in ("key_file", "cert_file", "ca_file")}
    files["ca_path"] = component.get("ssl_ca_cert", str)
    return {name: value for name, value in files.items() if value} or None


@once
def read_llm(config: Component) -> dict[str, Any]:
    """Read any component of `LLM_CONFIGS` into the JSON of a `ModelRef`."""
    retries, model = read_retry(config), config.get("model_id", str) or config.need("model", str)
    ref = {
        "model": model,
        "provider": _PROVIDERS.get(config.type),
        "url": None if config.type == "OpenAiConfig" else config.get("url", str),
        "api": "responses" if config.get("api_type", str) == "responses" else "chat_completions",
        "secret": config.secret("api_key"),
        "parameters": config.get("default_generation_parameters", dict) or {},
        "certificates": read_certificates(config),
        "retries": retries,
        "timeoutSeconds": (retries or {}).get("requestTimeout") or config.get("transfer_timeout", float) or None,
    }
    if config.type == "LlmConfig":
        ref["servedBy"] = config.get("api_provider", str) or config.get("provider", str)
    elif config.type == "GeminiConfig":
        ref |= _read_gemini(config)
    elif config.type == "DbmsVectorChainLlmConfig":
        ref |= _read_in_database(config, model)
    elif config.type == "OciGenAiConfig":
        ref |= _read_oci(config)
    return {name: value for name, value in ref.items() if value is not None}


def _read_gemini(config: Component) -> dict[str, Any]:
    auth = config.child("auth", ["GeminiAIStudioAuthConfig", "GeminiVertexAIAuthConfig"])
    model = config.need("model_id", str).removeprefix("gemini/").removeprefix("vertex_ai/")
    if auth.type == "GeminiAIStudioAuthConfig":
        return {"model": model, "provider": "gemini", "secret": auth.secret("api_key")}
    location = {"project": auth.get("project_id", str), "region": auth.get("location", str)}
    return {"model": model, "provider": "vertex", "secret": auth.secret("credentials"), **location}


def read_oci_client(owner: Component) -> tuple[dict[str, Any], dict[str, Any]]:
    """Read the owner's `client_config`: the service's URL and secret, and the authentication settings."""
    client = owner.child("client_config", OCI_CLIENTS)
    service = {"url": client.need("service_endpoint", str), "secret": client.secret("auth_file_location")}
    sign_in = {"auth": _OCI_SIGN_INS[client.type], "profile": client.get("auth_profile", str) or "DEFAULT"}
    return {name: value for name, value in service.items() if value is not None}, sign_in


def _one_of(config: Component, field: str, choices: Sequence[str]) -> str:
    """The first choice is the default."""
    chosen = config.get(field, str) or choices[0]
    if chosen not in choices:
        config.refuse("INVALID_FIELD", f"has the {field} '{chosen}'", f"use one of: {', '.join(choices)}")
    return chosen


def _read_oci(config: Component) -> dict[str, Any]:
    service, sign_in = read_oci_client(config)
    location = {
        "compartmentId": config.need("compartment_id", str),
        "dedicated": _one_of(config, "serving_mode", ("ON_DEMAND", "DEDICATED")) == "DEDICATED",
        "maker": config.get("provider", str),
        "conversationStoreId": config.get("conversation_store_id", str),
    }
    api = _OCI_APIS[_one_of(config, "api_type", list(_OCI_APIS))]
    return service | {"provider": "oci", "api": api, "oci": sign_in | location}


def _read_in_database(config: Component, model: str) -> dict[str, Any]:
    """Read a DbmsVectorChainLlmConfig.

    Its URL names one API method. If that lacks tools or streaming, another method is used.
    """
    provider, url = (config.get("provider", str) or "").lower(), config.need("url", str).strip()
    model = model.removesuffix(":generateContent")
    ref = {"secret": config.get("credential_name", str), "model": model}
    origin = re.sub(r"(?<![:/])/(?!/).*", "", url)
    if provider == "openai" or "/chat/completions" in url:
        return ref | {"provider": "openai" if provider == "openai" else "compatible", "wholeUrl": True}
    match provider:
        case "ollama" | "googleai":
            return ref | {"provider": provider, "url": origin}
        case "anthropic":
            return ref | {"provider": provider}
        case "ocigenai":
            return ref | {"provider": "oci", "api": "oci", "oci": {}}
        case "cohere":
            return ref | {"provider": "compatible", "url": f"{origin}/compatibility/v1"}
        case "huggingface":
            return ref | {"provider": "compatible", "url": f"{_of_model(url, model)}/v1"}
        case "vertexai":
            whole = f"{_of_model(url.removesuffix(':generateContent'), model)}:streamGenerateContent?alt=sse"
            return ref | {"provider": "vertex", "url": whole, "wholeUrl": True}
    cause = f"has the unknown provider '{provider}', so its `url` is taken for a chat completions endpoint"
    config.report("UNKNOWN_PROVIDER", cause, f"use one of: {', '.join(_IN_DATABASE)}", warning=True)
    return ref | {"provider": "compatible", "wholeUrl": True}


def _of_model(url: str, model: str) -> str:
    url = url.rstrip("/")
    return f"{url}/{model}" if url.endswith("/models") else url


def secrets_of(*models: dict[str, Any]) -> tuple[str, ...]:
    return tuple(model["secret"] for model in models if "secret" in model)


@reads("LlmNode")
def read_llm_node(node: Component) -> Blueprint:
    model, prompt = read_llm(node.child("llm_config", LLM_CONFIGS)), node.need("prompt_template", str)
    return Blueprint(
        "agentspec_llm",
        matching(node, "inputs", of_placeholders(prompt)),
        declared(node, "outputs") or {"generated_text": TEXT},
        {"model": model, "prompt": prompt},
        secrets=secrets_of(model),
    )
