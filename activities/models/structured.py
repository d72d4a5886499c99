"""Gets JSON of a given shape out of a model: it is asked for, checked, and sent back to be repaired."""

import json
import re
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import jsonschema_rs

from sealflow.activities.errors import NodeError
from sealflow.activities.model_messages import Message, Prompt, Reply, Said
from sealflow.activities.models.references import ModelRef
from sealflow.activities.models.turns import ask_model
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import as_text

_FENCED = re.compile(r"```(?:json)?\s*(.*?)```", re.DOTALL | re.IGNORECASE)
_MOST_STARTS = 20


class InvalidReply(ValueError):
    """A reply that is not what was asked for. The message is written for the model."""


class NoJson(InvalidReply):
    pass


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def _candidates(text: str) -> list[Any]:
    """The JSON values in a reply: the whole of it, what is in code fences, or what stands amid prose."""
    found = []
    for piece in (text, *_FENCED.findall(text)):
        try:
            found.append(_DECODER.decode(piece))
        except (ValueError, RecursionError):
            continue
    if found:
        return found
    end = 0
    for start in islice((mark.start() for mark in re.finditer(r"[{\[]", text) if mark.start() >= end), _MOST_STARTS):
        try:
            value, end = _DECODER.raw_decode(text, start)
            found.append(value)
        except json.JSONDecodeError as error:
            end = error.pos  # A sound member of a broken object is not the answer.
        except (ValueError, RecursionError):
            break
    return found


@dataclass(frozen=True)
class Shape:
    """The JSON Schema that a model's reply must fit."""

    schema: dict[str, Any]

    def validator(self) -> Any:
        """Raises ValueError for a schema that is not one. A `$ref` is never fetched."""
        return jsonschema_rs.validator_for(self.schema, offline=True)

    @property
    def instruction(self) -> str:
        return f"Give your answer as JSON and nothing else. It must fit this JSON Schema:\n{as_text(self.schema)}"

    def read(self, text: str) -> Any:
        validator, values = self.validator(), _candidates(text)
        for value in values:
            if validator.is_valid(value):
                return value
        if not values:
            raise NoJson("it holds no JSON")
        errors = islice(validator.iter_errors(values[0]), 5)
        raise InvalidReply(
            "; ".join(f"/{'/'.join(map(str, found.instance_path))}: {found.message[:300]}" for found in errors)
        )


def repair_request(problem: InvalidReply) -> Said:
    return Said("user", f"That answer cannot be used: {problem}. Answer again, with only the corrected JSON.")


def invalid_reply_error(problem: InvalidReply, tries: int, text: str) -> NodeError:
    message = f"the model's answer did not fit the schema in {tries} {'try' if tries == 1 else 'tries'}: {problem}"
    return NodeError(message, reason=Reason.MODEL_INVALID_OUTPUT, raw=text)


def with_instruction(messages: list[Message], instruction: str) -> list[Message]:
    """Add an instruction to the first system message, as some servers take only one, and only at the start."""
    if messages and isinstance(first := messages[0], Said) and first.role == "system":
        return [Said("system", f"{first.content}\n\n{instruction}"), *messages[1:]]
    return [Said("system", instruction), *messages]


class Structured(NamedTuple):
    value: Any
    replies: list[Reply]


async def ask_for(context: NodeContext, model: ModelRef, prompt: Prompt, shape: Shape, repairs: int = 2) -> Structured:
    messages = with_instruction(list(prompt.messages), shape.instruction)
    prompt = replace(prompt, messages=messages, wants_json=shape.schema.get("type") == "object")
    replies: list[Reply] = []
    while True:
        replies.append(await ask_model(context, f"answer {len(replies) + 1}", model, prompt, afresh=True))
        try:
            return Structured(shape.read(replies[-1].content), replies)
        except InvalidReply as problem:
            if len(replies) > repairs:
                raise invalid_reply_error(problem, len(replies), replies[-1].content) from None
            messages += [replies[-1], repair_request(problem)]
