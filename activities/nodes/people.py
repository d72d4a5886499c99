"""Nodes that wait for a person."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.approvals import refusal, seek_approval, seek_escalating_approval, unanswered
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import render_required, require_unmasked, require_values
from sealflow.activities.node_api.results import Routed
from sealflow.flows.catalog import Settings, Wire
from sealflow.flows.chasing import Chasing, Escalation
from sealflow.flows.checks.answers import SECRET_TYPES, accept_answer
from sealflow.flows.durations import Seconds
from sealflow.flows.rules import Approvers
from sealflow.flows.scheduler.approvals import Ballot
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.people import NeedsInput

_DAY = 86_400
_REQUEST = "request"
_JSON_TYPES = {"number": "number", "integer": "integer", "boolean": "boolean"}
_KEYWORDS = {"min": "minimum", "max": "maximum"}


class HumanApproval(Approvers):
    """Waits for people to approve or reject. A rejection takes the `rejected` edges, or else fails the node."""

    approvers: tuple[str, ...] = Field((), description="User ids. By default, whoever started the run.")
    message: str = Field("Approve this step?", description="What the approvers are asked.")
    timeout: Seconds = Field(_DAY, ge=1, le=30 * _DAY, description="In seconds. `escalations` begin after it.")
    timeout_action: Literal["reject", "approve", "escalate"] = "reject"
    escalate_to: tuple[str, ...] = Field((), description="User ids that become approvers when it escalates.")
    notification_channels: tuple[str, ...] = Field(("in_app",), description="Passed on to the tenant's webhook.")

    @model_validator(mode="after")
    def _reaches_its_last_escalation(self) -> Self:
        if self.timeout_action == "escalate" and self.expires_after is None:
            raise ValueError("`escalateTo` is never reached, as the last of `escalations` has no `timeout`")
        return self

    @model_validator(mode="after")
    def _silence_is_no_signature(self) -> Self:
        if self.signed and self.timeout_action == "approve":
            raise ValueError("a `signed` approval cannot be given by `timeoutAction: approve`")
        return self


def _verdicts(settings: HumanApproval, wires: Sequence[Wire]) -> list[str]:
    named = ([(name or "").strip().lower() for name in wire] for wire in wires)
    return ["rejected" if "rejected" in names else "approved" for names in named]


def _people(context: NodeContext, templates: Sequence[str]) -> tuple[str, ...]:
    names = tuple(context.render(template).strip() for template in templates)
    if not all(names):
        # Leaving the name out could open the request to everyone.
        raise NodeError("one of the people or groups that it names is blank", permanent=True)
    return names


def _ladder(context: NodeContext, settings: Chasing) -> tuple[Escalation, ...]:
    require_values(context, escalations=[[*level.to, *level.groups] for level in settings.escalations])
    return tuple(
        level.model_copy(update={"to": _people(context, level.to), "groups": _people(context, level.groups)})
        for level in settings.escalations
    )


@node(
    "human_approval",
    kind="wait",
    version=3,
    earlier_versions=(1, 2),
    group="People",
    aliases=("approval",),
    ports=("approved", "rejected"),
    branches=_verdicts,
    refusal="rejected",
    asks=True,
)
async def human_approval(settings: HumanApproval, context: NodeContext) -> Routed:
    require_values(context, approvers=settings.approvers, approverGroups=settings.approver_groups)
    message = render_required(context, "message", settings.message)
    if not message.strip():
        cause = "its message is blank, so nobody could tell what they approve"
        raise NodeError(cause, reason=Reason.OUTPUT_FAILED_ASSERTION, failedAssertion="non_empty_message")
    approvers, groups = _people(context, settings.approvers), _people(context, settings.approver_groups)
    starter = context.user.id
    if starter and not (approvers or groups or settings.forbids_self_approval) and settings.required_count == 1:
        approvers = (starter,)
    named = {"approvers": approvers, "approver_groups": groups, "escalations": _ladder(context, settings)}
    who = settings.model_copy(update=named)
    ballot = await _decision(context, who, {"message": message})
    last = ballot.events[-1]
    by, comment = last.get("by", {}).get("userId"), last.get("comment")
    output = {"approvalId": ballot.request["approvalId"], "message": message, "timedOut": last["type"] == "wait_end"}
    if ballot.approved or (output["timedOut"] and settings.timeout_action == "approve"):
        approvals = [{"userId": vote["by"]["userId"], "comment": vote["comment"]} for vote in ballot.approvals]
        output |= {"approvedBy": by, "approvedAt": last["timestamp"], "comment": comment, "approvals": approvals}
        return Routed({"approved": True, "status": "approved", **output}, "approved")
    if "rejected" not in context.branches:
        raise refusal(ballot, "the request")
    output |= {"rejectedBy": by, "reason": "timeout" if output["timedOut"] else comment}
    return Routed({"approved": False, "status": "rejected", **output}, "rejected")


async def _decision(context: NodeContext, settings: HumanApproval, shown: dict[str, Any]) -> Ballot:
    further: dict[str, Any] = {"timeoutAction": settings.timeout_action, "channels": settings.notification_channels}
    if settings.timeout_action == "escalate":
        require_values(context, escalateTo=settings.escalate_to)
        to = _people(context, settings.escalate_to)
        if context.version < 3:
            return await seek_escalating_approval(context, _REQUEST, settings, shown, settings.timeout, to, **further)
        # `escalateTo` may be empty, which only leaves the request open.
        settings = settings.model_copy(
            update={"escalations": (*settings.escalations, Escalation.model_construct(to=to))}
        )
    return await seek_approval(context, _REQUEST, settings, shown, **further)


class FormField(Settings):
    name: str = Field(min_length=1)
    label: str | None = None
    type: str = Field("string", description="number, integer, boolean, enum, select, secret or password; else text.")
    required: bool = False
    options: list[Any] | None = Field(None, description="Values, or objects with a `value`.")
    default: Any = None
    placeholder: str | None = None
    validation: dict[str, Any] | None = Field(None, description="`min`, `max`, or JSON Schema's keywords.")

    def json_schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = {"type": _JSON_TYPES.get(self.type, "string")}
        if self.type in ("enum", "select") and self.options:
            schema = {"enum": [one.get("value") if isinstance(one, dict) else one for one in self.options]}
        schema |= {_KEYWORDS.get(keyword, keyword): value for keyword, value in (self.validation or {}).items()}
        schema["title"] = self.label or self.name
        return schema if self.default is None else schema | {"default": self.default}


class HumanInput(Chasing):
    """Asks a person to fill in a form, and waits for a valid answer."""

    fields: list[FormField] = Field(min_length=1)
    title: str = "Input needed"
    description: str = ""
    timeout: Seconds = Field(_DAY, gt=0, description="In seconds. `escalations` begin after it.")
    timeout_action: Literal["fail", "use_default"] = "fail"
    assign_to: tuple[str, ...] = Field((), description="User ids. The run's starter and administrators may answer too.")
    channel: str = Field("chat", description="Passed on to the tenant's webhook.")

    @model_validator(mode="after")
    def _can_be_answered(self) -> Self:
        if len({field.name for field in self.fields}) < len(self.fields):
            raise ValueError("two fields have the same name")
        for field in self.fields if self.timeout_action == "use_default" else ():
            if field.required and field.default is None:
                raise ValueError(f"with use_default, the required field '{field.name}' needs a default")
        return self


@node(
    "human_input",
    kind="wait",
    version=2,
    earlier_versions=(1,),
    group="People",
    aliases=("request_data",),
    literal=("fields",),
    asks=True,
)
async def human_input(settings: HumanInput, context: NodeContext) -> dict[str, Any]:
    require_values(context, title=settings.title, description=settings.description, assignTo=settings.assign_to)
    request: NeedsInput = {
        "type": "needs_input",
        "title": context.render(settings.title),
        "description": context.render(settings.description),
        "fields": [field.model_dump(exclude_none=True) for field in settings.fields],
        "schema": {
            "type": "object",
            "properties": {field.name: field.json_schema() for field in settings.fields},
            "required": [field.name for field in settings.fields if field.required],
        },
        "assignTo": list(_people(context, settings.assign_to)),
        "channel": settings.channel,
    }
    request |= settings.model_copy(update={"escalations": _ladder(context, settings)}).as_request_fields()
    require_unmasked(context, request)
    answer = await context.ask(_REQUEST, request, settings.expires_after)
    if answer.timed_out and settings.timeout_action == "fail":
        raise unanswered(settings)
    return {
        "status": "provided",
        "values": _defaults(context, dict(request)) if answer.timed_out else answer.values,
        "providedBy": answer.user_id,
        "providedAt": answer.timestamp,
        "timedOut": answer.timed_out,
    }


def _defaults(context: NodeContext, request: dict[str, Any]) -> dict[str, Any]:
    dropped = [field["name"] for field in request["fields"] if field["type"] in SECRET_TYPES and context.version == 1]
    return {name: "[secret:provided]" if name in dropped else one for name, one in accept_answer(request, {}).items()}
