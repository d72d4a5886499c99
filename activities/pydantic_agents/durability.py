"""The capability that makes an agent durable.

The agent's loop is part of the flow's function, and is replayed with it. Each model request and tool call is a step.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pydantic_ai import AgentRunResult, DeferredToolRequests, DeferredToolResults, RunContext, ToolDefinition
from pydantic_ai import durable_exec as engine
from pydantic_ai.agent import EventStreamHandler
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.tools import AgentDepsT

from sealflow.activities.functions.execution import Execution
from sealflow.activities.functions.facts import now, uuid4
from sealflow.activities.functions.failures import Rejected
from sealflow.activities.functions.steps import current_steps, in_flow
from sealflow.activities.functions.waits import timer_step
from sealflow.activities.node_api.python_tools import step_taker
from sealflow.activities.pydantic_agents.backend import AGENT_RUN, TOOL_CALL, AgentRun, Backend
from sealflow.activities.pydantic_agents.people import CallbackWaiter, put_to_people, require_as_approved
from sealflow.activities.pydantic_agents.scopes import in_function
from sealflow.activities.pydantic_agents.turns import watched


class SealflowDurability(engine.BaseDurabilityCapability[AgentDepsT]):
    """Inside a `@flow`, makes each model turn and tool call of an agent a step. Elsewhere it does nothing."""

    engine_spec = engine.DurabilityEngineSpec(
        engine_name="sealflow",
        durable_unit_noun="step",
        durable_container_noun="flow",
        codec=engine.JSON_CODEC,
        # The function has no I/O, so each step opens the connection that it needs.
        toolset_lifecycles={"function": "enter-always", "mcp": "enter-outside-durable", "dynamic": "enter-never"},
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
        thread_wakeable_loop=False,
    )

    def __init__(
        self,
        *,
        approval: Mapping[str, Any] | None = None,
        ask: Mapping[str, Any] | None = None,
        stream: bool = True,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[AgentDepsT] | None = None,
        name: str | None = None,
    ) -> None:
        """`approval` and `ask` are options of `sealflow.approval` and `sealflow.ask`, for the agent's deferred calls.

        Without `stream`, a model is asked for its whole reply at once. The others are as for any engine of Pydantic AI.
        """
        super().__init__(models=models, event_stream_handler=event_stream_handler, name=name)
        self._approval_options, self._ask_options, self._streams = approval or {}, ask or {}, stream

    @property
    def in_durable_context(self) -> bool:
        return in_flow()

    def get_durable_operation_backend(self) -> Backend:
        return Backend(self.name)

    def external_event_waiter(self) -> CallbackWaiter:
        return CallbackWaiter()

    async def _get_default_run_id_for_inputs(self, get_inputs: object) -> str | None:
        # The public `get_default_run_id` is not async, and so could record nothing.
        return str(await uuid4()) if in_flow() else None

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return engine.conversation_id_from_run_id(run_id) if in_flow() else None

    def get_run_clock(self) -> Callable[[], datetime] | None:
        """A run's `timeout` is a timer of the function, and must be as long in each replay."""
        if not isinstance(execution := step_taker(), Execution):
            return None
        began, loop = execution._began or 0, asyncio.get_running_loop()
        return lambda: datetime.fromtimestamp(began + loop.time(), UTC)

    async def durable_sleep(self, seconds: float) -> None:
        # A back-off has jitter, so its length cannot be what a replay knows it by.
        await current_steps("an agent's wait").perform(replace(timer_step(max(seconds, 0)), identity=self.name))

    async def wrap_run(
        self, ctx: RunContext[AgentDepsT], *, handler: Callable[[], Awaitable[AgentRunResult[Any]]]
    ) -> AgentRunResult[Any]:
        if not in_flow():
            return await handler()
        token = AGENT_RUN.set(run := AgentRun(await now()))
        try:
            with in_function(lambda: run.now):
                return await super().wrap_run(ctx, handler=handler)
        finally:
            AGENT_RUN.reset(token)

    async def prepare_model_request(
        self, ctx: RunContext[AgentDepsT], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if in_flow() and (run := AGENT_RUN.get()):
            run.model = request_context.model
        return await super().prepare_model_request(ctx, request_context)

    def get_wrapper_model(self, model: Model) -> Model | None:
        return watched(model, streams=self._streams)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        if not (in_flow() and (run := AGENT_RUN.get())):
            return await handler(args)
        require_as_approved(call.tool_name, args, run.approved.pop(call.tool_call_id, {}))
        token = TOOL_CALL.set(call)
        try:
            return await super().wrap_tool_execute(ctx, call=call, tool_def=tool_def, args=args, handler=handler)
        except Rejected as refusal:
            raise ToolFailed(str(refusal)) from None
        finally:
            TOOL_CALL.reset(token)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[AgentDepsT], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        if not (in_flow() and (run := AGENT_RUN.get())):
            return None
        return await put_to_people(requests, run.approved, self._approval_options, self._ask_options)
