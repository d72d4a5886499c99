"""Runs a manifest in a Kubernetes namespace of its own. Every request is one that may be repeated."""

import hashlib
from functools import cache
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from sealflow.activities.connections.kinds import HttpConnection
from sealflow.activities.connections.managed import use_connection
from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.required_values import render_required
from sealflow.activities.node_support.bookkeeping import committed, ended_at, has_ended, unique_id
from sealflow.activities.nodes.integrations.common import asserting, integration_node, wait_until
from sealflow.activities.nodes.integrations.manifests import (
    Manifest,
    isolation_objects,
    outcome_of,
    path_of,
    read_manifests,
    stopping_after,
)
from sealflow.activities.tools.operators.calling import Service, call_method
from sealflow.activities.tools.operators.model import Method, Request
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import WholeSeconds
from sealflow.flows.values import as_text

_NAMESPACES = ["api", "v1", "namespaces"]
_OWNER = "sealflow.dev/tenant"
_QUANTITY = r"^\d+(\.\d+)?([mkMGT]|[KMGT]i)?$"
_LOG_BYTES = 256 * 1024
_GRACE_SECONDS = 600
"""How long a workload outlives its time-out, so that its logs can be collected and it can be inspected."""


class K8sSandboxRun(Settings):
    """Applies a manifest in a new, fenced Kubernetes namespace, waits for it, and collects its logs and events."""

    operation: Literal["apply_and_wait", "apply_only", "cleanup"]
    connection: str = Field("kubernetes", description="An `http` connection to the cluster's API server.")
    manifest: str = Field("", description="YAML.")
    timeout_seconds: WholeSeconds = Field(300, ge=10, le=3600)
    cpu_limit: str = Field("2", pattern=_QUANTITY)
    memory_limit: str = Field("4Gi", pattern=_QUANTITY)
    allow_egress: bool = False
    keep_namespace_on_failure: bool = True
    namespace_selector: str = Field("", description="For `cleanup`: a sandbox's name, or a label selector.")

    @model_validator(mode="after")
    def _has_required_setting(self) -> Self:
        if not (self.namespace_selector if self.operation == "cleanup" else self.manifest):
            raise ValueError("`cleanup` needs `namespaceSelector`, and the other operations need `manifest`")
        return self


@cache
def _method(verb: Literal["get", "log", "apply", "delete"], segments: int) -> Method:
    path = "".join(f"/{{{{path.{index}}}}}" for index in range(segments))
    if verb == "apply":
        headers, query = {"Content-Type": "application/apply-patch+yaml"}, {"fieldManager": "sealflow", "force": True}
        request = Request(method="PATCH", path=path, query=query, headers=headers, body="{{manifest}}")
    else:
        request = Request(method="DELETE" if verb == "delete" else "GET", path=path)
    # A container that has not started has no log, and a namespace may be gone or going already.
    responses = {"log": {"2xx": "{{text}}", "400": "", "404": ""}, "delete": {"404": None, "409": None}}
    return Method(name=verb, request=request, responses=responses.get(verb, {}), idempotent=True)


class _Cluster:
    def __init__(self, context: NodeContext, service: Service) -> None:
        self._context = context
        self._service = service
        # A tenant's name may hold characters that a label cannot.
        self.owner = hashlib.sha256(context.tenant.encode()).hexdigest()[:32]

    async def ask(self, verb: Literal["get", "log", "apply", "delete"], path: list[str], **arguments: Any) -> Any:
        return await call_method(self._context, self._service, _method(verb, len(path)), {"path": path, **arguments})

    async def items(self, path: list[str], **query: str) -> list[Any]:
        page = await self.ask("get", path, limit=500, **query)
        found = list(page["items"])
        while token := page["metadata"].get("continue"):
            page = await self.ask("get", path, limit=500, **query, **{"continue": token})
            found += page["items"]
        return found

    async def create(self, namespace: str, manifests: list[Manifest]) -> None:
        labels = {_OWNER: self.owner, "pod-security.kubernetes.io/enforce": "baseline"}
        if (run_id := self._context.run_id).replace("-", "").isalnum() and len(run_id) < 64 and run_id[-1] != "-":
            labels["flows-sandbox-execution"] = run_id
        declared = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}
        await self.ask("apply", [*_NAMESPACES, namespace], manifest=declared)
        try:
            for manifest in manifests:
                await self.ask("apply", path_of(namespace, manifest), manifest=manifest)
        except NodeError:
            await self.ask("delete", [*_NAMESPACES, namespace])
            raise

    async def outcome(self, namespace: str, manifests: list[Manifest]) -> str | None:
        outcomes = [outcome_of(await self.ask("get", path_of(namespace, manifest))) for manifest in manifests]
        failures = [outcome for outcome in outcomes if outcome not in ("success", None)]
        return ", ".join(map(str, failures)) or (None if None in outcomes else "success")

    async def logs_and_events(self, namespace: str) -> dict[str, Any]:
        inside, logs = [*_NAMESPACES, namespace], {}
        for pod in await self.items([*inside, "pods"]):
            name, containers = pod["metadata"]["name"], [each["name"] for each in pod["spec"]["containers"]]
            for container in containers:
                log = await self.ask("log", [*inside, "pods", name, "log"], container=container, limitBytes=_LOG_BYTES)
                logs[name if len(containers) == 1 else f"{name}/{container}"] = log
        events = [
            {part: event.get(part) for part in ("type", "reason", "message")}
            | {"object": "/".join(event["involvedObject"].get(part, "") for part in ("kind", "name"))}
            for event in await self.items([*inside, "events"])
        ]
        return {"events": events, "logs": logs}

    async def clean_up(self, selector: str) -> dict[str, Any]:
        """Delete the namespaces that match. Only the tenant's own sandboxes can."""
        if selector.startswith("sealflow-") and "=" not in selector:
            selector = f"kubernetes.io/metadata.name={selector}"
        found = await self.items(_NAMESPACES, labelSelector=f"{_OWNER}={self.owner},{selector}")
        names = [namespace["metadata"]["name"] for namespace in found]
        for name in names:
            await self.ask("delete", [*_NAMESPACES, name])
        return {"namespace": ",".join(names), "applied": [], "events": [], "logs": {}, "status": "success"}


@integration_node(
    "k8s_sandbox_run",
    primary="status",
    assertions={"sandbox_run_succeeded": lambda output: output["status"] == "success"},
)
async def k8s_sandbox_run(settings: K8sSandboxRun, context: NodeContext) -> dict[str, Any]:
    connection = await use_connection(context, settings.connection, HttpConnection)
    cluster = _Cluster(context, Service("Kubernetes", connection.base_url, connection))
    if settings.operation == "cleanup":
        if not (selector := render_required(context, "namespaceSelector", settings.namespace_selector).strip()):
            raise NodeError("`namespaceSelector` came out empty, so nothing was deleted", permanent=True)
        return await cluster.clean_up(selector)
    # A retry gets a namespace of its own, as the last one is either being deleted or kept for a look.
    key = f"sandbox {context.failures}"
    namespace, manifests = (
        f"sealflow-{unique_id(context, key)[:24]}",
        read_manifests(context, settings.manifest),
    )
    if settings.operation == "apply_and_wait":
        manifests = [stopping_after(settings.timeout_seconds + _GRACE_SECONDS, manifest) for manifest in manifests]
    isolated = [
        *isolation_objects(settings.cpu_limit, settings.memory_limit, allow_egress=settings.allow_egress),
        *manifests,
    ]
    await context.call(key, lambda: cluster.create(namespace, isolated), name="create the sandbox")
    created = ended_at(context, key)
    applied = [f"{manifest['kind']}/{manifest['metadata']['name']}" for manifest in manifests]
    output: dict[str, Any] = {"namespace": namespace, "applied": applied, "events": [], "logs": {}, "status": "success"}
    if settings.operation == "apply_only":
        return output

    async def conclude() -> dict[str, Any]:
        if outcome == "success":
            return await cluster.logs_and_events(namespace)
        status, reason = ("failed", outcome) if outcome else ("timeout", f"not ready in {settings.timeout_seconds} s")
        return await cluster.logs_and_events(namespace) | {"status": status, "errorReason": reason}

    # Once the findings are recorded the namespace may be gone, and is not looked at again.
    if not has_ended(context, f"{key} findings"):
        seconds = settings.timeout_seconds
        outcome = await wait_until(context, lambda: cluster.outcome(namespace, manifests), created, seconds)
    output |= await context.call(f"{key} findings", conclude, name="collect logs and events")
    await committed(context)
    if output["status"] == "success" or not settings.keep_namespace_on_failure:
        await cluster.ask("delete", [*_NAMESPACES, namespace])
    if output["status"] != "success":
        with asserting("sandbox_run_succeeded"):
            raise NodeError(f"the sandbox {namespace} did not succeed: {as_text(output['errorReason'])}", **output)
    return output
