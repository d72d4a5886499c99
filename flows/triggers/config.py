"""What a trigger node's `triggerConfig` asks for."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import AliasChoices, Field

from sealflow.flows.model import Flow
from sealflow.flows.templates.rendering import MISSING, dig
from sealflow.flows.triggers.rule import TriggerRule
from sealflow.flows.triggers.timetable import CRON_NAMES, INTERVAL_NAMES, SchedulePlan

TRIAL = "trial"
"""The trigger type of a trial run, which sets nothing off."""


class EventRule(TriggerRule):
    event: str | None = Field(
        None, max_length=200, validation_alias=AliasChoices("event", "eventName", "eventType", "name")
    )
    filter: dict[str, Any] = {}


class FinishedRule(TriggerRule):
    source_workflow_id: str | None = None
    source_workflow_slug: str | None = None
    match_status: Literal["completed", "failed", "cancelled", "any"] = "completed"

    @property
    def statuses(self) -> tuple[str, ...]:
        return ("completed", "failed", "cancelled") if self.match_status == "any" else (self.match_status,)


Rule = SchedulePlan | EventRule | FinishedRule
RULES: dict[str, type[Rule]] = {"schedule": SchedulePlan, "event": EventRule, "workflow_finished": FinishedRule}


def read_rule(trigger_type: str, config: dict[str, Any]) -> Rule | None:
    """Parse a `triggerConfig`, or raise pydantic's ValidationError.

    A schedule trigger without a time gives None, as its schedules are stored separately.
    """
    config = {name: value for name, value in config.items() if value not in (None, "")}
    if trigger_type == "schedule" and not config.keys() & {*CRON_NAMES, *INTERVAL_NAMES}:
        return None
    return RULES[trigger_type].model_validate(config) if trigger_type in RULES else None


def rules_of(flow: Flow) -> Iterator[tuple[str, Rule]]:
    """Each trigger node that starts the flow by itself, by id."""
    for node in flow.graph.nodes:
        settings = node.settings if node.type == "trigger" else {}
        if rule := read_rule(settings.get("triggerType", ""), settings.get("triggerConfig", {})):
            yield node.id, rule


def passes(wanted: dict[str, Any], data: Any) -> bool:
    """Whether the value at each path is the one wanted, or one of a list of them. True is not 1."""

    def holds(path: str, allowed: Any) -> bool:
        found = dig(data, path.split("."))
        return found is not MISSING and any(
            found == value and isinstance(found, bool) == isinstance(value, bool)
            for value in (allowed if isinstance(allowed, list) else [allowed])
        )

    return all(holds(path, allowed) for path, allowed in wanted.items())
