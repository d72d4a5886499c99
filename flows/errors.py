"""What sealflow raises, and the findings that describe a bad flow or input."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NotRequired

from typing_extensions import TypedDict


class SealflowError(Exception):
    """The base of every error whose message is written for the user."""


class NotFound(SealflowError):
    """No such object in this tenant."""


class Forbidden(SealflowError):
    """The caller is known, and may not do this."""


class Conflict(SealflowError):
    """The request is well formed, but the object's state does not allow it."""


class TooLarge(SealflowError):
    """A stated limit was passed."""


class QueueFull(SealflowError):
    """The tenant's queue of runs has no room just now. Nothing was started."""


class Unavailable(SealflowError):
    """The database or Temporal cannot do its work now. Nothing was changed."""


class RegistrationError(SealflowError):
    """A tool, node type, flow or model provider cannot be registered: its name is taken, or it is badly declared."""


class ProblemInfo(TypedDict):
    """One finding about a flow or an input, as JSON."""

    code: str
    message: str
    fix: str
    nodeId: NotRequired[str]
    edgeId: NotRequired[str]
    field: NotRequired[str]


@dataclass(frozen=True)
class Problem:
    """One finding about a flow or an input."""

    code: str
    cause: str
    fix: str
    node: str | None = None
    edge: str | None = None
    warning: bool = False
    fails_preflight: bool = False
    """A warning that does not stop a run, but that `sealflow validate` counts as an error."""
    field: str | None = None

    def __str__(self) -> str:
        where = f"node '{self.node}': " if self.node else f"edge '{self.edge}': " if self.edge else ""
        return f"{where}{self.cause}. Fix: {self.fix}"

    def to_json(self) -> ProblemInfo:
        info: ProblemInfo = {"code": self.code, "message": self.cause, "fix": self.fix}
        if self.node:
            info["nodeId"] = self.node
        if self.edge:
            info["edgeId"] = self.edge
        if self.field:
            info["field"] = self.field
        return info


class Invalid(SealflowError):
    """Something was refused before any work began. It carries every problem that was found."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(str(problem) for problem in problems if not problem.warning))
        self.problems = problems


class InvalidFlow(Invalid):
    """The flow cannot be run."""


class InvalidInput(Invalid):
    """The input does not suit the flow."""


def did_you_mean(name: str, known: Iterable[str], otherwise: str) -> str:
    """The fix for a name that is not known: its nearest spelling, or `otherwise`."""
    spellings = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=0.7)
    return f"did you mean '{spellings[close[0]]}'?" if close else otherwise
