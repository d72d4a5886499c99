"""A bridge for unit tests of nodes. It needs no engine, Temporal or model."""

from collections import deque
from copy import deepcopy
from typing import Any

from sealflow.activities.classes.nodes import AgentNode, ToolFailed
from sealflow.activities.errors import describe
from sealflow.activities.user_code.calling import call_python


class MockBridge:
    def __init__(self) -> None:
        self.calls: list[tuple[str, dict[str, Any]]] = []
        """The name and the arguments of each tool call so far."""
        self.prompts: list[str] = []
        self._tools: dict[str, Any] = {}
        self._answers: deque[str] = deque()

    def mock_tool(self, name: str, result: Any) -> None:
        """`result` is what the tool returns, an exception for it to raise, or a function of its arguments."""
        self._tools[name] = result

    def mock_agent(self, *answers: str) -> None:
        """The final texts of the next agents that run."""
        self._answers.extend(answers)

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        self.calls.append((name, arguments))
        if name not in self._tools:
            raise LookupError(f"the tool '{name}' is not mocked: call mock_tool('{name}', result) first")
        result = self._tools[name]
        try:
            if isinstance(result, Exception):
                raise result
            return await call_python(result, **arguments) if callable(result) else deepcopy(result)
        except Exception as error:
            raise ToolFailed(name, describe(error)) from error

    async def run_agent(self, agent: AgentNode, prompt: str) -> str:
        self.prompts.append(prompt)
        if not self._answers:
            raise LookupError(f"{type(agent).__name__} has no mocked answer: call mock_agent(text) first")
        return self._answers.popleft()
