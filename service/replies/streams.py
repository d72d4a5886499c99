"""The lines of the NDJSON streams that are not a run's events."""

from typing import Literal

from typing_extensions import TypedDict

from sealflow.flows.errors import ProblemInfo
from sealflow.flows.inspection.comparison import Difference
from sealflow.service.replies.common import JsonObject


class ReplyPiece(TypedDict):
    text: str
    restarts: bool
    """What was sent before is not part of the reply."""


class BuilderDelta(TypedDict):
    type: Literal["delta"]
    text: str
    executionId: str
    """The run that asks the model. Its first delta is empty, and cancelling it stops the builder."""


class BuilderRepair(TypedDict):
    type: Literal["repair"]
    problem: str


class BuilderProposal(TypedDict):
    type: Literal["proposal"]
    definition: JsonObject
    summary: str
    warnings: list[ProblemInfo]
    changes: list[Difference]


class BuilderError(TypedDict):
    type: Literal["error"]
    error: str


BuilderMessage = BuilderDelta | BuilderRepair | BuilderProposal | BuilderError
