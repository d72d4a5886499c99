"""A model's answer as one step. Its turns and its calls of tools are units inside that, as an agent's are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar, overload

from pydantic import TypeAdapter

from sealflow.activities.agents.loop import Agent, run_agent, tool_actions
from sealflow.activities.functions.steps import Step, call_result, current_steps
from sealflow.activities.functions.tool_steps import tool_of
from sealflow.activities.functions.waits import loaded
from sealflow.activities.model_messages import Said
from sealflow.activities.models.references import AUTO, ModelRef
from sealflow.activities.models.structured import Shape
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.tools.calling import ToolRef, bind_tools

T = TypeVar("T")
Tools = Sequence[Callable[..., Any]]


@overload
async def ask_model(
    prompt: str, *, model: str = AUTO, system: str = "", tools: Tools = (), max_turns: int = 10, **parameters: Any
) -> str: ...
@overload
async def ask_model(
    prompt: str,
    answer: type[T],
    *,
    model: str = AUTO,
    system: str = "",
    tools: Tools = (),
    max_turns: int = 10,
    **parameters: Any,
) -> T: ...
async def ask_model(
    prompt: str,
    answer: Any = str,
    *,
    model: str = AUTO,
    system: str = "",
    tools: Tools = (),
    max_turns: int = 10,
    **parameters: Any,
) -> Any:
    """Ask a model, and return an answer of this type. `parameters` are such as `temperature` and `max_tokens`."""
    steps = current_steps("ask_model()")
    prompt = steps.values.as_json(prompt, "the prompt")
    if not (isinstance(prompt, str) and prompt.strip()):
        raise ValueError("ask_model() needs a prompt that is text, and not blank")
    offered = [ToolRef(name=tool_of(tool).name) for tool in tools]
    shape = None if answer is str else Shape(TypeAdapter(answer).json_schema())

    async def converse(context: NodeContext, key: str) -> Any:
        actions = tool_actions(context, await bind_tools(context, offered))
        agent = Agent(ModelRef(model=model), system, actions, parameters, max_turns, shape=shape)
        return (await run_agent(context, key, agent, [Said("user", prompt)])).value

    async def begin(context: NodeContext, key: str) -> None:
        await context.call(key, partial(converse, context, key), name="ask_model", arguments=key, final=True)

    read = partial(call_result, partial(loaded, "ask_model", answer))
    return await steps.perform(Step("ask_model", [system, prompt], begin, read))
