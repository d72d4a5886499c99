"""A flow that a function runs as one step. It runs inside the same run, and is in its trace."""

from typing import Any

from msgspec.structs import replace

from sealflow.activities.errors import NodeError
from sealflow.activities.functions.failures import step_failed
from sealflow.activities.functions.steps import Step, current_steps
from sealflow.activities.functions.values import Values
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.units import raise_for_failure
from sealflow.activities.node_support.bookkeeping import has_begun
from sealflow.activities.registry.recorded_types import RecordedType
from sealflow.flows.checks.inputs import accept_input
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.state import Unit

_ANY = RecordedType(Any)


async def run_flow(flow: Flow | str, input: Any = None) -> Any:
    """Run a loaded flow, or the saved flow with this id or slug, and return its output."""
    steps, name = current_steps("run_flow()"), flow if isinstance(flow, str) else flow.name
    return await steps.perform(child_step(name, flow, {} if input is None else input, steps.values, _ANY))


def child_step(name: str, child: Flow | str, given: Any, values: Values, result: RecordedType) -> Step[Any]:
    recorded = values.as_json(given, f"the input of '{name}'")

    async def begin(context: NodeContext, key: str) -> None:
        if has_begun(context, key):
            await context.run_scopes(key)
            return
        host, activation = attempt_of(context).host, attempt_of(context).activation
        host.limits.check("subflow_depth", activation.scope.depth + 1, f"the depth of the call of '{name}'")
        if isinstance(child, str):
            flow = await host.services.saved_flow(host.record, host.state.start, child)
        else:
            flow = await host.services.flows.put(host.record.tenant, _guarded(child, activation.scope.flow))
        await context.run_scopes(key, [accept_input(flow, recorded)], flow=flow)

    def read(unit: Unit, values: Values) -> Any:
        try:
            raise_for_failure(unit)
        except NodeError as error:
            cause = next((failure.reason for scope in unit.scopes for failure in scope.failures), None)
            raise step_failed(name, str(error), error.reason or cause) from None
        return result.load(values.resolved(unit.scopes[0].output()))

    return Step(name, recorded, begin, read)


def _guarded(child: Flow, caller: Flow) -> Flow:
    """Moving a call into a child must not let other people sign it off. A waiver stays with the flow that gives it."""
    if "signOff" in child.rules or "signOff" not in caller.rules:
        return child
    who = {name: value for name, value in caller.rules["signOff"].items() if name != "waive"}
    return replace(child, rules=child.rules | {"signOff": who})
