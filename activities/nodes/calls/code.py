import math
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from sealflow.activities.extras import import_late
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.sandbox import run_javascript
from sealflow.activities.sandbox.bash import run_bash
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Milliseconds
from sealflow.flows.limits import Limits
from sealflow.flows.templates.rendering import references

_TEMPLATE_ROOTS = ("input", "item", "trigger", "steps", "env", "vars", "sys")


class Code(Settings):
    """Runs JavaScript, Python or Bash in a sandbox, and outputs what it returns or prints."""

    code: str = Field(min_length=1, description="It reads the node's input as `input`; Bash as `$INPUT` or on stdin.")
    language: Literal["javascript", "python", "bash"] = "javascript"
    timeout_ms: Milliseconds = Field(5000, ge=100, description="Up to the limit that the server sets for scripts.")
    expects_output: bool | None = Field(None, description="Accepted, and has no effect.")

    def check_limits(self, limits: Limits) -> None:
        limits.check("script_seconds", math.ceil(self.timeout_ms / 1000), "its time-out in seconds")

    def find_warnings(self) -> Iterator[tuple[str, str, str]]:
        for reference in references(self.code):
            if reference.path[0] in _TEMPLATE_ROOTS or reference.secret:
                cause = f"its code has {{{{{reference.text}}}}}, and a template in code is never filled in"
                yield "TEMPLATE_IN_CODE", cause, "give the value a name in `inputVariables`, and use that name"


@node(
    "code",
    kind="pure",
    group="Data",
    literal=("code",),
    check_limits=Code.check_limits,
    effect_if=lambda settings: settings.get("language") not in (None, "javascript", "python"),
    assertions={"code_did_not_error": lambda output: not (isinstance(output, dict) and output.get("error"))},
)
async def code(settings: Code, context: NodeContext) -> Any:
    settings.check_limits(context.limits)  # A template may have given the time-out.
    seconds = settings.timeout_ms / 1000
    named = context.templates.input_variables()
    if settings.language == "bash":
        return await run_bash(context, settings.code, context.input, {"INPUT": context.input, **named}, seconds=seconds)
    variables = {"input": context.input, **named}
    if settings.language == "javascript":
        return await run_javascript(context, settings.code, variables, seconds=seconds)
    # Late, as few flows need it and every command reads the node types.
    sandbox = await import_late("sealflow.activities.sandbox.python")
    return await sandbox.run_python(context, settings.code, variables, seconds=seconds)
