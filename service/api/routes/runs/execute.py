"""Starting runs."""

from dataclasses import replace
from typing import Annotated, Any, Self, cast

from pydantic import BeforeValidator, ConfigDict, Field, model_validator
from starlette.responses import Response

from sealflow.flows.errors import Invalid
from sealflow.flows.inspection.forms import form_schema, sample_in
from sealflow.flows.inspection.trials import isolate
from sealflow.flows.model import Flow
from sealflow.flows.rules import rules_of
from sealflow.flows.scheduler.codes import RunStatus
from sealflow.flows.triggers.config import TRIAL
from sealflow.service.access.callers import check_identifier
from sealflow.service.api.keyed_runs import start_once
from sealflow.service.api.lookups import find_saved_flow, saved_flows_of
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.flows.saving import Definition, Unsaved, findings_of
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.api.streams import NDJSON, RUN_MEDIA, SSE, stream_run
from sealflow.service.audit.traces import brief_of, summary_of
from sealflow.service.loading.reading import preflight, prepare
from sealflow.service.loading.versions import compiled
from sealflow.service.replies.flows import DryRun, FlowForm, NodeCheck
from sealflow.service.replies.runs import BriefRun, OneRun, RunAccepted
from sealflow.service.runs.file_inputs import accept_with_files
from sealflow.service.runs.runtime import Origin
from sealflow.service.runs.start_options import StartOptions
from sealflow.service.runs.trials import enforce_sign_offs
from sealflow.service.saved_flows.starting import origin_of
from sealflow.store.runs.records import RunRecord
from sealflow.store.saved_flows.versions import SavedFlow

_REPLIES = {
    200: "By `Accept`: SSE, NDJSON (the default), or `{execution}` as JSON. With `async`, `{executionId}`",
    204: "The caller already has the seal",
}
Started = Reply[RunAccepted | OneRun | BriefRun] | Response


class Execution(StartOptions):
    input: Annotated[Any, BeforeValidator(lambda given: {} if given is None else given)] = Field(
        {}, description="An object, or Agent Spec's list of `{name, value}`. Null is no input."
    )
    execution_id: str | None = Field(None, alias="executionId", description="The same id again joins that run.")


class SavedExecution(Execution):
    version_id: str | int | None = Field(None, description="A version's id or number; by default the active one.")
    trigger_type: str = Field("manual", pattern=r"^[a-z_]{1,40}$", description="A label for the run's record.")


class Trial(Execution):
    version_id: str | int | None = Field(None, description="A version's id or number; by default the newest.")
    definition: Definition | None = Field(None, description="Unsaved changes, to try in place of the version's.")


class NodeTrial(Trial):
    input: Any = Field({}, description="The node's input.")
    outputs: dict[str, Any] = Field({}, description="What earlier nodes gave, by id, for `{{steps.X}}`.")
    trigger: Any = Field(None, description="The run's input, for `{{trigger.X}}`; by default `input`.")
    variables: dict[str, Any] = Field({}, description="The values of chat variables.")
    loop_variables: dict[str, Any] = Field(
        {}, alias="loopVariables", description="The item of each loop around it, by its name, for `{{item}}`."
    )


class UnsavedExecution(Unsaved, Execution):
    model_config = ConfigDict(extra="allow")

    @model_validator(mode="after")
    def _has_no_mocks(self) -> Self:
        """Refuse `mocks`, a field of OpenAgentic's API. Ignoring it would run the effects that it was to replace."""
        if (self.model_extra or {}).get("mocks"):
            raise ValueError("'mocks' is not supported, and every node would really run: try one node alone instead")
        return self


class Mode(Model):
    detached: bool = Field(False, alias="async", description="Reply as soon as the run is accepted.")


class SavedMode(Mode):
    brief: bool = Field(False, description="Leave all but the run's status and outcome out of a JSON reply.")
    dry_run: bool = Field(False, alias="dryRun", description="Check the flow and the input, and start nothing.")


def run_id_for(call: Call, execution: Execution) -> str | None:
    return call.run_id if execution.execution_id is None else execution.execution_id


def accepted(run: RunRecord) -> Reply[RunAccepted]:
    return Reply({"executionId": run.id, "status": cast(RunStatus, run.status) if run.ended_at else RunStatus.RUNNING})


async def _answer(call: Call, run: RunRecord, mode: Mode) -> Started:
    """Build the reply to a request that started a run. The run goes on whether or not anyone reads the reply."""
    accept = call.request.headers.get("accept", "")
    if mode.detached:
        return accepted(run)
    if "application/json" in accept and SSE not in accept and NDJSON not in accept:
        if isinstance(mode, SavedMode) and mode.brief:
            return Reply(BriefRun(execution=await brief_of(call.services, await call.wait_for(run))))
        return Reply({"execution": await summary_of(call.services, await call.wait_for(run))})
    return stream_run(call, run)


async def _start(call: Call, asked: Execution, flow: Flow, run_input: Any, origin: Origin, mode: Mode) -> Started:
    keyed = origin.run_id and check_identifier(origin.run_id, "a run's id")
    repeated = keyed and await call.services.runs.find(call.tenant, keyed)
    origin = replace(origin, facts=origin.facts | asked.facts())
    response = await _answer(call, await start_once(call, asked, flow, run_input, origin), mode)
    if repeated:
        response.headers["Idempotent-Replay"] = "true"
    return response


async def version_to_run(call: Call, version: str | int | None, *, trial: bool) -> tuple[SavedFlow, bool]:
    """Return the requested version, and whether its run is a trial. A run of a draft is always a trial."""
    saved_flow = await find_saved_flow(call)
    if version or trial:
        saved_flow = await saved_flows_of(call).at(saved_flow, version or saved_flow.latest_version)
    if trial := trial or not saved_flow.published_at:
        call.caller.require("editor")
    return saved_flow, trial


@route("POST", "/api/workflows/{id}/execute", "runner", replies=_REPLIES, media=RUN_MEDIA, idempotent=True)
async def execute(call: Call[SavedExecution, SavedMode]) -> Started | Reply[DryRun]:
    """Run a saved flow. A repeated `Idempotency-Key` joins the first run, and gets `Idempotent-Replay: true`."""
    mode, execution = call.query(), await call.body()
    saved_flow, trial = await version_to_run(call, execution.version_id, trial=execution.trigger_type == TRIAL)
    if mode.dry_run:
        return await _dry_run(call, saved_flow, execution.input)
    origin = origin_of(saved_flow, TRIAL if trial else execution.trigger_type, run_id_for(call, execution))
    flow = compiled(saved_flow, call.services)
    return await _start(call, execution, flow, execution.input, origin, mode)


async def _dry_run(call: Call, saved_flow: SavedFlow, run_input: Any) -> Reply[DryRun]:
    flow, problems = preflight(saved_flow.definition, saved_flow.name, call.services.limits, call.services.registry)
    compilation = findings_of(problems)
    checks: dict[str, NodeCheck] = {}
    if flow:
        problems += await call.runtime.missing_requirements(call.caller, flow, saved_flow.id)
        try:
            run_input = await accept_with_files(call.visibility, flow, run_input)
            if concurrency := rules_of(flow).concurrency:
                concurrency.key_for(run_input)
        except Invalid as error:
            problems += error.problems
        checks = {node.id: {"type": node.type, "ready": True, "issues": []} for node in flow.graph.all_nodes()}
    for problem in problems:
        if problem.node and (check := checks.get(problem.node)):
            check |= {"ready": check["ready"] and problem.warning, "issues": [*check["issues"], problem.to_json()]}
    return Reply({**findings_of(problems), "nodeChecks": checks, "compilation": compilation})


async def _on_trial(call: Call, trial: Trial) -> tuple[SavedFlow, Flow]:
    saved_flow, _ = await version_to_run(call, trial.version_id, trial=True)
    if trial.definition is None:
        return saved_flow, compiled(saved_flow, call.services)
    return saved_flow, prepare(trial.definition, saved_flow.name, call.services.limits, call.services.registry).flow


def _trial_origin(call: Call, saved_flow: SavedFlow, trial: Trial, **facts: Any) -> Origin:
    origin = origin_of(saved_flow, TRIAL, run_id_for(call, trial), **facts)
    if trial.definition is None:
        return origin
    # Unsaved changes have no version.
    origin.facts["workflow"] |= {"version": None, "versionId": None}
    return replace(origin, version_id=None)


@route("POST", "/api/workflows/{id}/trial", "editor", replies=_REPLIES, media=RUN_MEDIA, idempotent=True)
async def try_flow(call: Call[Trial, Mode]) -> Started:
    """Try the newest version, or unsaved changes. Its nodes really run, and its end sets off no trigger."""
    mode, trial = call.query(), await call.body()
    saved_flow, flow = await _on_trial(call, trial)
    origin = _trial_origin(call, saved_flow, trial)
    return await _start(call, trial, flow, trial.input, origin, mode)


@route("POST", "/api/workflows/{id}/nodes/{nodeId}/trial", "editor", replies=_REPLIES, media=RUN_MEDIA, idempotent=True)
async def try_node(call: Call[NodeTrial, Mode]) -> Started:
    """Try one node alone, with the values that it would be given."""
    mode, trial = call.query(), await call.body()
    saved_flow, flow = await _on_trial(call, trial)
    catalog = call.services.registry.node_types
    alone, given = isolate(flow, call.path("nodeId"), trial.input, trial.outputs, trial.loop_variables, catalog)
    flow = await enforce_sign_offs(call.services, await find_saved_flow(call), flow, alone)
    origin = _trial_origin(call, saved_flow, trial, given=given, variables=trial.variables)
    run_input = trial.input if trial.trigger is None else trial.trigger
    return await _start(call, trial, flow, run_input, origin, mode)


@route("GET", "/api/workflows/{id}/form", "runner or viewer")
async def read_form(call: Call) -> Reply[FlowForm]:
    """The JSON Schema of a flow's input, from which a page can draw its form."""
    saved_flow = await find_saved_flow(call)
    sample = sample_in(saved_flow.definition) or saved_flow.details.get("default_inputs")
    schema = form_schema(compiled(saved_flow, call.services), sample)
    description = saved_flow.details.get("description")
    return Reply({"name": saved_flow.name, "description": description, "version": saved_flow.version, "schema": schema})


@route("POST", "/api/workflows/test", "editor", replies=_REPLIES, media=RUN_MEDIA, idempotent=True)
async def execute_unsaved(call: Call[UnsavedExecution, Mode]) -> Started:
    """Run a flow without saving it."""
    mode, execution = call.query(), await call.body()
    flow = prepare(execution.document, execution.name, call.services.limits, call.services.registry).flow
    origin = Origin(run_id_for(call, execution), is_unsaved=True)
    return await _start(call, execution, flow, execution.input, origin, mode)
