"""Where an agent waits for others: its deferred calls go to the inbox, and its resume tokens are callbacks."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from typing import Any

from pydantic import JsonValue
from pydantic_ai import DeferredToolRequests, DeferredToolResults, ToolDenied
from pydantic_ai._deferred import jsonable_validated_args
from pydantic_ai.durable_exec import ExternalEventError, ExternalEventWaiter
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart

from sealflow.activities.functions.callbacks import callback
from sealflow.activities.functions.failures import Expired, Rejected
from sealflow.activities.functions.steps import durable_step
from sealflow.activities.functions.waits import approval, ask
from sealflow.activities.pydantic_agents.scopes import in_step
from sealflow.flows.values import as_text


async def put_to_people(
    requests: DeferredToolRequests,
    approved: dict[str, dict[str, Any]],
    approval_options: Mapping[str, Any],
    ask_options: Mapping[str, Any],
) -> DeferredToolResults:
    """Open a request for each call, all at once. The arguments that were approved are put in `approved`."""
    results = DeferredToolResults()

    def arguments_of(call: ToolCallPart) -> dict[str, Any]:
        return requests.validated_args.get(call.tool_call_id) or call.args_as_dict()

    async def decide(call: ToolCallPart) -> None:
        name, arguments = call.tool_name, arguments_of(call)
        try:
            given = await approval(f"Allow this call of '{name}'?", tool=name, arguments=arguments, **approval_options)
        except Rejected as refusal:
            results.approvals[call.tool_call_id] = ToolDenied(str(refusal))
            return
        results.approvals[call.tool_call_id], approved[call.tool_call_id] = True, arguments
        if by := ", ".join(filter(None, given.by)):
            results.answered_by[call.tool_call_id] = by

    async def answer(call: ToolCallPart) -> None:
        question = f"What is the result of '{call.tool_name}' for {as_text(arguments_of(call))}?"
        try:
            results.calls[call.tool_call_id] = await ask(question, **ask_options)
        except Expired as expiry:
            results.calls[call.tool_call_id] = ToolFailed(str(expiry))

    await asyncio.gather(*map(decide, requests.approvals), *map(answer, requests.calls))
    return results


def require_as_approved(name: str, arguments: dict[str, Any], approved: dict[str, Any]) -> None:
    """Pydantic AI validates a call again after its approval, and a hook could then make another call of it."""
    given = jsonable_validated_args(arguments)
    if any(given.get(parameter, value) != value for parameter, value in approved.items()):
        raise ToolFailed(f"the call of '{name}' is no longer the one that was approved")


class CallbackWaiter(ExternalEventWaiter):
    """A resume token is the URL of a callback."""

    async def wait(
        self, name: str, *, ask: Callable[[str], Awaitable[JsonValue]], timeout: timedelta | None
    ) -> JsonValue:
        address = await callback()

        async def hand_over(*_: object) -> JsonValue:
            with in_step():
                return await ask(address.url)

        answer = await durable_step(name, None, hand_over)
        try:
            return await address.wait(timeout=timeout) if answer is None else answer
        except Expired as expiry:
            raise ExternalEventError(str(expiry)) from None
