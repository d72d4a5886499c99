"""The classes that users extend. They reach tools and models only through `ctx.bridge`, so they need no engine."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from sealflow.activities.errors import NodeError
from sealflow.activities.user_code.calling import call_python
from sealflow.flows.errors import SealflowError


class ToolFailed(NodeError):
    """A tool that a node called raised an error. Unless the node catches this, it fails."""

    def __init__(self, tool: str, error: str) -> None:
        super().__init__(f"tool '{tool}' failed: {error}")
        self.tool = tool
        self.error = error


class HumanInputRequired(SealflowError):
    """Parks the run until a person answers. The node is then called again, with `ctx.human_input`."""

    def __init__(
        self,
        prompt: str,
        schema: dict[str, Any],
        assign_to: Sequence[str] = (),
        chasing: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(prompt)
        self.prompt = prompt
        self.schema = schema
        self.assign_to = [assign_to] if isinstance(assign_to, str) else assign_to
        self.chasing = chasing or {}


class Bridge(Protocol):
    """A node's way to tools and models. In a run, each call is durable."""

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        """What the tool returns. Raises ToolFailed."""

    async def run_agent(self, agent: "AgentNode", prompt: str) -> str:
        """The final text of an agent that has the node's model, instructions and tools."""


@dataclass(frozen=True)
class TenantContext:
    """The tenant and the user for whom a run works."""

    tenant_id: str = "default"
    user_id: str | None = None
    user_email: str | None = None


@dataclass
class GraphContext:
    """What a node's `run` receives: the flow's input, the earlier outputs and the bridge."""

    tenant_context: Any
    """In a run, a TenantContext."""
    bridge: Bridge
    input_data: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    """The latest output of each node that has run, by its name."""
    human_input: dict[str, Any] | None = None


@dataclass
class NodeResult:
    """What a node's `run` returns: its output, and the node to run next."""

    output: Any = field(default_factory=dict)
    next_node: str | None = None
    """None ends the flow."""


class BaseNode(ABC):
    """One instance serves every run, so what a run must remember belongs in the output."""

    @abstractmethod
    async def run(self, ctx: GraphContext) -> NodeResult: ...


class ToolNode(BaseNode):
    """Calls tools, one after another."""

    @abstractmethod
    def get_tool_calls(self, ctx: GraphContext) -> Sequence[tuple[str, dict[str, Any]]]:
        """The name and the arguments of each call."""

    @abstractmethod
    def process_results(self, ctx: GraphContext, results: list[dict[str, Any]]) -> NodeResult:
        """`results` has a `{"tool", "result"}` for each call, in order."""

    async def run(self, ctx: GraphContext) -> NodeResult:
        calls = await call_python(self.get_tool_calls, ctx)
        results = [{"tool": name, "result": await ctx.bridge.call_tool(name, arguments)} for name, arguments in calls]
        result: NodeResult = await call_python(self.process_results, ctx, results)
        return result


class AgentNode(BaseNode):
    """Puts a prompt to a model that may call tools."""

    model: str = "auto"
    """`provider:name`, a model configuration, or `auto` for the tenant's."""
    system_prompt: str = ""
    tools: Sequence[str] | None = None
    """The names of the tools that it may call; None for the tenant's `agentTools`, which are none at first."""
    max_turns: int = 10

    @abstractmethod
    def build_prompt(self, ctx: GraphContext) -> str: ...

    @abstractmethod
    def process_output(self, ctx: GraphContext, agent_output: str) -> NodeResult: ...

    async def run(self, ctx: GraphContext) -> NodeResult:
        answer = await ctx.bridge.run_agent(self, await call_python(self.build_prompt, ctx))
        result: NodeResult = await call_python(self.process_output, ctx, answer)
        return result


class HumanInputNode(BaseNode):
    """Parks the run until a person has filled in a form."""

    assign_to: Sequence[str] = ()
    """The ids of the users who are asked. The run's starter and administrators may answer too."""
    chasing: Mapping[str, Any] | None = None
    """The request's deadline, reminders and escalations, as in `{"timeout": "2d", "remind_every": "4h"}`."""

    @abstractmethod
    def get_input_schema(self, ctx: GraphContext) -> dict[str, Any]:
        """The JSON Schema of the answer, which is an object."""

    def get_prompt(self, ctx: GraphContext) -> str:
        return ""

    def get_assignees(self, ctx: GraphContext) -> Sequence[str]:
        """Override this where it depends on the run who is asked."""
        return self.assign_to

    @abstractmethod
    def process_input(self, ctx: GraphContext, human_input: dict[str, Any]) -> NodeResult: ...

    async def run(self, ctx: GraphContext) -> NodeResult:
        if ctx.human_input is None:
            prompt, schema = await call_python(self.get_prompt, ctx), await call_python(self.get_input_schema, ctx)
            raise HumanInputRequired(prompt, schema, await call_python(self.get_assignees, ctx), self.chasing)
        result: NodeResult = await call_python(self.process_input, ctx, ctx.human_input)
        return result
