"""Budgets. A model call reserves the most that it can use before it begins, and its usage then takes that place."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from typing import NoReturn
from weakref import WeakValueDictionary

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.approvals import refusal, seek_approval
from sealflow.activities.node_api.attempt import Host, attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.errors import Unavailable
from sealflow.flows.rules import rules_of
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.event_fields import split
from sealflow.settings.config import Config
from sealflow.store.journal.feed import Channel
from sealflow.store.models.budgets import Account, Amount, Refusal, Reservation
from sealflow.supervision.tasks import spawn
from sealflow.tracing.lines import timestamp

_POLL_SECONDS = 0.25
"""How often a call that waits for budget checks whether another process has released some."""


async def _accounts(host: Host) -> list[Account]:
    run = host.record
    tenant = await host.services.tenants.settings(run.tenant)
    stated = (
        ("the flow's budget for a run", rules_of(host.state.progress.root.flow).budget, run.key, None),
        ("the tenant's budget for a run", tenant.run_budget, run.key, None),
        ("the tenant's budget for the month", tenant.monthly_budget, 0, timestamp()[:7]),
    )
    return [Account(name, budget, run.tenant, key, month) for name, budget, key, month in stated if budget]


async def has_cost_budget(context: NodeContext) -> bool:
    return any(account.budget.max_cost for account in await _accounts(attempt_of(context).host))


@asynccontextmanager
async def within_budgets(context: NodeContext, key: str, most: Callable[[], Awaitable[Amount]]) -> AsyncIterator[bool]:
    """Reserve `most()` of each budget during the call with this key. This may wait, ask, or stop the run.

    Yields whether there is any budget.
    """
    host, unit = attempt_of(context).host, attempt_of(context).activation.units.get(key)
    accounts = [] if unit and unit.result else await _accounts(host)
    if not accounts:
        yield False
        return
    reservations = await host.resources.get(_open_reservations)
    run = host.record
    reservation = Reservation(
        uuid.uuid4().hex, run.tenant, run.key, attempt_of(context).activation.worker, await most()
    )
    try:
        next_request = {account.name: await _follow_requests(context, key, account) for account in accounts}
        if refused := await reservations.reserve(host, reservation, accounts):
            await _exceed(context, next_request[refused.account.name], refused)
        yield True
    finally:
        reservations.release_later(host, reservation)


async def _follow_requests(context: NodeContext, call: str, account: Account) -> str:
    """Apply the decisions on this call's earlier requests to exceed the budget. Returns the key for a new request."""
    for number in count(1):
        key = f"{account.name} {number}: {call}"
        if (unit := attempt_of(context).activation.units.get(key)) is None:
            break
        is_new_decision = not unit.resumed
        ballot = await seek_approval(context, key, account.budget, {})
        if not ballot.approved:
            _stop(context, str(refusal(ballot, f"going past {account.name}")))
        if is_new_decision:
            extension = partial(account.grant, ballot.request["multiple"])
            attempt_of(context).emit(
                {"type": "budget_extended", "approvalId": ballot.request["approvalId"]}, writes=[extension]
            )
            await attempt_of(context).host.committed()
    return key


async def _exceed(context: NodeContext, key: str, refused: Refusal) -> None:
    """Stops the run, or parks the node until its request is decided."""
    name, budget = refused.account[:2]
    times, told = refused.spent.times(budget)
    if budget.on_exceeded == "stop":
        _stop(context, f"{name} is spent: {told}")
    shown = {"message": f"Allow more model calls? {name.capitalize()} is spent: {told}", "multiple": times + 1}
    await seek_approval(context, key, budget, shown)


def _stop(context: NodeContext, error: str) -> NoReturn:
    """Stop the whole run and not only this node, whose error edge or fallback could go on spending."""
    if not attempt_of(context).host.state.stopping:
        stopping = split({"type": "execution_stopping", "reason": Reason.BUDGET, "error": error})
        attempt_of(context).host.append_parts(stopping, author=attempt_of(context))
    raise NodeError(error, permanent=True, reason=Reason.BUDGET)


class _Reservations:
    """Makes and releases this process's reservations."""

    def __init__(self) -> None:
        self.releasing: set[asyncio.Task[None]] = set()
        self._released = Channel()
        self._queues: WeakValueDictionary[tuple[str, int, str], asyncio.Lock] = WeakValueDictionary()

    async def reserve(self, host: Host, reservation: Reservation, accounts: Sequence[Account]) -> Refusal | None:
        """Make a reservation. It waits while calls in flight hold a budget, and is refused only if one is spent."""
        services = host.services
        make = partial(reservation.make, accounts, services.config.workers_dir)
        attempt = partial(services.database.write, make, locks=reservation.lock)
        refused = await attempt()
        while refused and refused.is_temporary:
            # Of the calls that wait for one budget, only the first keeps looking.
            async with self._queues.setdefault(refused.account.key, asyncio.Lock()):
                awaited = refused.account
                while True:
                    changes = self._released.changes
                    refused = await attempt()
                    if not (refused and refused.is_temporary and refused.account is awaited):
                        break
                    await self._released.wait(changes, _POLL_SECONDS)
        return refused

    def release_later(self, host: Host, reservation: Reservation) -> None:
        """Release a reservation in a separate task, which cancelling the node does not stop."""
        task = spawn("releasing a budget reservation", self._release(host, reservation))
        self.releasing.add(task)
        task.add_done_callback(self.releasing.discard)

    async def _release(self, host: Host, reservation: Reservation) -> None:
        with suppress(Exception):  # A run that can commit nothing more will charge nothing more either.
            await host.committed()
        while True:
            with suppress(Unavailable):
                await host.services.database.write(reservation.release, locks=reservation.lock)
                return self._released.publish(None)
            await asyncio.sleep(_POLL_SECONDS)


@asynccontextmanager
async def _open_reservations(_: Config) -> AsyncIterator[_Reservations]:
    reservations = _Reservations()
    try:
        yield reservations
    finally:
        # Reservations that are not released lapse with this worker.
        for task in reservations.releasing:
            task.cancel()
