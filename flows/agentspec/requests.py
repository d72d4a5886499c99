"""The HTTP request of an ApiNode or a RemoteTool."""

from typing import Any

from pydantic import Field

from sealflow.flows.agentspec.blueprints import Blueprint, reads
from sealflow.flows.agentspec.components import Component, Secret
from sealflow.flows.agentspec.properties import TEXT, Properties, declared, matching, of_placeholders
from sealflow.flows.agentspec.retries import read_retry
from sealflow.flows.catalog import Settings
from sealflow.flows.request_retries import RetryPolicy


class HttpCall(Settings):
    """An HTTP request whose text may hold placeholders.

    Each secret that it names is a JSON object of further members.
    """

    url: str
    method: str
    query: dict[str, Any] = {}
    secret_query: list[str] = []
    headers: dict[str, Any] = {}
    secret_headers: list[str] = []
    data: Any = None
    allowed_urls: list[str] | None = Field(None, description="If given, every request and redirect must match one.")
    retry: RetryPolicy | None = None


def read_headers(component: Component) -> dict[str, Any]:
    """`headers`, and in `secretHeaders` the names of secrets that hold more."""
    headers = component.get("headers", dict) or {}
    sensitive = component.value("sensitive_headers")
    if isinstance(sensitive, Secret):
        separated = component.value("credential_headers")
        plain = {name.lower() for name in (*headers, *(separated.members if separated else ()))}
        for name in sensitive.members:
            if name.lower() in plain:
                cause = f"has '{name}' in both `headers` and `sensitive_headers`"
                component.report("DUPLICATE_HEADER", cause, "keep one")
    return {"headers": headers, "secretHeaders": component.secrets("credential_headers", "sensitive_headers")}


def read_request(component: Component) -> tuple[dict[str, Any], Properties]:
    """The JSON of an HttpCall, and its inputs."""
    call = {
        "url": component.need("url", str),
        "method": component.need("http_method", str),
        "query": component.get("query_params", dict) or {},
        "secretQuery": component.secrets("credential_query_params"),
        **read_headers(component),
        "data": component.value("data"),
        "allowedUrls": component.get("url_allow_list", list),
        "retry": read_retry(component),
    }
    if not all(isinstance(entry, str) for entry in call["allowedUrls"] or ()):
        component.refuse("INVALID_FIELD", "has an entry in `url_allow_list` that is not text", "list URLs there")
    scanned = [call[name] for name in ("url", "method", "query", "headers", "data")]
    implied = of_placeholders(*scanned, component.get("api_spec_uri", str))
    # Writers disagree on whether the placeholders of sensitive headers are inputs, so they are where declared.
    own, sensitive = declared(component, "inputs"), component.value("sensitive_headers")
    implied |= {name: TEXT for name in (sensitive.placeholders if sensitive else ()) if own is None or name in own}
    return call, matching(component, "inputs", implied)


@reads("ApiNode")
def read_api_node(node: Component) -> Blueprint:
    call, inputs = read_request(node)
    outputs = declared(node, "outputs")
    return Blueprint(
        "agentspec_api",
        inputs,
        {"response": {}} if outputs is None else outputs,
        {"request": call},
        secrets=(*call["secretHeaders"], *call["secretQuery"]),
    )
