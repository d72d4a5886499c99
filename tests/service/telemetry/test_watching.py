"""Probes, metrics, spans, logs and the doctor."""

import json
from contextlib import nullcontext

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from sealflow import Sealflow, load_flow
from sealflow.service.audit.logs import logs_of
from sealflow.service.temporal.embedded import EmbeddedTemporal
from sealflow.settings.config import Config
from sealflow.store.runs.overdue import OverdueRuns
from sealflow.store.triggers.firings import Firings
from tests.support.apps import App
from tests.support.flows import chain, node
from tests.support.http import Client, new_session, stand_in
from tests.support.people import new_tenant
from tests.support.processes import SETTINGS, WorkerProcess, free_port, sealflow
from tests.support.runs import eventually, sealed_run
from tests.support.servers.postgres import running_postgres
from tests.support.stand_ins.models import MODEL, model_server


async def samples(api):
    text = (await api.acting(token=None).send("GET", "/metrics")).body.decode()
    found = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return text, {(sample.name, *sorted(sample.labels.values())): sample.value for sample in found}


async def test_metrics_count_runs_and_nodes_and_name_no_tenant_or_flow(api):
    tenant = new_tenant(api)
    flow_id = await tenant.save(chain(node("private_one", "text"), node("private_two", "text")), "private name")
    _, before = await samples(api)
    await tenant.finished(await tenant.start(flow_id))
    text, after = await samples(api)

    def grown(*series):
        return after[series] - before.get(series, 0)

    assert grown("sealflow_runs_started_total") >= 1
    assert grown("sealflow_run_duration_seconds_count", "completed") >= 1
    assert grown("sealflow_node_duration_seconds_count", "completed", "text") >= 2
    assert after["sealflow_database_up",] == 1
    assert "private" not in text and tenant.tenant not in text


@pytest.mark.parametrize(
    ("owner", "query", "loop", "status"),
    [(OverdueRuns, "take", "reconciler", 503), (Firings, "pending", "triggers", 200)],
)
async def test_a_loop_that_raises_is_named_by_the_probe_and_the_metrics_until_it_works_again(
    api, monkeypatch, owner, query, loop, status
):
    async def broken(*_):
        raise KeyError("private detail")

    async def probe_naming(loops):
        reply = await api.acting(token=None).send("GET", "/health/ready")
        return reply.json["failing_loops"] == loops and reply

    with monkeypatch.context() as patch:
        patch.setattr(owner, query, broken)
        reply = await eventually(lambda: probe_naming([loop]))
        assert (reply.status, b"private" in reply.body) == (status, False)
        assert (await samples(api))[1]["sealflow_process_loop_up", loop] == 0
    assert (await eventually(lambda: probe_naming([]))).status == 200
    _, after = await samples(api)
    assert (after["sealflow_process_loop_up", loop], after["sealflow_loop_failures_total", loop] > 0) == (1, True)


async def test_spans_have_the_ids_of_the_log_across_a_restart_and_hold_no_data(tmp_path, database):
    spans, bodies = {}, []

    async def collect(request):
        assert request.path == "/v1/traces"
        bodies.append(await request.read())
        for resource in ExportTraceServiceRequest.FromString(bodies[-1]).resource_spans:
            for span in resource.scope_spans[0].spans:
                assert spans.setdefault(span.name, span) is span
        return web.Response()

    nodes = [node("ask", "llm_completion", prompt="confidential"), node("gate", "human_approval", message="Go on?")]
    async with stand_in(collect) as collector, model_server("confidential too") as models:
        settings = SETTINGS | database() | models.settings | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector}
        async with Sealflow(tmp_path, settings=settings) as app:
            run = await app.run(load_flow(chain(*nodes, name="watched")))
        async with Sealflow(tmp_path, resume_all=True, settings=settings) as app:
            await app.approve(run.id)
            await sealed_run(app, run.id)
            services = app.runtime.services
            entries = await logs_of(services, await services.runs.get("default", run.id), limit=100)

    assert spans.keys() == {"run watched", "start", "ask", "gate", f"chat {MODEL}"}
    for entry in entries:
        span = spans[entry["node_id"] or "run watched"]
        assert (span.trace_id.hex(), span.span_id.hex()) == (entry["trace_id"], entry["span_id"])
    chat, gate = spans[f"chat {MODEL}"], spans["gate"]
    assert (chat.parent_span_id, gate.parent_span_id) == (spans["ask"].span_id, spans["run watched"].span_id)
    assert spans["ask"].end_time_unix_nano <= gate.start_time_unix_nano < gate.end_time_unix_nano
    told = {one.key: one.value.string_value or one.value.int_value for one in chat.attributes}
    wanted = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.usage.input_tokens": 7}
    assert wanted.items() <= told.items()
    assert b"confidential" not in b"".join(bodies)


async def test_a_worker_answers_probes_only_logs_json_and_is_not_ready_without_temporal(tmp_path):
    temporal, port = EmbeddedTemporal(Config.load(tmp_path)), free_port()
    try:
        outside = SETTINGS | {"SEALFLOW_TEMPORAL_ADDRESS": await temporal.start()}
        logging = {"SEALFLOW_LOG_FORMAT": "json", "SEALFLOW_LOG_LEVEL": "info"}
        worker = WorkerProcess(tmp_path / "data", "--port", port, **outside, **logging)
        async with worker, new_session() as session:
            probes = Client(session, f"http://127.0.0.1:{port}")

            async def statuses(*paths):
                return [(await probes.send("GET", path)).status for path in paths]

            assert await statuses("/health/live", "/health/ready", "/metrics", "/api/workflows") == [200, 200, 200, 404]
            async with Sealflow(
                worker.data_dir, resume_all=True, settings=outside | {"SEALFLOW_QUEUES": "none"}
            ) as app:
                run, services = await app.run(load_flow(chain())), app.runtime.services
                last = (await logs_of(services, await services.runs.get("default", run.id), limit=100))[-1]
            await eventually(lambda: b"completed" in worker.log.read_bytes())
            lines = [json.loads(line) for line in worker.log.read_text().splitlines()]
            (ended,) = (line for line in lines if line.get("run_id") == run.id)
            assert (ended["trace_id"], ended["span_id"]) == (last["trace_id"], last["span_id"])
            await temporal.stop()
            assert await statuses("/health/live", "/health/ready") == [200, 503]
    finally:
        await temporal.stop()


@pytest.fixture
async def durable_app(temporal, database_server, tmp_path):
    """The PostgreSQL that tests share has fsync off, which the doctor reports."""
    async with (
        running_postgres() if database_server else nullcontext() as server,
        App(tmp_path, {"SEALFLOW_DATABASE_URL": server.url} if server else {}, temporal) as app,
    ):
        yield app


async def test_the_doctor_passes_a_sound_installation_and_names_each_problem(durable_app):
    app = durable_app
    sound = await sealflow(app.data_dir, "doctor", **app.settings)
    assert (sound.returncode, b"PROBLEM" in sound.stdout) == (0, False), sound.stdout
    mistakes = {"SIGNING_SECRET": "another-secret-" * 3, "SEALFLOW_RETENTION_DAYS": "30"}
    unsound = await sealflow(app.data_dir, "doctor", "--json", **app.settings | mistakes)
    problems = {finding["subject"]: finding["detail"] for finding in json.loads(unsound.stdout) if not finding["ok"]}
    assert (unsound.returncode, list(problems)) == (1, ["keys", "retention"])
    assert "same SIGNING_SECRET" in problems["keys"] and "SEALFLOW_ARCHIVE" in problems["retention"]
