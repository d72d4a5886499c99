"""OCI Generative AI's own chat API, put into the terms of a chat completion so that one client serves both.

It has two formats: `COHERE` for Cohere's models, and `GENERIC` for all others.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from pydantic.alias_generators import to_camel

from sealflow.activities.models.errors import ModelError
from sealflow.flows.checks.casts import declared_types
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import decode, encode

Json = dict[str, Any]
_NOT_PARAMETERS = {"model", "messages", "tools", "tool_choice", "stream", "stream_options", "response_format"}
_COHERE_ROLES = {"system": "SYSTEM", "developer": "SYSTEM", "user": "USER", "assistant": "CHATBOT"}
_PYTHON_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list"}
_COHERE_MAX_TOKENS = 4000
"""The most that Cohere gives in on-demand mode. Its own default would cut most replies off."""
_FINISHES = {
    **dict.fromkeys(("stop", "complete", "end_turn", "stop_sequence", "tool_call", "tool_calls"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "error_limit"), "length"),
    **dict.fromkeys(("content_filter", "error_toxic", "safety"), "content_filter"),
}


def chat_request(completion: Json, maker: str) -> Json:
    """The `chatRequest` that asks what this chat completion does."""
    request = {to_camel(name): value for name, value in completion.items() if name not in _NOT_PARAMETERS}
    request |= {"isStream": True, "streamOptions": {"isIncludeUsage": True}}
    if "response_format" in completion:
        request["responseFormat"] = {"type": "JSON_OBJECT"}
    if "reasoningEffort" in request:
        request["reasoningEffort"] = str(request["reasoningEffort"]).upper()
    messages, tools = completion["messages"], [tool["function"] for tool in completion.get("tools", ())]
    if maker == "cohere":
        if "stop" in request:
            request["stopSequences"] = request.pop("stop")
        request = {"apiFormat": "COHERE", "maxTokens": _COHERE_MAX_TOKENS, **request, **_cohere_turns(messages)}
        offers = list(map(_cohere_tool, tools))
    else:
        if maker == "openai" and "maxTokens" in request:
            request["maxCompletionTokens"] = request.pop("maxTokens")
        request |= {"apiFormat": "GENERIC", "messages": list(map(_generic_message, messages))}
        offers = [{"type": "FUNCTION", **_only(tool, "name", "description", "parameters")} for tool in tools]
    return request | ({"tools": offers} if offers else {})


def _only(members: Json, *names: str) -> Json:
    return {name: members[name] for name in names if name in members}


def _parts(message: Json) -> list[Json]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _generic_message(message: Json) -> Json:
    content = [
        {"type": "TEXT", "text": part["text"]} if "text" in part else {"type": "IMAGE", "imageUrl": part["image_url"]}
        for part in _parts(message)
    ]
    converted: Json = {"role": message["role"].upper(), "content": content}
    if calls := message.get("tool_calls"):
        converted["toolCalls"] = [{"type": "FUNCTION", "id": call["id"], **call["function"]} for call in calls]
    if "tool_call_id" in message:
        converted["toolCallId"] = message["tool_call_id"]
    return converted


def _cohere_turns(messages: list[Json]) -> Json:
    """Convert messages for Cohere, which takes the last turn apart from the history.

    A call has no id there, so each result repeats its call.
    """
    history: list[Json] = []
    calls: dict[str, Json] = {}
    for message in messages:
        if any("text" not in part for part in _parts(message)):
            raise ModelError(Reason.MODEL_REJECTED, "Cohere's chat format on OCI takes no images: choose another model")
        text = "".join(part["text"] for part in _parts(message))
        if message["role"] == "tool":
            if history[-1]["role"] != "TOOL":
                history.append({"role": "TOOL", "toolResults": []})
            history[-1]["toolResults"].append({"call": calls[message["tool_call_id"]], "outputs": [{"output": text}]})
            continue
        calls = {call["id"]: _cohere_call(call["function"]) for call in message.get("tool_calls") or ()}
        made = {"toolCalls": list(calls.values())} if calls else {}
        history.append({"role": _COHERE_ROLES[message["role"]], "message": text, **made})
    last = history.pop() if history[-1]["role"] in ("USER", "TOOL") else {}
    return {"message": "", **_only(last, "message", "toolResults")} | ({"chatHistory": history} if history else {})


def _cohere_call(function: Json) -> Json:
    parameters = {}
    with suppress(ValueError):  # The result of this call tells the model that its arguments were no JSON.
        parameters = decode(function["arguments"])
    return {"name": function["name"], "parameters": parameters}


def _cohere_tool(tool: Json) -> Json:
    """Convert a tool for Cohere, which takes no JSON Schema.

    What a type's name does not say goes in the description.
    """
    schema, definitions = tool.get("parameters", {}), {}
    for name, member in schema.get("properties", {}).items():
        said = member if isinstance(member, dict) else {}
        rest = {key: value for key, value in said.items() if key not in ("type", "title", "description")}
        kind = min(declared_types(said) - {"null"}, default="string")
        definitions[name] = {
            "type": _PYTHON_TYPES.get(kind, "dict"),
            "description": f"{said.get('description', '')} {encode(rest).decode() if rest else ''}".strip(),
            "isRequired": name in schema.get("required", ()),
        }
    about = tool.get("description") or tool["name"]
    return {"name": tool["name"], "description": about, "parameterDefinitions": definitions}


@dataclass
class Chunks:
    """Turns the events of one reply into the chunks of a chat completion."""

    model: str
    finished: bool = False
    _spoke: bool = False
    _calls: list[Json] = field(default_factory=list)
    """The tool calls. They are held back until the reply's end, as Cohere's format may send them twice."""

    def of(self, event: Json) -> Json:
        if "code" in event and isinstance(event.get("message"), str):
            raise ModelError(Reason.MODEL_UNAVAILABLE, f"oci:{self.model} failed in its reply: {event['message']}")
        delta = self._generic(event["message"]) if event.get("message") else self._cohere(event)
        choice: Json = {"index": 0, "delta": delta}
        if finish := event.get("finishReason"):
            if finish.lower() not in _FINISHES:
                why = event.get("errorMessage") or finish
                raise ModelError(Reason.MODEL_UNAVAILABLE, f"the reply of oci:{self.model} ended early: {why}")
            choice["finish_reason"] = _FINISHES[finish.lower()]
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(self._calls)]
            self._calls, self.finished = [], True
        chunk = {"id": "oci", "object": "chat.completion.chunk", "created": 0, "model": self.model, "choices": [choice]}
        return chunk | ({"usage": _usage(event["usage"])} if event.get("usage") else {})

    def _generic(self, message: Json) -> Json:
        for piece in message.get("toolCalls") or ():
            # Only the first piece of a call has its name, and some models give it no id.
            if piece.get("name") or not self._calls:
                self._begin_call(piece.get("name", ""), piece.get("id"))
            self._calls[-1]["function"]["arguments"] += piece.get("arguments") or ""
        text = "".join(part.get("text") or "" for part in message.get("content") or ())
        return {"content": text, "reasoning_content": message.get("reasoningContent"), **_only(message, "refusal")}

    def _cohere(self, event: Json) -> Json:
        if calls := event.get("toolCalls"):
            self._calls = []
            for call in calls:
                self._begin_call(call["name"], None, encode(call.get("parameters") or {}).decode())
        # An event with the calls or the end has all the text so far once more.
        text = "" if self._spoke and (calls or event.get("finishReason")) else event.get("text") or ""
        self._spoke = self._spoke or bool(text)
        return {"content": text}

    def _begin_call(self, name: str, call_id: str | None, arguments: str = "") -> None:
        function = {"name": name, "arguments": arguments}
        self._calls.append({"id": call_id or f"call_{uuid4().hex[:24]}", "type": "function", "function": function})


def _usage(usage: Json) -> Json:
    prompt, completion = usage.get("promptTokens") or 0, usage.get("completionTokens") or 0
    # Some models' thoughts are in the total alone, and are paid for like the reply.
    total = max(usage.get("totalTokens") or 0, prompt + completion)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": total - prompt,
        "total_tokens": total,
        "prompt_tokens_details": {"cached_tokens": (usage.get("promptTokensDetails") or {}).get("cachedTokens") or 0},
    }
