"""What a function may not find out for itself, as it would come out otherwise in a replay. Each is recorded."""

import secrets
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from random import Random
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from sealflow.activities.errors import NodeError
from sealflow.activities.functions.execution import Execution
from sealflow.activities.functions.steps import Step, call_result, current_steps
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.units import label
from sealflow.activities.registry.recorded_types import causes_of
from sealflow.flows.labels import Labels
from sealflow.tracing.lines import timestamp

T = TypeVar("T")
_LABELS = TypeAdapter(Labels)


async def _recorded(name: str, identity: Any, find: Callable[[NodeContext], Any], load: Callable[[Any], T]) -> T:
    async def begin(context: NodeContext, key: str) -> None:
        async def work() -> Any:
            return find(context)

        await context.call(key, work, name=name, arguments=key, final=True)

    return await current_steps(f"{name}()").perform(Step(name, identity, begin, partial(call_result, load)))


async def now() -> datetime:
    """The time, in UTC."""
    return await _recorded(
        "now", None, lambda _: timestamp(), lambda text: datetime.fromisoformat(text).astimezone(UTC)
    )


async def random() -> Random:
    """A generator of random numbers, whose seed is recorded."""
    return await _recorded("random", None, lambda _: secrets.token_hex(16), Random)


async def uuid4() -> uuid.UUID:
    """A random id."""
    return await _recorded("uuid4", None, lambda _: str(uuid.uuid4()), uuid.UUID)


async def set_labels(**labels: str | int) -> None:
    """Give the run labels, by which it can be found."""
    try:
        checked = _LABELS.validate_python(labels)
    except ValidationError as error:
        raise NodeError(f"the labels of set_labels() are wrong: {causes_of(error)}", permanent=True) from None
    await _recorded("set_labels", checked, lambda context: label(attempt_of(context), checked), lambda _: None)


def patched(name: str) -> bool:
    """Whether this run takes the change of this name. It is False for a run that had already got past this point."""
    if not isinstance(steps := current_steps("patched()"), Execution):
        raise NodeError("patched() works only in the flow's function itself", permanent=True)
    return steps.patched(name)
