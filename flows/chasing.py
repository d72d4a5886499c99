"""The settings by which a request to a person is chased: its deadline, reminders, escalations and notices."""

from itertools import accumulate
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Seconds

_YEAR = 365 * 86_400

Name = Annotated[str, Field(min_length=1)]


class Escalation(Settings):
    """One level of a ladder: who is added when the level before it runs out of time."""

    model_config = ConfigDict(extra="forbid")
    to: tuple[Name, ...] = Field((), description="User ids.")
    groups: tuple[Name, ...] = ()
    timeout: Seconds | None = Field(None, gt=0, le=_YEAR, description="Their time. Without it, they have no deadline.")

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if not (self.to or self.groups):
            raise ValueError("an escalation needs `to` or `groups`")
        return self


class Chasing(Settings):
    """What happens while a request waits."""

    timeout: Seconds | None = Field(None, gt=0, description="In seconds. Then it escalates, or else it expires.")
    escalations: tuple[Escalation, ...] = Field((), max_length=20, description="Who is added after each deadline.")
    remind_every: Seconds | None = Field(None, ge=1, le=_YEAR, description="The time between reminders, in seconds.")
    max_reminders: int = Field(10, ge=1, le=100, description="The most reminders at each level of escalation.")
    due_after: Seconds | None = Field(
        None, gt=0, le=_YEAR, description="When it is overdue. By default at its first escalation, or else reminder."
    )
    allow_delegation: bool = Field(True, description="Whether those who are asked may bring in someone else.")
    notify: tuple[Name, ...] | None = Field(
        None, max_length=20, description="The connections that carry its notices. By default, the tenant's `notify`."
    )

    @model_validator(mode="after")
    def _reaches_every_level(self) -> Self:
        if None in self._timeouts[:-1]:
            raise ValueError("an escalation is never reached: set `timeout` on the request and on all but the last")
        if self.escalations and (self.timeout or 0) > _YEAR:
            raise ValueError("with `escalations`, `timeout` is at most a year")
        return self

    @property
    def _timeouts(self) -> list[float | None]:
        return [self.timeout, *(level.timeout for level in self.escalations)]

    @property
    def expires_after(self) -> float | None:
        """The seconds until the last level's deadline, if it has one."""
        return None if None in self._timeouts else sum(filter(None, self._timeouts))

    def as_request_fields(self) -> Any:
        """The fields by which a request's event tells the scheduler how to chase it. Defaults add none."""
        fields: dict[str, Any] = {}
        if self.escalations:
            fields["escalatesAfter"] = list(accumulate(map(float, filter(None, self._timeouts[:-1]))))
            fields["ladder"] = [{"to": list(level.to), "groups": list(level.groups)} for level in self.escalations]
        if self.remind_every:
            fields |= {"remindEvery": self.remind_every, "maxReminders": self.max_reminders}
        if self.due_after:
            fields["dueAfter"] = self.due_after
        if not self.allow_delegation:
            fields["allowDelegation"] = False
        if self.notify is not None:
            fields["notify"] = list(self.notify)
        return fields
