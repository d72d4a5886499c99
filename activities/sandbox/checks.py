"""Expressions that decide where a flow goes. One that cannot be evaluated fails its node, and is never false."""

from datetime import datetime
from typing import Any, NamedTuple

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.required_values import first_unfilled, no_value_for, render_required
from sealflow.activities.sandbox.errors import ScriptError
from sealflow.activities.sandbox.expressions import bind
from sealflow.activities.sandbox.javascript import enclosed, evaluate
from sealflow.activities.sandbox.presence import missing_template, with_absent_templates
from sealflow.activities.sandbox.strict_ordering import with_strict_ordering
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.templates.rendering import MISSING, references

TRUE_WORDS, FALSE_WORDS = ("yes", "true"), ("no", "false")
_REFUSE_NAN = '((result) => { if (Number.isNaN(result)) throw new TypeError("its result is NaN"); return result })'


class PlainText(NamedTuple):
    """The result of an expression that is text, and no JavaScript."""

    text: str


def undecided(message: str) -> NodeError:
    return NodeError(message, permanent=True, reason=Reason.CHECK_UNDECIDED)


def is_truth_word(expression: str) -> bool:
    return expression.strip().lower() in TRUE_WORDS + FALSE_WORDS


async def decide(
    context: NodeContext, name: str, expression: str, *, may_be_text: bool, now: datetime | None = None
) -> Any:
    """The result of the setting `name`; MISSING for `undefined`. Only one that `may_be_text` can give PlainText."""
    if context.version == 1:
        return await _decide_leniently(context, expression, now)
    named = list(references(expression))
    # An input variable may stand for another template, which is then the one that has no value.
    missing = {at: found for at, one in enumerate(named) if (found := first_unfilled(context, one))}
    values = ["" if at in missing else context.templates.value(one) for at, one in enumerate(named)]
    source, variables = bind(context, expression, values)
    source = with_absent_templates(source, missing, {at for at, value in enumerate(values) if value is None})
    try:
        source = f"{_REFUSE_NAN}({enclosed(with_strict_ordering(source))})"
        return await evaluate(context, source, variables, undefined=MISSING, now=now)
    except ScriptError as error:
        if (at := missing_template(error)) is not None and at in missing:
            raise no_value_for(name, missing[at]) from None
        if not may_be_text:
            raise undecided(f"its {name} cannot be decided: {error}, in {expression[:200]}") from None
    return PlainText(render_required(context, name, expression))


async def _decide_leniently(context: NodeContext, expression: str, now: datetime | None) -> Any:
    """Evaluate a check as version 1 of the node's type did: if the expression throws, its text decides."""
    try:
        return await evaluate(context, *bind(context, expression), undefined=MISSING, now=now)
    except ScriptError as error:
        context.warn(f"the expression threw, so its text decides: {error}")
        return PlainText(context.render(expression))
