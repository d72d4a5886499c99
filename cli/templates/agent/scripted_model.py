"""Stands in for a language model, so that the project runs with no key and no network."""

import re

from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel


def reply(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    question, latest = messages[0].parts[-1], messages[-1].parts[-1]
    if not (order := re.search(r"A-\d+", question.content)):
        part = TextPart("Which order is it about?")
    elif latest is question:
        part = ToolCallPart("order_total", {"order": order[0]})
    elif latest.tool_name == "refund":
        part = TextPart(str(latest.content))
    elif latest.content:
        part = ToolCallPart("refund", {"order": order[0], "amount": latest.content})
    else:
        part = TextPart(f"I cannot find order {order[0]}.")
    return ModelResponse(parts=[part])


scripted_model = FunctionModel(reply)
