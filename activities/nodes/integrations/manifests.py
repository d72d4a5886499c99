"""The Kubernetes objects of a sandbox: those of the flow's manifest, and those that isolate them."""

import re
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.templates.rendering import dig, parse
from sealflow.flows.values import as_text

Manifest = dict[str, Any]
_WORKLOADS = {
    "Pod": ("v1", "pods"),
    "Service": ("v1", "services"),
    "ConfigMap": ("v1", "configmaps"),
    "Secret": ("v1", "secrets"),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims"),
    "Job": ("batch/v1", "jobs"),
    "Deployment": ("apps/v1", "deployments"),
    "StatefulSet": ("apps/v1", "statefulsets"),
}
"""All that a manifest may hold. Any other kind could loosen the sandbox, or reach beyond its namespace."""
_ISOLATION_KINDS = {
    "ServiceAccount": ("v1", "serviceaccounts"),
    "ResourceQuota": ("v1", "resourcequotas"),
    "LimitRange": ("v1", "limitranges"),
    "NetworkPolicy": ("networking.k8s.io/v1", "networkpolicies"),
}
_MARK = re.compile(r"sealflow-value-(\d+)-")


def path_of(namespace: str, manifest: Manifest) -> list[str]:
    version, plural = (_WORKLOADS | _ISOLATION_KINDS)[manifest["kind"]]
    group = ["api", version] if version == "v1" else ["apis", *version.split("/")]
    return [*group, "namespaces", namespace, plural, manifest["metadata"]["name"]]


def read_manifests(context: NodeContext, template: str) -> list[Manifest]:
    """The YAML is parsed before values are filled in, so none can add to its structure, unless it is all of it."""
    import yaml

    parts, text = parse(template.strip()), ""
    values: list[Any] = []
    for part in parts:
        if isinstance(part, str):
            text += part
        elif len(parts) == 1:
            text = as_text(context.templates.value(part))
        else:
            text += f"sealflow-value-{len(values)}-"
            values.append(context.templates.value(part))

    class Loader(yaml.SafeLoader):
        def compose_node(self, parent: Any, index: Any) -> Any:
            if self.check_event(yaml.AliasEvent):
                raise yaml.YAMLError("aliases are not supported")
            return super().compose_node(parent, index)

    def construct_text(loader: Loader, scalar: Any) -> Any:
        if values and not scalar.style and (whole := _MARK.fullmatch(scalar.value)):
            return values[int(whole[1])]
        return _MARK.sub(lambda mark: as_text(values[int(mark[1])]), scalar.value) if values else scalar.value

    Loader.add_constructor("tag:yaml.org,2002:str", construct_text)
    Loader.add_constructor("tag:yaml.org,2002:timestamp", construct_text)
    try:
        manifests = [document for document in yaml.load_all(text, Loader) if document is not None]
    except (yaml.YAMLError, RecursionError) as error:
        raise NodeError(f"the manifest is not valid YAML: {error}", permanent=True) from None
    if not manifests:
        raise NodeError("the manifest is empty", permanent=True)
    return list(map(_checked, manifests))


def _checked(manifest: Any) -> Manifest:
    kind = dig(manifest, ["kind"])
    if not isinstance(kind, str) or not isinstance(dig(manifest, ["metadata", "name"]), str):
        raise NodeError("each object in the manifest needs a `kind` and a `metadata.name`", permanent=True)
    if kind not in _WORKLOADS:
        raise NodeError(f"a sandbox cannot hold a {kind}, only: {', '.join(_WORKLOADS)}", permanent=True)
    if kind == "Service" and isinstance(dig(manifest, ["spec", "externalIPs"]), list):
        raise NodeError("a sandbox's Service cannot claim `externalIPs`", permanent=True)
    metadata = {name: value for name, value in manifest["metadata"].items() if name != "namespace"}
    return {**manifest, "metadata": metadata}


def stopping_after(seconds: int, manifest: Manifest) -> Manifest:
    """Give a Pod or a Job a deadline, so that the cluster stops it even if nobody deletes its namespace."""
    if manifest["kind"] not in ("Pod", "Job") or not isinstance(spec := manifest.get("spec"), dict):
        return manifest
    return manifest | {"spec": {"activeDeadlineSeconds": seconds} | spec}


def isolation_objects(cpu: str, memory: str, *, allow_egress: bool) -> list[Manifest]:
    def declare(kind: str, name: str, **members: Any) -> Manifest:
        return {"apiVersion": _ISOLATION_KINDS[kind][0], "kind": kind, "metadata": {"name": name}, **members}

    hard = {"limits.cpu": cpu, "limits.memory": memory, "services.loadbalancers": "0", "services.nodeports": "0"}
    # A quota refuses any container without limits, so those get modest ones.
    defaults = {"type": "Container", "default": {"cpu": "250m", "memory": "256Mi"}}
    neighbours: list[Manifest] = [{"podSelector": {}}]
    policy = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"], "ingress": [{"from": neighbours}]}
    return [
        # A pod is refused until this exists, and the cluster makes it only a moment after the namespace.
        declare("ServiceAccount", "default", automountServiceAccountToken=False),
        declare("ResourceQuota", "sandbox", spec={"hard": hard}),
        declare("LimitRange", "sandbox", spec={"limits": [defaults]}),
        declare("NetworkPolicy", "sandbox", spec=policy | {"egress": [{} if allow_egress else {"to": neighbours}]}),
    ]


def outcome_of(state: Manifest) -> str | None:
    """`success`, why it failed, or None while the object is still on its way."""
    kind, spec, status = state["kind"], state.get("spec", {}), state.get("status", {})
    holding = {condition["type"] for condition in status.get("conditions") or () if condition["status"] == "True"}
    if status.get("phase") == "Failed" or "Failed" in holding:
        return f"{kind}/{state['metadata']['name']} failed"
    if kind == "Pod":
        # A pod that is not restarted is meant to run to its end.
        done = status.get("phase") == "Succeeded" or ("Ready" in holding and spec.get("restartPolicy") == "Always")
    elif kind == "Job":
        done = "Complete" in holding
    else:
        done = status.get("readyReplicas", 0) >= spec.get("replicas", 0)
    return "success" if done else None
