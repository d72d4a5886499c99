"""What the integrations share: credentials that the server holds, output assertions, and waiting on a service."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.secrets import SecretNotSet
from sealflow.activities.node_support.bookkeeping import begun_keys
from sealflow.activities.node_support.surroundings import config_of
from sealflow.flows.catalog import no_input
from sealflow.flows.scheduler.codes import Reason
from sealflow.settings.config import DEFAULT_TENANT
from sealflow.tracing import clock

T = TypeVar("T")
integration_node = partial(
    node, group="Integrations", is_service=True, acts_on=no_input, version=2, earlier_versions=(1,)
)
_SECRET_ENDINGS = ("_KEY", "_PASSWORD", "_SECRET", "_TOKEN", "_WEBHOOK_URL")
_SHORTEST_POLL, _LONGEST_POLL = 0.1, 10


class ServerSide(dict[str, str]):
    def __missing__(self, name: str) -> str:
        fix = f"store a secret of that name or, for the tenant '{DEFAULT_TENANT}', set it in the server's environment"
        raise NodeError(f"{name} is not set: {fix}", permanent=True)


async def server_side(context: NodeContext, *names: str) -> ServerSide:
    """A service's settings: from the environment for the default tenant, and otherwise from secrets.

    They all come from one place, so that a credential is never sent to an address from another.
    """
    env = config_of(context).env if context.tenant == DEFAULT_TENANT else {}
    found = ServerSide({name: env[name] for name in names if name in env})
    for name in () if found else names:
        try:
            found[name] = await context.secret(name)
        except SecretNotSet:
            continue
    for name, value in found.items():
        if name.endswith(_SECRET_ENDINGS):
            context.mask(name, value)
    return found


async def setting_or_server_side(context: NodeContext, setting: str, name: str) -> str:
    """The node's own credential if it has one, and otherwise the server's."""
    value = setting.strip() or (await server_side(context, name))[name]
    context.mask(name, value)
    return value


def status_in(*statuses: int) -> Callable[[Any], bool]:
    return lambda output: output["status"] in statuses


@contextmanager
def asserting(name: str) -> Iterator[None]:
    """Report the service's refusal, with its own words, as a failure of the named assertion."""
    try:
        yield
    except NodeError as error:
        if "status" in error.details and error.reason is None:
            error.reason, error.details["failedAssertion"] = Reason.OUTPUT_FAILED_ASSERTION, name
        raise


def fill_text(setting: Any, render: Callable[[str, str], str], name: str = "") -> Any:
    """A setting with each of its strings replaced by `render(its member's name, the string)`."""
    if isinstance(setting, dict):
        return {member: fill_text(value, render, member) for member, value in setting.items()}
    if isinstance(setting, list):
        return [fill_text(item, render, name) for item in setting]
    return render(name, setting) if isinstance(setting, str) else setting


async def wait_until(
    context: NodeContext, probe: Callable[[], Awaitable[T | None]], since: datetime, seconds: float
) -> T | None:
    """What `probe` finds, or None once `seconds` have passed since a moment. Between probes the node is parked."""
    while (found := await probe()) is None:
        waited = clock.now() - since.timestamp()
        if waited >= seconds:
            break
        pause = min(max(waited / 2, _SHORTEST_POLL), _LONGEST_POLL, seconds - waited)
        await context.sleep(f"poll {len(begun_keys(context))}", pause)
    return found
