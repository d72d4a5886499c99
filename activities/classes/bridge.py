"""The bridge that a node has in a run. Each call is a unit, so a node that starts again repeats none."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from sealflow.activities.agents.loop import Agent, run_agent, tool_actions
from sealflow.activities.classes.copies import copy_of
from sealflow.activities.classes.nodes import AgentNode, ToolFailed
from sealflow.activities.connections.managed import Connections
from sealflow.activities.errors import NodeError
from sealflow.activities.model_messages import Said
from sealflow.activities.models.references import ModelRef
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.tools.calling import ToolCallFailed, ToolRef, bind_tools, call_tool
from sealflow.flows.errors import did_you_mean
from sealflow.flows.values import freeze
from sealflow.store.definitions import Definitions


class RunBridge:
    def __init__(self, context: NodeContext, answers: int) -> None:
        """`answers` is how often a person has answered this node."""
        self._context = context
        self._answers = answers
        self._numbers = count(1)

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        context, number = self._context, next(self._numbers)
        if not isinstance(arguments, dict):
            raise NodeError(f"the arguments for tool '{name}' must be a dict, by name", permanent=True)
        arguments = freeze(arguments, context.limits, f"the arguments for tool '{name}'")[0]
        tools = await bind_tools(context, [await self._locate(name)])
        if len(tools) != 1:
            raise NodeError(f"'{name}' has {len(tools)} tools: name one, as '{name}.tool'", permanent=True)
        try:
            result = await call_tool(context, tools[0], arguments, key=self._key(number, name, arguments))
        except ToolCallFailed as failure:
            raise ToolFailed(name, str(failure)) from None
        return copy_of(context.resolved(result))

    def _key(self, number: int, name: str, arguments: dict[str, Any]) -> str:
        """The unit key for a call.

        After an answer the node runs from the top, and reuses an earlier call only if the arguments are equal.
        """
        keys = [f"call {answers}.{number} {name}" for answers in range(self._answers + 1)]
        for key in keys[:-1]:
            unit = attempt_of(self._context).activation.units.get(key)
            if unit and unit.result and self._context.resolved(unit.result["metadata"]["arguments"]) == arguments:
                return key
        return keys[-1]

    async def run_agent(self, agent: AgentNode, prompt: str) -> str:
        context, key = self._context, f"agent {self._answers}.{next(self._numbers)}"
        if not isinstance(prompt, str):
            raise NodeError(f"its prompt must be text, and is a {type(prompt).__name__}", permanent=True)
        names = await self._default_tools() if agent.tools is None else agent.tools
        tools = await bind_tools(context, [await self._locate(name) for name in dict.fromkeys(names)])
        acting = Agent(
            ModelRef(model=agent.model), agent.system_prompt, tool_actions(context, tools), max_turns=agent.max_turns
        )
        text: str = (await run_agent(context, key, acting, [Said("user", prompt)])).value
        return text

    async def _default_tools(self) -> Sequence[str]:
        """The tools that the tenant has chosen for agents. A run that began with version 1 gets all tools."""
        if self._context.version == 1:
            return [*attempt_of(self._context).host.registry.tools, *await self._services()]
        host = attempt_of(self._context).host
        return (await host.services.tenants.settings(host.record.tenant)).agent_tools or ()

    async def _services(self) -> dict[str, str]:
        """The tenant's operators and MCP servers, each with the source of its tools."""
        host = attempt_of(self._context).host
        operators = await Definitions(host.services.database, "operator").all(host.record.tenant)
        servers = await Connections.of(self._context).named("mcp")
        return dict.fromkeys(servers, "mcp") | dict.fromkeys(operators, "operator")

    async def _locate(self, name: str) -> ToolRef:
        if name in attempt_of(self._context).host.registry.tools:
            return ToolRef(name=name)
        if source := (await self._services()).get(name.partition(".")[0]):
            return ToolRef(name=name, source=source)
        fix = did_you_mean(
            name,
            attempt_of(self._context).host.registry.tools,
            f'define it with @tool(name="{name}"), or name an operator or an MCP server',
        )
        raise NodeError(f"there is no tool '{name}': {fix}", permanent=True)
