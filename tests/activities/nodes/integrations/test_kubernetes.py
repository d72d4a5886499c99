import asyncio
import json
import uuid

import pytest

from tests.support.connections import Tenant
from tests.support.pages import Page
from tests.support.people import new_tenant
from tests.support.runs import eventually
from tests.support.servers.kubernetes import NODE, TOKEN, running_cluster

POD = f"""
apiVersion: v1
kind: Pod
metadata:
  name: {{{{name}}}}
  namespace: kube-system
spec:
  nodeName: {NODE}
  restartPolicy: Never
  containers:
    - name: probe
      image: busybox
      args: [echo, "said {{{{text || nothing}}}}"]
"""


@pytest.fixture(scope="module")
async def cluster(tmp_path_factory):
    async with running_cluster(tmp_path_factory.mktemp("kubernetes")) as running:
        yield running


@pytest.fixture
async def sandbox(tenant, cluster):
    await tenant.connect("kubernetes", **cluster.connection)

    def run(operation, run_input=None, **data):
        return tenant.run_node("k8s_sandbox_run", {"name": "probe"} | (run_input or {}), operation=operation, **data)

    return run


async def namespace_of(cluster, running, listing):
    async def created():
        assert not running.done(), running.result().error
        return (await cluster.ask("GET", listing))["items"]

    return (await eventually(created))[0]["metadata"]["namespace"]


async def run_pod(sandbox, cluster, phase):
    """Runs a pod, and reports its end as its node would."""
    name = f"pod-{uuid.uuid4().hex}"
    running = asyncio.create_task(sandbox("apply_and_wait", {"name": name}, manifest=POD))
    found = await namespace_of(cluster, running, f"/api/v1/pods?fieldSelector=metadata.name={name}")
    namespace = f"/api/v1/namespaces/{found}"
    assert (await cluster.ask("GET", f"{namespace}/pods/{name}"))["spec"]["activeDeadlineSeconds"] == 900
    await cluster.ask("PATCH", f"{namespace}/pods/{name}/status", {"status": {"phase": phase}})
    run = await running
    return name, run, (await cluster.ask("GET", namespace))["status"]["phase"]


async def test_a_pod_that_succeeds_gives_its_logs_and_its_namespace_is_deleted(sandbox, cluster):
    name, run, phase = await run_pod(sandbox, cluster, "Succeeded")
    assert run.status == "completed", run.error
    assert (run.output["applied"], run.output["logs"]) == ([f"Pod/{name}"], {name: "42 from probe\n"})
    assert phase == "Terminating"
    assert TOKEN.encode() not in run.trace


async def test_a_pod_that_fails_fails_the_node_and_its_namespace_is_kept(sandbox, cluster):
    name, run, phase = await run_pod(sandbox, cluster, "Failed")
    (failure,) = run.of("node_error")
    assert f"Pod/{name} failed" in run.error
    assert (failure["failedAssertion"], failure["logs"]) == ("sandbox_run_succeeded", {name: "42 from probe\n"})
    assert phase == "Active"


async def test_a_deployment_is_waited_for_until_it_is_ready(sandbox, cluster):
    labels = {"app": "web"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "nginx"}]}}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": pod}
    manifest = json.dumps({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    running = asyncio.create_task(sandbox("apply_and_wait", {"yaml": manifest}, manifest="{{yaml}}"))
    namespace = await namespace_of(cluster, running, "/apis/apps/v1/deployments")
    ready = {"status": {"replicas": 2, "readyReplicas": 2}}
    assert not running.done()
    await cluster.ask("PATCH", f"/apis/apps/v1/namespaces/{namespace}/deployments/web/status", ready)
    assert (await running).output["applied"] == ["Deployment/web"]


async def test_a_sandbox_is_fenced_and_values_in_its_manifest_stay_values(sandbox, cluster):
    text = '"]\n  hostNetwork: true\n---\nkind: Secret'
    run = await sandbox("apply_only", {"text": text}, manifest=POD, memoryLimit="1Gi")
    inside = f"namespaces/{run.output['namespace']}"
    spec = (await cluster.ask("GET", f"/api/v1/{inside}/pods/probe"))["spec"]
    assert spec["containers"][0]["args"] == ["echo", f"said {text}"]
    assert spec["containers"][0]["resources"]["limits"] == {"cpu": "250m", "memory": "256Mi"}
    assert "volumes" not in spec
    quota = await cluster.ask("GET", f"/api/v1/{inside}/resourcequotas/sandbox")
    assert quota["spec"]["hard"]["limits.memory"] == "1Gi"
    policy = await cluster.ask("GET", f"/apis/networking.k8s.io/v1/{inside}/networkpolicies/sandbox")
    assert policy["spec"]["egress"] == [{"to": [{"podSelector": {}}]}]


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (POD + "  hostNetwork: true", "violates PodSecurity"),
        ("kind: NetworkPolicy\nmetadata: {name: sandbox}", "cannot hold a NetworkPolicy"),
        ("kind: [Pod", "not valid YAML"),
        ("just text", "needs a `kind`"),
    ],
)
async def test_a_manifest_that_is_wrong_or_would_loosen_the_sandbox_is_refused(sandbox, manifest, cause):
    assert cause in (await sandbox("apply_only", manifest=manifest)).error


async def test_cleanup_deletes_only_the_tenants_own_sandboxes(api, sandbox, cluster):
    other = Tenant(new_tenant(api))
    await other.connect("kubernetes", **cluster.connection)
    await other.output_of("k8s_sandbox_run", {"name": "probe"}, operation="apply_only", manifest=POD)
    first, second = [(await sandbox("apply_only", manifest=POD)).output["namespace"] for _ in range(2)]
    assert (await sandbox("cleanup", namespaceSelector=first)).output["namespace"] == first
    deleted = (await sandbox("cleanup", namespaceSelector="kubernetes.io/metadata.name")).output["namespace"]
    assert set(deleted.split(",")) == {first, second}


async def test_the_documented_connection_has_the_members_that_reach_a_cluster(cluster, tmp_path):
    assert Page("docs/reference/integrations.md", tmp_path).data("caCertificate").keys() == cluster.connection.keys()
