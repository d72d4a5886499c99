"""Where each budget stands: what is spent, what calls in flight have reserved, and what approvals have added."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sealflow.flows.rules import Budget
from sealflow.store.db.database import Transaction
from sealflow.store.db.locks import SHARED, Locks, brief_lock_on, needs
from sealflow.store.leases import living_workers
from sealflow.store.models.usage import TENANT_USAGE

_USED = "SELECT CAST(coalesce(sum(prompt_tokens + completion_tokens), 0) AS BIGINT), coalesce(sum(cost), 0) FROM"
_RESERVED = "SELECT CAST(coalesce(sum(tokens), 0) AS BIGINT), coalesce(sum(cost), 0) FROM reservations WHERE"


class Amount(NamedTuple):
    tokens: int
    cost: float

    def times(self, budget: Budget) -> tuple[int, str]:
        """Return how many whole times this amount fills a budget's tighter limit, and that limit's usage as text."""
        shares = []
        if budget.max_cost:
            # Rounded, as a sum of floats can fall a hair short of the limit that it has reached.
            shares.append((int(round(self.cost / budget.max_cost, 9)), f"${self.cost:.6g} of ${budget.max_cost:g}"))
        if budget.max_tokens:
            shares.append((self.tokens // budget.max_tokens, f"{self.tokens:,} of {budget.max_tokens:,} tokens"))
        return max(shares)


class Account(NamedTuple):
    """A budget as it applies to one run, or with `month` to all of a tenant's runs in that month."""

    name: str
    budget: Budget
    tenant: str
    run: int = 0
    month: str | None = None

    @property
    def key(self) -> tuple[str, int, str]:
        # The key includes the limits, so that approvals to exceed a small budget do not multiply a later, large one.
        return self.tenant, self.run, f"{self.name} {self.month} {self.budget.max_cost} {self.budget.max_tokens}"

    @needs(SHARED)
    def grant(self, multiple: int, transaction: Transaction) -> None:
        sql = "INSERT INTO budget_grants VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        transaction.execute(sql, (*self.key, multiple))

    def is_reached_by(self, amount: Amount, transaction: Transaction) -> bool:
        sql = "SELECT coalesce(max(multiple), 1) FROM budget_grants WHERE tenant = ? AND run = ? AND budget = ?"
        return amount.times(self.budget)[0] >= int(transaction.execute(sql, self.key)[0][0])

    def spent(self, transaction: Transaction) -> Amount:
        if self.month is None:
            return Amount(*transaction.execute(f"{_USED} run_usage WHERE run = ?", (self.run,))[0])
        sql = f"{_USED} {TENANT_USAGE} WHERE tenant = ? AND day BETWEEN ? AND ?"
        return Amount(*transaction.execute(sql, (self.tenant, f"{self.month}-01", f"{self.month}-31"))[0])

    def reserved(self, transaction: Transaction) -> Amount:
        whose = ("tenant = ?", (self.tenant,)) if self.month else ("tenant = ? AND run = ?", (self.tenant, self.run))
        return Amount(*transaction.execute(f"{_RESERVED} {whose[0]}", whose[1])[0])


class Refusal(NamedTuple):
    account: Account
    spent: Amount
    is_temporary: bool
    """Whether the budget is only fully reserved, and may have room again once the calls in flight have ended."""


def _refusal(accounts: Sequence[Account], transaction: Transaction) -> Refusal | None:
    # Usage is committed without the budgets' lock, but before its reservation is released. So a call may be counted
    # twice, which only makes another wait, and is never missed.
    amounts = [(account, account.reserved(transaction), account.spent(transaction)) for account in accounts]
    for account, _, spent in amounts:
        if account.is_reached_by(spent, transaction):
            return Refusal(account, spent, is_temporary=False)
    for account, reserved, spent in amounts:
        if account.is_reached_by(Amount(spent.tokens + reserved.tokens, spent.cost + reserved.cost), transaction):
            return Refusal(account, spent, is_temporary=True)
    return None


class Reservation(NamedTuple):
    """The amount that one model call in flight holds against its budgets until the call ends."""

    id: str
    tenant: str
    run: int
    worker: str
    amount: Amount

    @property
    def lock(self) -> Locks:
        """The lock for `make` and `release`. Sharing it also keeps a release from overtaking a cancelled `make`."""
        return brief_lock_on("budgets", self.tenant)

    def make(self, accounts: Sequence[Account], workers_folder: Path, transaction: Transaction) -> Refusal | None:
        self.release(transaction)  # An earlier try may have committed, and lost only its reply.
        refusal = _refusal(accounts, transaction)
        if refusal and refusal.is_temporary:
            self._release_for_dead_workers(workers_folder, transaction)
            refusal = _refusal(accounts, transaction)
        if not refusal:
            transaction.execute("INSERT INTO reservations VALUES (?, ?, ?, ?, ?, ?)", (*self[:-1], *self.amount))
        return refusal

    def release(self, transaction: Transaction) -> None:
        transaction.execute("DELETE FROM reservations WHERE id = ?", (self.id,))

    def _release_for_dead_workers(self, workers_folder: Path, transaction: Transaction) -> None:
        living = [self.worker, *living_workers(workers_folder, transaction)]
        sql = f"DELETE FROM reservations WHERE tenant = ? AND worker NOT IN ({', '.join('?' * len(living))})"
        transaction.execute(sql, (self.tenant, *living))
