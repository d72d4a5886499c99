"""A limit on the runs of a flow that share a key, such as a customer."""

from typing import Any

from pydantic import ConfigDict, Field, field_validator

from sealflow.flows.catalog import Settings
from sealflow.flows.errors import InvalidInput, Problem
from sealflow.flows.labels import label_value
from sealflow.flows.templates.rendering import MISSING, Reference, dig_trigger, parse, references


class Concurrency(Settings):
    """At most `limit` runs with the same key are open at once. Further ones wait, in order of arrival."""

    model_config = ConfigDict(extra="forbid")

    key: str = Field(min_length=1, max_length=1000, description="A template, which may read only `trigger`.")
    limit: int = Field(1, ge=1, le=10**9)

    @field_validator("key")
    @classmethod
    def _reads_only_the_input(cls, key: str) -> str:
        for reference in references(key):
            if reference.path[0] != "trigger":
                raise ValueError(f"'{reference.text}' is not known when a run is accepted: read only `trigger`")
        return key

    def key_for(self, run_input: Any) -> str:
        return "".join(part if isinstance(part, str) else _filled(part, run_input) for part in parse(self.key))


def _filled(reference: Reference, run_input: Any) -> str:
    value = dig_trigger(run_input, [*reference.path[1:]])
    try:
        return label_value(reference.default if value is MISSING or value in (None, "") else value)
    except ValueError as error:
        cause = f"the flow's concurrency key reads '{reference.text}', but {error}"
        raise InvalidInput(Problem("INVALID_CONCURRENCY_KEY", cause, "give it in the run's input")) from None
