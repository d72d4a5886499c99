"""Events with which a run takes over the work of its parent."""

from typing import Any, Literal, NotRequired, Required

from sealflow.flows.scheduler.events.base import Members, Private, Stamped


class ExecutionForked(Stamped):
    """The run is a fork of another, or continues it."""

    type: Literal["execution_forked"]
    parentId: str
    parentContentHash: str
    fromNode: NotRequired[str]
    continuation: NotRequired[Literal["retry", "undo"]]
    """The run takes the parent's place: to finish its work, or only to undo it."""
    by: NotRequired[Private[Members]]
    happened: NotRequired[Private[dict[str, bool]]]
    """What that person said of each effect whose outcome was unknown."""


class _Copied(Stamped, total=False):
    forNode: str
    parentSeq: int
    """The parent's event that held the result."""
    ended: str
    """The type of the parent's event."""
    inputs: list[int]
    argumentsDigest: Private[str]
    output: Private[Any]
    fallbackResult: Private[Any]
    error: Private[str]


class ResultInherited(_Copied, total=False):
    """A node's result, copied from the parent."""

    type: Required[Literal["result_inherited"]]
    forPath: str
    forPass: int
    branch: str
    approved: list[bool | None]
    runsAgain: bool
    """The node runs again, and the results after it are inherited only if it ends the same way."""
    claim: Private[Members]
    scope: Private[str]
    chance: Private[Members]


class EffectInherited(_Copied, total=False):
    """An effect of the parent, whose idempotency key the fork keeps."""

    type: Required[Literal["effect_inherited"]]
    standing: bool
    """The parent has done the effect, and answers for it still."""
    unknown: bool
    """The effect's outcome is unknown."""
    origin: Private[list[Any]]
    site: Private[str | None]
    result: Private[Any]


class UnitInherited(Stamped):
    """A call, wait or request that was settled in the parent, in a node that runs again."""

    type: Literal["unit_inherited"]
    forNode: str
    forPath: str
    forPass: int
    parentSeq: int
    """The parent's event whose erasure also erases this one."""
    inputs: list[int]
    argumentsDigest: Private[str]
    events: Private[list[Members]]
    """The parent's events, from the one that opened the unit to its result."""


class ItemsInherited(Stamped):
    """Digests of the items that a loop of the parent has had, by which the fork recognises them."""

    type: Literal["items_inherited"]
    inputs: list[int]
    site: Private[str]
    itemDigests: Private[list[list[Any]]]


ForkEvent = ExecutionForked | ResultInherited | EffectInherited | UnitInherited | ItemsInherited
