"""The other providers' wire formats, for `model_server(..., wire=...)`."""

import json
import struct
from typing import NamedTuple
from zlib import crc32

from tests.support.stand_ins.models import KEY, ChatCompletions, sse

SIGNATURE = "c2lnbmF0dXJl"


class AnthropicMessages:
    content_type = "text/event-stream"
    _FAULTS = {401: "authentication_error", 429: "rate_limit_error", 400: "invalid_request_error"}

    def fault(self, fault):
        return {
            "type": "error",
            "error": {"type": self._FAULTS.get(fault.status, "api_error"), "message": fault.message},
        }

    async def stream(self, turn, request):
        def event(kind, **fields):
            return sse({"type": kind, **fields}, kind)

        message = {"id": "msg_1", "type": "message", "role": "assistant", "content": [], "model": request.body["model"]}
        yield event("message_start", message=message | {"usage": {"input_tokens": turn.usage[0], "output_tokens": 1}})
        blocks = []
        if turn.thinking:
            deltas = [
                {"type": "thinking_delta", "thinking": turn.thinking},
                {"type": "signature_delta", "signature": SIGNATURE},
            ]
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if turn.text:
            blocks.append(
                ({"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} async for piece in turn.pieces()])
            )
        for name, arguments in turn.calls:
            start = {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": {}}
            blocks.append((start, [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]))
        for index, (start, deltas) in enumerate(blocks):
            yield event("content_block_start", index=index, content_block=start)
            for delta in deltas:
                yield event("content_block_delta", index=index, delta=delta)
            yield event("content_block_stop", index=index)
        if turn.finish:
            reason = (
                "tool_use" if turn.calls else {"stop": "end_turn", "length": "max_tokens"}.get(turn.finish, "refusal")
            )
            yield event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": turn.usage[1]})
            yield event("message_stop")


class GenerateContent:
    """Gemini and Vertex AI."""

    content_type = "text/event-stream"
    _FAULTS = {401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 400: "INVALID_ARGUMENT"}

    def fault(self, fault):
        status = self._FAULTS.get(fault.status, "UNAVAILABLE")
        return {"error": {"code": fault.status, "message": fault.message, "status": status}}

    async def stream(self, turn, request):
        def chunk(*parts, usage=None, **candidate):
            candidates = [{"content": {"role": "model", "parts": parts}, **candidate}]
            return sse({"candidates": candidates, "modelVersion": "gemini-3.8-flash", "usageMetadata": usage})

        if turn.thinking:
            yield chunk({"text": turn.thinking, "thought": True})
        async for piece in turn.pieces():
            yield chunk({"text": piece})
        for name, arguments in turn.calls:
            yield chunk({"functionCall": {"name": name, "args": arguments}, "thoughtSignature": SIGNATURE})
        if turn.finish:
            usage = {"promptTokenCount": turn.usage[0], "candidatesTokenCount": turn.usage[1]}
            reason = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[turn.finish]
            yield chunk({"text": ""}, usage=usage, finishReason=reason)


class ConverseStream:
    """Bedrock, in AWS's binary event stream."""

    content_type = "application/vnd.amazon.eventstream"
    _FAULTS = {401: "UnrecognizedClientException", 429: "ThrottlingException", 400: "ValidationException"}

    def fault(self, fault):
        return {"__type": self._FAULTS.get(fault.status, "ServiceUnavailableException"), "message": fault.message}

    @staticmethod
    def event(kind, sort="event", **payload):
        named = {f":{sort}-type": kind, ":content-type": "application/json", ":message-type": sort}
        headers = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for name, value in named.items()
        )
        body = json.dumps(payload).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
        message = prelude + struct.pack(">I", crc32(prelude)) + headers + body
        return message + struct.pack(">I", crc32(message))

    async def stream(self, turn, request):
        event = self.event
        yield event("messageStart", role="assistant")
        if turn.thinking:
            for content in ({"text": turn.thinking}, {"signature": SIGNATURE}):
                yield event("contentBlockDelta", contentBlockIndex=0, delta={"reasoningContent": content})
            yield event("contentBlockStop", contentBlockIndex=0)
        async for piece in turn.pieces():
            yield event("contentBlockDelta", contentBlockIndex=1, delta={"text": piece})
        for index, (name, arguments) in enumerate(turn.calls, 2):
            yield event(
                "contentBlockStart", contentBlockIndex=index, start={"toolUse": {"toolUseId": name, "name": name}}
            )
            yield event(
                "contentBlockDelta", contentBlockIndex=index, delta={"toolUse": {"input": json.dumps(arguments)}}
            )
            yield event("contentBlockStop", contentBlockIndex=index)
        if turn.finish:
            reasons = {"stop": "end_turn", "length": "max_tokens", "refusal": "content_filtered"}
            yield event("messageStop", stopReason="tool_use" if turn.calls else reasons[turn.finish])
            usage = {"inputTokens": turn.usage[0], "outputTokens": turn.usage[1], "totalTokens": sum(turn.usage)}
            yield event("metadata", usage=usage, metrics={"latencyMs": 1})


class Responses:
    """OpenAI's Responses API, for text and tool calls."""

    content_type = "text/event-stream"

    async def stream(self, turn, request):
        def event(kind, **fields):
            return sse({"type": f"response.{kind}", "sequence_number": 0, **fields}, f"response.{kind}")

        response = {"id": "resp_1", "object": "response", "created_at": 1, "model": request.body["model"], "output": []}
        yield event("created", response=response | {"status": "in_progress"})
        async for piece in turn.pieces():
            yield event("output_text.delta", item_id="msg_1", output_index=0, content_index=0, delta=piece, logprobs=[])
        for index, (name, arguments) in enumerate(turn.calls, 1):
            call = {"id": f"fc_{index}", "call_id": f"call_{index}", "name": name, "arguments": json.dumps(arguments)}
            yield event("output_item.added", output_index=index, item={"type": "function_call", **call})
        usage = {"input_tokens": turn.usage[0], "output_tokens": turn.usage[1], "total_tokens": sum(turn.usage)}
        yield event("completed", response=response | {"status": "completed", "usage": usage})


class Case(NamedTuple):
    model: str
    wire: object
    url_variable: str
    key_variable: str
    header: str
    path: str


CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
CASES = {
    "ollama": Case(
        "llama3:8b", ChatCompletions, "OLLAMA_HOST", "OLLAMA_API_KEY", "Authorization", "/v1/chat/completions"
    ),
    "azure": Case(
        "gpt-4.1", ChatCompletions, "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "api-key",
        "/openai/deployments/gpt-4.1/chat/completions?api-version=",
    ),
    "anthropic": Case(
        "claude-sonnet-4-6", AnthropicMessages, "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "x-api-key", "/v1/messages"
    ),
    "gemini": Case(
        "gemini-3.8-flash", GenerateContent, "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "x-goog-api-key",
        "/v1beta/models/gemini-3.8-flash:streamGenerateContent",
    ),
    "vertex": Case(
        "gemini-3.8-flash", GenerateContent, "GOOGLE_VERTEX_BASE_URL", "GOOGLE_API_KEY", "x-goog-api-key",
        "publishers/google/models/gemini-3.8-flash:streamGenerateContent",
    ),
    "bedrock": Case(
        CLAUDE, ConverseStream, "AWS_ENDPOINT_URL", "AWS_BEARER_TOKEN_BEDROCK", "Authorization", "/converse-stream"
    ),
}  # fmt: skip


async def set_up(settings, name, origin):
    case = CASES[name]
    variables = {case.url_variable: origin, case.key_variable: KEY}
    await settings(SEALFLOW_MODEL=f"{name}:{case.model}", AWS_REGION="us-east-1", **variables)
