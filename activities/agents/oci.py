"""An agent that is hosted on OCI Generative AI Agents. Opening its session and each message are units."""

from functools import partial
from typing import Any
from urllib.parse import quote

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.models.oci.identities import OciSignIn, find_identity, service_origin
from sealflow.activities.models.prompts import masked_text
from sealflow.activities.net.retrying import send_retrying
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.request_retries import RetryPolicy
from sealflow.flows.templates.rendering import dig
from sealflow.flows.values import encode

_SECONDS = 240


class OciAgent(OciSignIn):
    url: str
    endpoint_id: str = Field(pattern=r"^[^.]")
    secret: str | None = None
    retry: RetryPolicy = RetryPolicy()


async def ask_oci_agent(context: NodeContext, key: str, agent: OciAgent, text: str) -> str:
    async def open_session() -> str:
        session = dig(await post("sessions", {}), ["id"])
        if not isinstance(session, str):
            raise NodeError("the OCI agent opened no session: check its `service_endpoint`", permanent=True)
        return session

    async def chat(session: str) -> str:
        return _answer(await post("actions/chat", {"userMessage": text, "sessionId": session, "shouldStream": False}))

    post, text = partial(_post, context, agent), masked_text(context, text)
    opened = await context.call(f"{key} session", open_session, name="oci_agent")
    answer: str = await context.call(unit_keys.agent_turn(key, 1), partial(chat, opened), name="oci_agent")
    return answer


def _answer(result: Any) -> str:
    if isinstance(result, dict) and result.get("requiredActions"):
        fix = "use an agent whose tools run on OCI without an approval"
        raise NodeError(f"the OCI agent wants its caller to run or approve a tool: {fix}", permanent=True)
    text = dig(result, ["message", "content", "text"])
    if not isinstance(text, str):
        raise NodeError("the OCI agent's reply has no message", permanent=True)
    return text


async def _post(context: NodeContext, agent: OciAgent, path: str, json: dict[str, Any]) -> Any:
    from sealflow.activities.net.http import Request

    origin, body = service_origin(agent.url), encode(json)
    url = f"{origin}/20240531/agentEndpoints/{quote(agent.endpoint_id, safe='')}/{path}"

    async def signed() -> Request:
        key = (await context.secret(agent.secret)).strip() if agent.secret else None
        signer = (await find_identity(context, agent, key, origin)).signer
        # By this token, OCI recognises a request that is repeated after a crash.
        headers = signer.headers(url, body) | {"opc-retry-token": context.idempotency_key}
        seconds = agent.retry.request_timeout or _SECONDS
        return Request("POST", url, headers, body=body, seconds=seconds, allowed_urls=[url])

    return (await send_retrying(context, signed, agent.retry)).data
