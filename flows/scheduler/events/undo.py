"""Events about undoing effects. A worker registers an undo before its effect begins, so that none can be forgotten."""

from typing import Any, Literal, Required

from sealflow.flows.scheduler.events.base import Addressed, Members, Private, Stamped


class _Undo(Addressed, total=False):
    effect: str
    """Names the effect: a digest of its idempotency key."""
    effectKey: Private[str]
    tool: str
    """The tool that undoes a tool's call. Without it, the node's `compensate` is the undo."""
    values: Private[Members]
    """What the undo's templates name, or the arguments for its `tool`."""
    resultAs: Private[str]
    """The parameter of that tool which takes the call's result."""


class UndoRegistered(_Undo, total=False):
    """An effect that has an undo is about to be attempted. Until more is recorded, its outcome counts as unknown."""

    type: Required[Literal["undo_registered"]]


class EffectConfirmed(Addressed):
    """The effect has happened."""

    type: Literal["effect_confirmed"]
    effect: str
    output: Private[Any]


class EffectRefused(Addressed):
    """This attempt at the effect has changed nothing."""

    type: Literal["effect_refused"]
    effect: str


class UndoInherited(_Undo, total=False):
    """An effect that the parent left standing, which this run now answers for."""

    type: Required[Literal["undo_inherited"]]
    forNode: str
    forPath: str
    flowDigest: str
    unknown: bool
    parentSeq: int
    """The parent's event whose erasure also erases this one."""
    inputs: list[int]
    output: Private[Any]


class ExecutionUndoing(Stamped):
    """The run will not complete, so its effects are undone, the last first. Nothing interrupts that."""

    type: Literal["execution_undoing"]
    count: int


UndoEvent = UndoRegistered | EffectConfirmed | EffectRefused | UndoInherited | ExecutionUndoing
