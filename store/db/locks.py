"""The locks that a write needs on PostgreSQL. SQLite has one writer, and ignores them.

A write that reads, decides and updates names what it decides about, and writes that name the same thing happen one
after another. A write that names nothing is exclusive: no other write, except an append, is in progress beside it.
"""

from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple, TypeVar

W = TypeVar("W", bound=Callable[..., Any])
Name = tuple[str | int, ...]


class DatabaseLock(IntEnum):
    """How a write holds the lock on the whole database."""

    NONE = 0
    SHARED = 1
    EXCLUSIVE = 2


class Locks(NamedTuple):
    database: DatabaseLock
    names: tuple[Name, ...] = ()
    is_brief: bool = False
    """Whether the locks are released before the fsync. See `brief_lock_on`."""


EXCLUSIVE = Locks(DatabaseLock.EXCLUSIVE)
SHARED = Locks(DatabaseLock.SHARED)
"""For a write that decides nothing, or only about the run whose commit it is part of."""
UNLOCKED = Locks(DatabaseLock.NONE)
"""For a write that goes on beside an exclusive one."""


def lock_on(*name: str | int) -> Locks:
    """Lock one thing, such as a run or a row, until the write is on disk."""
    return Locks(DatabaseLock.SHARED, (name,))


def brief_lock_on(*name: str | int) -> Locks:
    """Lock something that many runs need, such as a tenant's budgets, and release it before the fsync.

    The write still returns only once it is on disk, as is all that it read. But a plain read can see its rows a moment
    earlier, so nothing may be promised on the strength of such a read.
    """
    return Locks(DatabaseLock.SHARED, (name,), is_brief=True)


def run_lock(key: int, database: DatabaseLock = DatabaseLock.SHARED) -> Locks:
    return Locks(database, (("run", key),))


def combined(parts: Iterable[Locks]) -> Locks:
    """Return the locks of a transaction that is made of these parts."""
    modes, names, briefs = zip(*parts, strict=True)
    return Locks(max(modes), tuple({name for some in names for name in some}), all(briefs))


def needs(locks: Locks) -> Callable[[W], W]:
    """Declare the locks of a write, or of a function that `partial` turns into one."""

    def declare(write: W) -> W:
        vars(write)["locks"] = locks
        return write

    return declare


def locks_of(write: Callable[..., Any]) -> Locks:
    if locks := getattr(write, "locks", None):
        return Locks(*locks)
    return locks_of(write.func) if isinstance(write, partial) else EXCLUSIVE
