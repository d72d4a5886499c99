"""What the rules of schedules, events and finished runs have in common."""

from typing import Any

from pydantic import model_validator

from sealflow.flows.catalog import Settings
from sealflow.flows.spelling import near_miss, spellings


class TriggerRule(Settings):
    @model_validator(mode="before")
    @classmethod
    def _spelt_right(cls, given: Any) -> Any:
        """A misspelt time zone or filter would start runs at the wrong times, with nobody there to see it."""
        known = spellings(cls)
        for name in given if isinstance(given, dict) else ():
            if name not in known and (meant := near_miss(name, known)):
                raise ValueError(f"there is no setting '{name}': did you mean '{meant}'?")
        return given

    def for_audit(self) -> dict[str, Any]:
        """The rule without its input or its filter, which may hold private data. The audit log is never erased."""
        return self.model_dump(mode="json", by_alias=False, exclude={"input_template", "filter"}, exclude_none=True)
