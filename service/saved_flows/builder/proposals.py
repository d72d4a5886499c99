"""Asks a model for a patch, and sends it back with the flow's problems until there are none.

Each request to the model is a run of a flow of one node, so it is streamed, paid for and signed like any other.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from sealflow.activities.models.structured import InvalidReply, Shape, repair_request
from sealflow.activities.services import Services
from sealflow.flows.errors import Problem, SealflowError
from sealflow.flows.inspection.comparison import changes
from sealflow.flows.values import decode
from sealflow.service.access.callers import Caller
from sealflow.service.loading.reading import preflight, prepare
from sealflow.service.replies.streams import BuilderMessage
from sealflow.service.runs.runtime import Origin, Runtime
from sealflow.service.saved_flows.builder.patches import Definition, Patch
from sealflow.service.saved_flows.starting import derived_run_id
from sealflow.tracing.lines import ENDING_TYPES

_TRIES = 3
_MAX_PROBLEMS = 20
Message = dict[str, Any]


async def _ask(
    runtime: Runtime, caller: Caller, model: str, messages: list[Message], run_id: str | None
) -> AsyncIterator[Message]:
    """Ask the model. Yields the run's first event, the `node_stream` events of its answer, and its last event."""
    settings = {"model": model, "temperature": 0, "maxTokens": 8000, "responseFormat": "json_object"}
    nodes = [{"id": "request", "type": "trigger"}, {"id": "model", "type": "llm_completion", "data": settings}]
    document = {"nodes": nodes, "edges": [{"source": "request", "target": "model"}]}
    flow = prepare(document, "Flow builder", runtime.services.limits, runtime.services.registry).flow
    run = await runtime.start(caller, flow, {"messages": messages}, Origin(run_id, trigger_type="builder"))
    async for _, lines in runtime.services.journal.follow(run, 0, ()):
        for event in map(decode, lines):
            if event["type"] in ("execution_start", "node_stream", *ENDING_TYPES):
                yield event


def _try(shape: Shape, answer: str, flow: Definition, services: Services) -> tuple[Patch, Definition, list[Problem]]:
    try:
        patch = Patch.model_validate(shape.read(answer))
    except ValueError as error:
        raise InvalidReply(str(error)) from None
    patched = patch.applied_to(flow)
    problems = preflight(patched, "flow", services.limits, services.registry)[1]
    if errors := [problem for problem in problems if not problem.warning or problem.fails_preflight]:
        raise InvalidReply("; ".join(map(str, errors[:_MAX_PROBLEMS])))
    return patch, patched, problems


async def propose(
    runtime: Runtime, caller: Caller, model: str, instructions: str, situation: str, flow: Definition, key: str | None
) -> AsyncIterator[BuilderMessage]:
    """Yield `delta` and `repair` messages, and then a `proposal`. Raises SealflowError.

    A repeat with the same `key` reads the first answers back, and calls no model.
    """
    shape = Shape(Patch.model_json_schema())
    system = f"{instructions}\n{shape.instruction}"
    messages = [{"role": "system", "content": system}, {"role": "user", "content": situation}]
    for tries_left in reversed(range(_TRIES)):
        async for event in _ask(runtime, caller, model, messages, key and derived_run_id(key, str(tries_left))):
            if event["type"] not in ENDING_TYPES:
                yield {"type": "delta", "text": event.get("delta", ""), "executionId": event["executionId"]}
        if event["type"] != "execution_complete":
            raise SealflowError(event.get("error") or "the request to the model was cancelled")
        answer = event["output"]["content"]
        try:
            patch, patched, warnings = await asyncio.to_thread(_try, shape, answer, flow, runtime.services)
        except InvalidReply as problem:
            if not tries_left:
                raise SealflowError(f"the model gave no valid flow in {_TRIES} tries: {problem}") from None
            yield {"type": "repair", "problem": str(problem)}
            again = f"{repair_request(problem).content} It must be the whole patch, for the flow as you first saw it."
            messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": again}]
        else:
            yield {
                "type": "proposal",
                "definition": patched,
                "summary": patch.summary,
                "warnings": [warning.to_json() for warning in warnings],
                "changes": list(changes(flow, patched)),
            }
            return
