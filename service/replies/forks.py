from typing_extensions import TypedDict

from sealflow.replay.parents import Repeat


class ForkPlanned(TypedDict):
    executionId: str | None
    """Null in a dry run."""
    parentId: str
    repeats: list[Repeat]
