"""The rules for a flow's runs: deadline, concurrency, labels, sign-off and budget. The flow's digest covers them."""

import operator
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from sealflow.flows.catalog import Settings
from sealflow.flows.chasing import Chasing
from sealflow.flows.concurrency import Concurrency
from sealflow.flows.durations import Seconds
from sealflow.flows.errors import Problem
from sealflow.flows.labels import LabelTemplates
from sealflow.flows.model import Flow
from sealflow.flows.validation import describe_invalid


class Approvers(Chasing):
    """Who decides on a request. Where nobody is named, anyone with the approver role does."""

    approvers: tuple[str, ...] = Field((), description="User ids.")
    approver_groups: tuple[str, ...] = Field((), description="Any member of these groups may approve too.")
    required_count: int = Field(1, ge=1, le=100, description="How many different people must approve.")
    allow_self_approval: bool | None = Field(
        None,
        description="Whether those who started the run, or one that it continues, may decide. "
        "By default they may, unless there are `approverGroups`.",
    )
    signed: bool = Field(
        False,
        description="Each approver must sign, with a passkey or an SSH key of their own.",
        exclude_if=operator.not_,  # A flow that does not ask for it keeps its digest.
    )

    @property
    def forbids_self_approval(self) -> bool:
        return bool(self.approver_groups) if self.allow_self_approval is None else not self.allow_self_approval


class SignOff(Approvers):
    """The approval that each call of a mutating tool waits for."""

    model_config = ConfigDict(extra="forbid")
    waive: tuple[str, ...] = Field((), description="Tools that need none in this flow. The trace records each waiver.")


class Budget(Approvers):
    """Once this much is used, no further model call is made."""

    model_config = ConfigDict(extra="forbid")
    max_cost: float | None = Field(None, gt=0, description="In US dollars.")
    max_tokens: int | None = Field(None, gt=0, description="Input and output together.")
    on_exceeded: Literal["stop", "ask"] = Field("stop", description="Each approval allows as much again.")

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.max_cost is None and self.max_tokens is None:
            raise ValueError("it needs maxCost or maxTokens")
        return self


class Rules(Settings):
    deadline_seconds: Seconds | None = Field(None, gt=0, le=3e9, description="A run that takes longer fails.")
    max_concurrent_runs: int | None = Field(None, ge=1, le=10**9, description="Further runs wait for one to end.")
    concurrency: Concurrency | None = None
    labels: LabelTemplates = Field({}, description="Templates, by name. Each is set once its value exists.")
    on_failure: Literal["undo", "hold"] = Field(
        "undo",
        description="With `hold`, a run that fails or is cancelled leaves its effects standing, for a retry or undo.",
    )
    sign_off: SignOff | None = None
    budget: Budget | None = None


_NO_RULES = Rules.model_construct()
_ASKING = ("signOff", "budget")
_SELF_APPROVAL = "allowSelfApproval"


def rules_of(flow: Flow) -> Rules:
    if not flow.rules:
        return _NO_RULES
    if "rules" not in flow.prepared:
        # A compiled flow forbids self-approval only explicitly, which keeps the meaning of flows stored earlier.
        asking = {name: {_SELF_APPROVAL: True} | flow.rules[name] for name in _ASKING if name in flow.rules}
        flow.prepared["rules"] = Rules.model_validate(flow.rules | asking)
    rules: Rules = flow.prepared["rules"]
    return rules


def read_rules(document: dict[str, Any], problems: list[Problem]) -> dict[str, Any]:
    """Read the rules from `settings`, or from `metadata.sealflow` in a format that has no `settings`."""
    stated: dict[str, Any] = {}
    for part in (document.get("workflow"), document.get("definition"), document):
        if isinstance(part, dict):
            metadata = part.get("metadata")
            for found in (metadata.get("sealflow") if isinstance(metadata, dict) else None, part.get("settings")):
                stated |= found if isinstance(found, dict) else {}
    try:
        return _compiled(Rules.model_validate(stated)) if stated else {}
    except ValidationError as error:
        problems += [problem for problem in describe_invalid(None, error) if problem not in problems]
        return {}


def _compiled(rules: Rules) -> dict[str, Any]:
    compiled = rules.model_dump(mode="json", exclude_defaults=True)
    for name, who in zip(_ASKING, (rules.sign_off, rules.budget), strict=True):
        if who and who.forbids_self_approval:
            compiled[name][_SELF_APPROVAL] = False
    return compiled
