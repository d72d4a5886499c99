"""Events with which a run takes over the work of its parent."""

from typing import Any, Literal, Required

from sealflow.flows.scheduler.events.base import Members, Private, Stamped


class ExecutionForked(Stamped):
    """The run is a fork of another."""

    type: Literal["execution_forked"]
    parentId: str
    parentContentHash: str
    fromNode: str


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
    unknown: bool
    """The effect's outcome is unknown."""
    origin: Private[list[Any]]
    site: Private[str | None]
    result: Private[Any]


class ItemsInherited(Stamped):
    """Digests of the items that a loop of the parent has had, by which the fork recognises them."""

    type: Literal["items_inherited"]
    inputs: list[int]
    site: Private[str]
    itemDigests: Private[list[list[Any]]]


ForkEvent = ExecutionForked | ResultInherited | EffectInherited | ItemsInherited
