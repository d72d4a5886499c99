"""Makes a step of each operation that Pydantic AI hands to its engine: model requests, tool calls and the rest."""

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

from pydantic_ai import durable_exec as engine
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models import Model
from pydantic_core import to_jsonable_python

from sealflow.activities.functions.steps import durable_step
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.effects import Requested, Target, clear_call, cleared
from sealflow.activities.pydantic_agents import identities
from sealflow.activities.pydantic_agents.model_errors import recording_model_errors, restoring_model_errors
from sealflow.activities.pydantic_agents.scopes import in_step
from sealflow.activities.pydantic_agents.turns import Turn, response_in
from sealflow.activities.registry.arguments import as_recorded
from sealflow.activities.registry.declarations import declared_by
from sealflow.activities.registry.tools import Tool
from sealflow.activities.user_code.current import context as current_context
from sealflow.flows.scheduler.events.calls import ToolExecution

Operation = engine.DurableOperation[Any, Any, Any]
Work = Callable[[NodeContext, str], Awaitable[Any]]

TOOL_CALL: ContextVar[ToolCallPart] = ContextVar("sealflow_agent_tool_call")
"""The call that is being made, as the model sent it."""


@dataclass
class AgentRun:
    """What the steps of one run of an agent share."""

    now: datetime
    """What its messages are stamped with: when it began, or its model last answered. So a history replays the same."""
    model: Model | None = None
    """The model that the current request goes to."""
    approved: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The arguments that people approved, by the id of the call."""


AGENT_RUN: ContextVar[AgentRun | None] = ContextVar("sealflow_agent_run", default=None)


class _Transports(engine.ParameterTransports):
    def dynamic_get_tools(self, toolset: Any) -> Any:
        """With the default, a run would keep a toolset that a step has opened, and close it where there is no I/O."""
        return _Unchanged()


class _Unchanged:
    def dump(self, params: Any) -> Any:
        return params

    def load(self, payload: Any, *, runtime: object) -> Any:
        return payload


class Backend(engine.DurableOperationBackend[None]):
    parameter_transports = _Transports()

    def __init__(self, agent: str) -> None:
        self._agent = agent

    def bind(self, operation: Operation) -> engine.BoundDurableOperation[Any, Any, Any]:
        return _BoundOperation(self._agent, operation)

    def config_for_tool(self, operation: Operation, *, tool: object | None, tool_name: str) -> Literal[False] | None:
        """A `@tool` needs no step around it. Called in the function, it is one, with all of its options."""
        function = getattr(getattr(getattr(tool, "call_func", None), "__self__", None), "function", None)
        is_call = isinstance(operation.operation_id, engine.ToolsetCallToolId)
        return False if is_call and function and declared_by(function, Tool) else None

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()

    def execution_attempt(self) -> int:
        return current_context().attempt


class _BoundOperation(engine.BoundDurableOperation[Any, Any, Any]):
    def __init__(self, agent: str, operation: Operation) -> None:
        self._agent, self._operation = agent, operation

    @property
    def operation(self) -> Operation:
        return self._operation

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        ctx = getattr(params, "ctx", None) or params.run_context
        run, handle = ctx and identities.of_run(ctx), partial(self._operation.handler, params)
        match self._operation.operation_id:
            case engine.ModelRequestId():
                return await self._turn("model", run, params, params)
            case engine.ModelCompactMessagesId():
                return await self._turn("compaction", run, params, params.request_context)
            case engine.ToolsetCallToolId():
                return await self._tool_call(run, params)
            case other:
                name = engine.JournalOperationNamer(self._agent).operation_name(other)
                identity = [run, ctx and ctx.run_step, ctx and ctx.tool_call_id]
                return await self._step(name, identity, lambda _context, _key: handle())

    async def _turn(self, kind: str, run: Any, params: Any, request: Any) -> Any:
        model = ((shared := AGENT_RUN.get()) and shared.model) or params.run_context.model
        turn = Turn(model, request.messages, request.model_settings, request.model_request_parameters)
        identity = [run, identities.of_conversation(request.messages)]
        work = partial(turn.make, request=partial(self._operation.handler, params))
        result = await self._step(f"{self._agent}.{kind}", identity, work, around=turn.when_allowed)
        if shared:
            shared.now = max(shared.now, response_in(result).timestamp.astimezone(UTC))
        return result

    async def _tool_call(self, run: Any, params: Any) -> Any:
        # The agent's name keeps it apart from a `@tool` of the same name, whose sign-off and undo are not its own.
        name, shown = f"{self._agent}.{params.name}", None
        sent = TOOL_CALL.get(None)

        async def when_allowed(context: NodeContext, key: str, call: Callable[..., Awaitable[object]]) -> None:
            async def request() -> Requested:
                nonlocal shown
                arguments = to_jsonable_python(params.tool_args, bytes_mode="base64", fallback=repr)
                shown = attempt_of(context).masked_arguments(arguments)
                target = Target("tool", tool=params.name, source=self._agent)
                return await cleared(context, target, as_recorded(params.tool_args, arguments), key)

            await call(announce=await clear_call(context, key, name, request, final=True))

        def work(_context: NodeContext, _key: str) -> Awaitable[Any]:
            return self._operation.handler(params)

        def report(result: Any, error: str | None) -> ToolExecution:
            outcome = {"result": result} if error is None else {"error": error}
            metadata = {"toolName": name, "arguments": shown, **outcome, "pluginId": None}
            return {"type": "tool.execution", "metadata": metadata}

        identity = [run, sent and sent.args_as_json_str(), params.ctx.tool_call_approved]
        return await self._step(name, identity, work, report=report, around=when_allowed)

    async def _step(self, name: str, identity: Any, work: Work, **options: Any) -> Any:
        codec, has_run = self._operation.result_codec, False

        async def in_unit(context: NodeContext, key: str) -> Any:
            nonlocal has_run
            has_run = True
            with in_step(), recording_model_errors():
                return await work(context, key)

        with restoring_model_errors():
            result = await durable_step(name, identity, in_unit, dump=codec.dump, load=codec.load, **options)
        engine.record_durable_unit(executed=has_run)
        return result
