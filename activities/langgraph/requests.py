"""What a graph stops for, as requests in the inbox."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import Interrupt
from pydantic import RootModel

from sealflow.activities.functions.steps import current_steps
from sealflow.activities.functions.waits import approval, ask
from sealflow.activities.langgraph.node_steps import apart

_ANSWER = "answer"


async def answer_to(interrupt: Interrupt, options: Mapping[str, Any]) -> Any:
    """Ask a person. An answer that is no object is the form's one field."""
    wanted = interrupt.response_schema if isinstance(interrupt.response_schema, dict) else {}
    is_form = wanted.get("type") == "object"
    if is_form:
        schema = wanted
    else:
        schema = {"type": "object", "properties": {_ANSWER: wanted}, "minProperties": 1}
        schema |= {"required": [_ANSWER], "$defs": wanted.get("$defs", {})} if wanted else {}

    class Form(RootModel[dict[str, Any]]):
        @classmethod
        def model_json_schema(cls, *_arguments: Any, **_named: Any) -> dict[str, Any]:
            return schema

    question = interrupt.value
    if not isinstance(question, str):
        shown = current_steps("interrupt()").values.as_json(question, "the value of interrupt()")
        question = json.dumps(shown, ensure_ascii=False)
    with apart(interrupt.id):
        values = (await ask(question, Form, **options)).root
    return values[_ANSWER] if not is_form and (wanted or [*values] == [_ANSWER]) else values


async def pass_breakpoint(
    graph: Pregel[Any, Any, Any, Any], config: RunnableConfig, options: Mapping[str, Any]
) -> str | None:
    """Get an approval if the graph stands at one of its breakpoints. Returns that checkpoint's id.

    LangGraph itself passes a breakpoint whenever it is resumed, and so also after a crash.
    """
    if not (graph.interrupt_before_nodes or graph.interrupt_after_nodes):
        return None
    state = await graph.aget_state(config)
    earlier = (await graph.aget_state(state.parent_config)).tasks if state.parent_config else ()
    places = _among("after", earlier, graph.interrupt_after_nodes)
    places += _among("before", state.tasks, graph.interrupt_before_nodes)
    if not places:
        return None
    named = {"approvers" if name == "assign_to" else name: value for name, value in options.items()}
    written = [{task.name: task.result} for task in earlier]
    checkpoint: str = state.config["configurable"]["checkpoint_id"]
    with apart(checkpoint):
        await approval(f"Go on {' and '.join(places)}?", arguments={"written": written}, **named)
    return checkpoint


def _among(word: str, tasks: Sequence[Any], nodes: Sequence[str]) -> list[str]:
    names = dict.fromkeys(task.name for task in tasks if not task.name.startswith("__"))
    return [f"{word} '{name}'" for name in names if nodes == "*" or name in nodes]
