"""Carries the OpenAI library's requests to OCI Generative AI: signed, and in OCI's own format where that is asked."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import httpx2

from sealflow.activities.models.endpoints import Endpoint
from sealflow.activities.models.oci.signing import Signer
from sealflow.activities.models.references import OciModel
from sealflow.activities.models.wire.oci_chat import Chunks, chat_request
from sealflow.flows.values import decode, encode


@dataclass
class OciTransport(httpx2.AsyncBaseTransport):
    inner: httpx2.AsyncBaseTransport
    endpoint: Endpoint
    oci_model: OciModel
    signer: Signer

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        asked = decode(await request.aread())
        if self.endpoint.api != "oci":
            compartment, store = self.oci_model.compartment_id, self.oci_model.conversation_store_id
            headers = {"opc-compartment-id": compartment, "opc-conversation-store-id": store}
            # The Responses API keeps what it is told by default, for which OCI needs a store.
            kept = {"store": bool(store)} if self.endpoint.api == "responses" else {}
            return await self._post(request, str(request.url), kept | asked, headers)
        response = await self._post(request, f"{self.endpoint.url}/actions/chat", self._chat_details(asked), {})
        if not response.is_success:
            return response
        translated = _Translated(response, Chunks(self.endpoint.model))
        return httpx2.Response(200, headers={"Content-Type": "text/event-stream"}, stream=translated)

    def _chat_details(self, completion: dict[str, Any]) -> dict[str, Any]:
        model, oci_model = self.endpoint.model, self.oci_model
        named = model.partition(".")[0].lower()
        maker = named if named == "openai" else (oci_model.maker or named).lower()
        return {
            "compartmentId": oci_model.compartment_id,
            "servingMode": (
                {"servingType": "DEDICATED", "endpointId": model}
                if oci_model.dedicated or model.startswith("ocid1.generativeaiendpoint.")
                else {"servingType": "ON_DEMAND", "modelId": model}
            ),
            "chatRequest": chat_request(completion, maker),
        }

    async def _post(
        self, original: httpx2.Request, url: str, json: dict[str, Any], headers: dict[str, str | None]
    ) -> httpx2.Response:
        body = encode(json)
        sent = {name: value for name, value in headers.items() if value} | self.signer.headers(url, body)
        request = httpx2.Request("POST", url, headers=sent, content=body, extensions=original.extensions)
        response = await self.inner.handle_async_request(request)
        response.request = request
        return response


@dataclass
class _Translated(httpx2.AsyncByteStream):
    response: httpx2.Response
    chunks: Chunks

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for event in httpx2.EventSource(self.response):
            if event.data.strip() not in ("", "[DONE]"):
                yield b"data: %b\n\n" % encode(self.chunks.of(decode(event.data)))
        if not self.chunks.finished:
            raise httpx2.ReadError("the reply broke off before its end")

    async def aclose(self) -> None:
        await self.response.aclose()
