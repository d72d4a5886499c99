"""The base of the options that the HTTP API and the Python class both take."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from sealflow.flows.durations import name_bounds
from sealflow.flows.errors import Invalid
from sealflow.flows.validation import describe_invalid
from sealflow.flows.values import instant


def _has_a_utc_form(moment: datetime) -> datetime:
    try:
        instant(moment)
    except OverflowError:
        raise ValueError("it is outside the years 1 to 9999") from None
    return moment


Moment = Annotated[datetime, AfterValidator(_has_a_utc_form)]


def start_of_period(since: datetime | None, *, days: int) -> str:
    """Return the instant that was given, or else that of some days ago."""
    return instant(since or datetime.now(UTC) - timedelta(days=days))


class Options(BaseModel):
    model_config = ConfigDict(
        defer_build=True, validate_by_name=True, extra="forbid", allow_inf_nan=False, json_schema_extra=name_bounds
    )

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """Read a method's keyword arguments."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise Invalid(*describe_invalid(None, error)) from None
