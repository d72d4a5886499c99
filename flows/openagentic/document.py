"""The shape of a native document. Fields that it does not name, such as canvas positions, are ignored."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Milliseconds
from sealflow.flows.model import MAIN_QUEUE, Breaker, Bypass, Fallback, Policy, Retry
from sealflow.flows.openagentic.typed import ChatVariable, Name
from sealflow.flows.rules import Rules
from sealflow.flows.values import decode


class DrawnNode(Settings):
    id: str = ""
    type: str = ""
    data: dict[str, Any] | None = None


class DrawnEdge(Settings):
    id: str | None = None
    source: str = ""
    target: str = ""
    source_handle: str | None = None
    label: str | None = None

    @property
    def is_error(self) -> bool:
        return "error" in (self.source_handle, self.label)


class FlowSettings(Rules):
    fuse: bool = Field(True, description="Run quick nodes together in one Temporal activity.")
    default_timeout_ms: Milliseconds | None = Field(None, gt=0, description="The time-out of nodes that set none.")


class Document(Settings):
    name: str | None = None
    nodes: list[DrawnNode]
    edges: list[DrawnEdge] = []
    settings: FlowSettings | None = None
    variables: dict[str, Any] | None = Field(None, description="Read-only values, as `{{env.NAME}}`.")
    chat_variables: list[ChatVariable] | None = Field(None, description="Values that nodes assign, as `{{vars.NAME}}`.")


class RetryPolicy(Settings):
    max_retries: int = Field(0, ge=0)
    delay_ms: Milliseconds = Field(1000, ge=0, description="The first delay. None is more than ten times this.")
    backoff: Literal["fixed", "exponential"] = "fixed"
    retry_on_patterns: tuple[str, ...] = Field((), description="If given, the error must contain one of these.")

    def to_model(self) -> Retry:
        factor = 2 if self.backoff == "exponential" else 1
        return Retry(self.max_retries, self.delay_ms, factor, 10 * self.delay_ms, self.retry_on_patterns)


class RecoveryRetry(Settings):
    max_retries: int = Field(3, ge=0)
    initial_delay: Milliseconds = Field(1000, ge=0)
    max_delay: Milliseconds = Field(30_000, ge=0)
    backoff_multiplier: float = Field(2, ge=1)
    retry_on: tuple[str, ...] = Field((), description="If given, the error must contain one of these.")
    skip_on: tuple[str, ...] = Field((), description="An error that contains one of these is not retried.")

    def to_model(self) -> Retry:
        return Retry(
            self.max_retries, self.initial_delay, self.backoff_multiplier, self.max_delay, self.retry_on, self.skip_on
        )


class RecoveryFallback(Settings):
    fallback_node_id: str | None = Field(None, description="This node alone is run, on the same input.")
    fallback_value: Any = Field(None, description="The result, where no fallback node is named.")
    continue_on_failure: bool = Field(False, description="The result stands in for the output, and the run goes on.")
    propagate_error: bool = Field(False, description="Add `__error` to the fallback node's input, or to the value.")

    def to_model(self) -> Fallback:
        return Fallback(
            self.fallback_node_id or None, self.fallback_value, self.continue_on_failure, self.propagate_error
        )


class CircuitBreaker(Settings):
    failure_threshold: int = Field(5, ge=1, description="Failed executions in a row, over all runs, that open it.")
    reset_timeout: Milliseconds = Field(60_000, ge=0, description="The time until it lets one execution try again.")

    def to_model(self) -> Breaker:
        return Breaker(self.failure_threshold, self.reset_timeout)


class ErrorRecovery(Settings):
    retry: RecoveryRetry | None = None
    fallback: RecoveryFallback | None = None
    circuit_breaker: CircuitBreaker | None = None


class Compensation(Settings):
    """What undoes a node's effect: a tool, or another node."""

    tool: str | None = Field(None, min_length=1)
    arguments: dict[str, Any] | None = Field(None, description="Their templates may also name `{{output}}`.")
    retry_policy: RetryPolicy | None = Field(None, description="By default it is tried five times.")
    node: str | None = Field(None, min_length=1, description="This node alone is run, and needs no edge.")

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if (self.tool is None) == (self.node is None) or (self.node and self.arguments is not None):
            raise ValueError("give either `tool` and its `arguments`, or `node`")
        return self


class CommonSettings(Settings):
    """What any node's `data` may hold beside its type's settings."""

    label: str | None = Field(None, description="Its name on the canvas, in templates and in a merge.")
    input_variables: dict[Name, Any] = Field(
        {}, description="Names for its own templates to use, each with a fixed value or a template."
    )
    task_queue: str | None = Field(
        None, pattern=r"^[A-Za-z0-9_.-]{1,64}$", description="Only workers started with this `--queue` run it."
    )
    disabled: bool = Field(False, description="It is not executed, and passes its input on.")
    use_pinned_data: bool = Field(False, description="It is not executed, and outputs `pinnedOutput`.")
    pinned_output: Any = Field(None, description="Any JSON value, or one as text.")
    timeout_ms: Milliseconds | None = Field(None, ge=0, description="The limit for one attempt.")
    retry_policy: RetryPolicy | None = Field(None, description="It takes the place of `errorRecovery.retry`.")
    error_recovery: ErrorRecovery | None = None
    on_error: Literal["stop", "retry", "continue", "route_to_error_handler"] | None = Field(
        None, description="`stop` fails. `continue` outputs `{error, input}`. Otherwise error edges are taken, if any."
    )
    at_most_once: bool = Field(
        False,
        description="Never repeat it after a crash or a time-out: fail with an unknown outcome.",
    )
    compensate: Compensation | None = Field(None, description="Undoes its effect if the run does not complete.")
    on_failure: Literal["undo", "hold"] | None = Field(
        None, description="With `hold`, the run's effects are left standing if this node fails it."
    )
    sensitive: tuple[Annotated[str, Field(min_length=1)], ...] = Field(
        (), description="Paths in an effect's output, such as `data.rows.*.iban`, that are recorded as placeholders."
    )

    def to_policy(self, flow: FlowSettings) -> Policy:
        recovery = self.error_recovery or ErrorRecovery()
        retry = self.retry_policy or recovery.retry
        return Policy(
            retry=retry.to_model() if retry else None,
            timeout_ms=self.timeout_ms or flow.default_timeout_ms,
            on_error=self.on_error if self.on_error in ("stop", "continue") else "route",
            at_most_once=self.at_most_once,
            queue=None if self.task_queue == MAIN_QUEUE else self.task_queue,
            fallback=recovery.fallback.to_model() if recovery.fallback else None,
            on_failure=self.on_failure,
            breaker=recovery.circuit_breaker.to_model() if recovery.circuit_breaker else None,
        )

    def to_bypass(self) -> Bypass | None:
        if self.disabled:
            return Bypass("disabled")
        if not self.use_pinned_data or self.pinned_output is None:
            return None
        if isinstance(self.pinned_output, str):
            with suppress(ValueError, RecursionError):
                return Bypass("pinned_data", decode(self.pinned_output))
        return Bypass("pinned_data", self.pinned_output)


CANVAS_FIELDS = frozenset(
    ("icon", "color", "notes", "description", "executionState", "executionOutput", "outputFormat", "persistToMilvus")
)
