"""Computes when a schedule fires. The preview and the schedule both use this, so they cannot disagree."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AliasChoices, ConfigDict, Field, field_validator, model_validator

from sealflow.flows.durations import WholeSeconds
from sealflow.flows.errors import did_you_mean
from sealflow.flows.triggers.rule import TriggerRule

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_zones = cache(available_timezones)
CRON_NAMES = ("cron_expression", "cronExpression", "cron")
INTERVAL_NAMES = ("interval_seconds", "intervalSeconds")


def _fields(expression: str) -> list[str]:
    """Split a cron expression into six fields, with the seconds first."""
    fields = _MACROS.get(expression.strip().lower(), expression).replace("?", "*").split()
    return ["0", *fields] if len(fields) == 5 else fields


class SchedulePlan(TriggerRule):
    """Give `cron_expression` or `interval_seconds`."""

    model_config = ConfigDict(serialize_by_alias=False, alias_generator=None)

    name: str | None = Field(None, max_length=200)
    cron_expression: str | None = Field(
        None,
        max_length=500,
        validation_alias=AliasChoices(*CRON_NAMES),
        description="Five fields, six with the seconds first, or a macro such as `@daily`.",
    )
    interval_seconds: WholeSeconds | None = Field(
        None, ge=1, le=366 * 86_400, validation_alias=AliasChoices(*INTERVAL_NAMES)
    )
    timezone: str = Field("UTC", max_length=100)
    input_template: Any = Field({}, validation_alias=AliasChoices("input_template", "inputTemplate", "input"))
    overlap: Literal["allow", "skip"] = Field("allow", description="`skip` drops a tick while the last run is open.")
    missed: Literal["once", "all", "skip"] = Field("once", description="How many runs the ticks of a downtime get.")
    is_active: bool = Field(True, validation_alias=AliasChoices("is_active", "isActive"))

    @field_validator("cron_expression")
    @classmethod
    def _readable(cls, expression: str | None) -> str | None:
        if expression is not None:
            fields = _fields(expression)
            try:
                if len(fields) != 6:
                    raise CronSimError("it needs minute, hour, day of month, month and day of week")
                next(CronSim(" ".join(fields), datetime(2000, 1, 1)))
            except CronSimError as error:
                raise ValueError(f"'{expression}' is not a cron line: {str(error).lower()}") from None
            except StopIteration:
                raise ValueError(f"no date ever matches '{expression}'") from None
        return expression

    @field_validator("timezone")
    @classmethod
    def _known(cls, zone: str) -> str:
        if zone != "UTC" and zone not in _zones():
            raise ValueError(f"'{zone}' is not a time zone: {did_you_mean(zone, _zones(), 'use one like Asia/Tokyo')}")
        return zone

    @model_validator(mode="after")
    def _has_one_timing(self) -> Self:
        if (self.cron_expression is None) == (self.interval_seconds is None):
            raise ValueError("a schedule needs one of cron_expression and interval_seconds")
        return self

    @property
    def timing(self) -> tuple[str | None, int | None, str]:
        return self.cron_expression, self.interval_seconds, self.timezone

    def times(self, after: datetime, anchor: datetime) -> Iterator[datetime]:
        """The firings later than `after`, in UTC. An interval counts from `anchor`."""
        if self.interval_seconds:
            step, anchor = timedelta(seconds=self.interval_seconds), anchor.replace(microsecond=0)
            return (anchor + step * number for number in count(max((after - anchor) // step, 0) + 1))
        # The library handles daylight saving only for five fields, so the seconds are added here.
        fields = _fields(self.cron_expression or "")
        seconds = sorted(CronSim(" ".join(fields), after).seconds)
        minutes = CronSim(" ".join(fields[1:]), (after - timedelta(minutes=1)).astimezone(ZoneInfo(self.timezone)))
        moments = (minute.astimezone(UTC) + timedelta(seconds=second) for minute in minutes for second in seconds)
        return (moment for moment in moments if moment > after)
