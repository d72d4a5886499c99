"""The steps in which a function waits: for the clock, for an event and for people."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar, overload

from pydantic import BaseModel, ValidationError, create_model

from sealflow.activities.durations import Duration, seconds_in
from sealflow.activities.errors import NodeError
from sealflow.activities.functions.failures import step_failed
from sealflow.activities.functions.steps import Step, current_steps
from sealflow.activities.functions.values import Values
from sealflow.activities.node_api.approvals import refusal, seek_approval
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.required_values import require_unmasked
from sealflow.activities.registry.recorded_types import RecordedType, causes_of
from sealflow.flows.chasing import Chasing
from sealflow.flows.rules import Approvers
from sealflow.flows.scheduler.approvals import Ballot
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.people import NeedsInput
from sealflow.flows.scheduler.state import Unit

T = TypeVar("T")
C = TypeVar("C", bound=Chasing)
_ANSWER = "answer"

_recorded_type: Callable[[Any], RecordedType] = lru_cache(1024)(RecordedType)


@dataclass(frozen=True)
class Approval:
    """An approval that was given."""

    by: tuple[str | None, ...]
    """The ids of those who approved."""
    comment: str | None
    """The comment of the last of them."""


def timer_step(seconds: float) -> Step[None]:
    return Step("sleep", float(seconds), lambda context, key: context.sleep(key, seconds), lambda _unit, _values: None)


async def sleep(duration: Duration) -> None:
    """Wait, holding no worker. The duration is in seconds, a `timedelta`, or text such as `"3d"`."""
    await current_steps("sleep()").perform(timer_step(max(seconds_in(duration), 0)))


@overload
async def wait_for_event(
    name: str, *, key: str | int, timeout: Duration | None = None, look_back: Duration = 300
) -> Any: ...
@overload
async def wait_for_event(
    name: str, data: type[T], *, key: str | int, timeout: Duration | None = None, look_back: Duration = 300
) -> T: ...
async def wait_for_event(
    name: str, data: Any = Any, *, key: str | int, timeout: Duration | None = None, look_back: Duration = 300
) -> Any:
    """Wait for a published event with this name and correlation key, and return its data. Raises Expired.

    An event counts if it was published since the run began, or at most `look_back` before the wait.
    """
    if not (isinstance(name, str) and name and isinstance(key, str | int) and str(key).strip()):
        raise NodeError("wait_for_event() needs a name, and a key that is not blank", permanent=True)
    seconds, earlier = None if timeout is None else max(seconds_in(timeout), 0), seconds_in(look_back)
    wanted = {"event": name, "correlationKey": str(key)}

    async def begin(context: NodeContext, unit: str) -> None:
        require_unmasked(context, wanted)
        await context.expect(unit, name, str(key), look_back_seconds=earlier, seconds=seconds)

    read = partial(event_data, "wait_for_event", f"no event '{name}' came for '{key}' in time", data)
    return await current_steps("wait_for_event()").perform(
        Step("wait_for_event", [name, str(key)], begin, read, shows=wanted)
    )


def event_data(step: str, missed: str, annotation: Any, unit: Unit, values: Values) -> Any:
    if unit.timed_out:
        raise step_failed(step, missed, Reason.TIMEOUT)
    return loaded(step, annotation, values.resolved((unit.result or {})["event"].get("data")))


async def approval(
    message: str,
    *,
    approvers: Sequence[str] = (),
    groups: Sequence[str] = (),
    required_count: int = 1,
    timeout: Duration | None = None,
    tool: str | None = None,
    arguments: Any = None,
    **options: Any,
) -> Approval:
    """Wait for people to approve. Raises Rejected if one rejects, or the time runs out.

    Each vote is bound to the message, and to the `tool` and `arguments` that are shown with it.
    `options` are the further settings of a request, such as `allow_self_approval`, `remind_every` and `escalations`.
    """
    steps = current_steps("approval()")
    if not (isinstance(message, str) and message.strip()):
        raise NodeError("approval() needs a message, or nobody could tell what they approve", permanent=True)
    named = {"approvers": approvers, "approver_groups": groups, "required_count": required_count, "timeout": timeout}
    who = _settings("approval", Approvers, named | options)
    if not all(name.strip() for name in (*who.approvers, *who.approver_groups)):
        raise NodeError("one of the people or groups that approval() names is blank", permanent=True)
    about = {name: value for name, value in (("toolName", tool), ("arguments", arguments)) if value is not None}
    shown = steps.values.as_json({"message": message} | about, "what approval() shows")

    async def begin(context: NodeContext, key: str) -> None:
        starter = context.user.id
        is_unnamed = not (who.approvers or who.approver_groups or who.forbids_self_approval or required_count > 1)
        asked = who.model_copy(update={"approvers": (starter,)}) if starter and is_unnamed else who
        await seek_approval(context, key, asked, shown)

    def read(unit: Unit, _: Values) -> Approval:
        if not (ballot := Ballot.of(unit)).approved:
            refused = refusal(ballot, "the request")
            vote = ballot.rejection or {}
            facts = {"by": vote.get("by", {}).get("userId"), "comment": vote.get("comment")}
            raise step_failed("approval", str(refused), refused.reason, facts)
        return Approval(tuple(vote["by"]["userId"] for vote in ballot.approvals), ballot.approvals[-1]["comment"])

    # Who must approve is part of the identity, so that stricter code never takes a laxer approval for its own.
    identity = [shown, who.approvers, who.approver_groups, who.required_count, who.forbids_self_approval]
    identity += ["signed"] * who.signed
    return await steps.perform(Step("approval", identity, begin, read, shows=shown))


@overload
async def ask(
    question: str, *, assign_to: Sequence[str] = (), timeout: Duration | None = None, **options: Any
) -> str: ...
@overload
async def ask(
    question: str, answer: type[T], *, assign_to: Sequence[str] = (), timeout: Duration | None = None, **options: Any
) -> T: ...
async def ask(
    question: str, answer: Any = str, *, assign_to: Sequence[str] = (), timeout: Duration | None = None, **options: Any
) -> Any:
    """Ask a person, and return an answer of this type. A pydantic model gives a form. Raises Expired."""
    steps, chasing = current_steps("ask()"), _settings("ask", Chasing, {"timeout": timeout} | options)
    if isinstance(assign_to, str) or not all(name.strip() for name in assign_to):
        raise NodeError("`assign_to` of ask() must be a list of user ids, none of them blank", permanent=True)
    is_form = isinstance(answer, type) and issubclass(answer, BaseModel)
    schema = answer.model_json_schema() if is_form else _one_field(answer)
    request: NeedsInput = {"type": "needs_input", "title": question, "schema": schema, "assignTo": list(assign_to)}

    async def begin(context: NodeContext, key: str) -> None:
        require_unmasked(context, request)
        await context.ask(key, request | chasing.as_request_fields(), chasing.expires_after)

    def read(unit: Unit, values: Values) -> Any:
        if unit.timed_out:
            raise step_failed("ask", "nobody answered in time", Reason.INPUT_EXPIRED)
        given = values.resolved((unit.result or {})["values"])
        return loaded("ask", answer, given if is_form else given[_ANSWER])

    return await steps.perform(Step("ask", [question, list(assign_to)], begin, read, shows={"title": question}))


def _one_field(annotation: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {_ANSWER: (annotation, ...)}
    model: type[BaseModel] = create_model("Answer", **fields)
    return model.model_json_schema()


def _settings(caller: str, model: type[C], given: dict[str, Any]) -> C:
    for name in given.keys() - model.model_fields.keys():
        raise TypeError(f"{caller}() has no option '{name}'")
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise NodeError(f"the options of {caller}() are wrong: {causes_of(error)}", permanent=True) from None


def loaded(step: str, annotation: Any, recorded: Any) -> Any:
    try:
        return _recorded_type(annotation).load(recorded)
    except ValueError as error:
        raise step_failed(step, f"what it was given does not fit its type: {causes_of(error)}") from None
