"""What the replies of many routes share."""

from typing import Any, NotRequired

from typing_extensions import TypeAliasType, TypedDict

from sealflow.flows.errors import ProblemInfo

JsonObject = dict[str, Any]
"""An object whose members a user or a standard decides, such as a flow document."""
JsonSchema = TypeAliasType("JsonSchema", JsonObject)


class Error(TypedDict):
    """Why a request was refused."""

    error: str
    message: NotRequired[str]
    """The explanation, where `error` is a code."""
    errors: NotRequired[list[ProblemInfo]]
    warnings: NotRequired[list[ProblemInfo]]


class Success(TypedDict):
    success: bool


class Confirmation(Success):
    message: str


class Window(TypedDict):
    limit: int
    offset: int


class Paging(Window):
    total: int


class MissingCodeWarning(TypedDict):
    warning: NotRequired[str]
    """Present if no process has the code that the run needs to go on."""
