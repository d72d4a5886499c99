"""Starts run logging, span export and retention if the settings ask for them. What is off is not imported."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack

from sealflow.activities.services import Services
from sealflow.flows.errors import SealflowError
from sealflow.flows.scheduler.state import Event
from sealflow.service.audit.logs import span_id_of, trace_id_of
from sealflow.settings.extras import install_command
from sealflow.store.runs.records import RunRecord

_log = logging.getLogger("sealflow.runs")


def span_endpoint(env: Mapping[str, str]) -> str | None:
    """Return the span endpoint from OpenTelemetry's own variables. Raises if spans cannot be exported there."""
    base = env.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    endpoint = env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (base and f"{base.rstrip('/')}/v1/traces")
    if not endpoint or env.get("OTEL_SDK_DISABLED", "").lower() == "true" or env.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    if env.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", env.get("OTEL_EXPORTER_OTLP_PROTOCOL")) == "grpc":
        raise SealflowError("spans go over HTTP: set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, and its port (4318)")
    try:
        __import__("sealflow.service.telemetry.spans")
    except ImportError:
        raise SealflowError(f"exporting spans needs libraries: {install_command('otel')}") from None
    return endpoint


async def watch_runs(services: Services, exits: AsyncExitStack) -> None:
    if _log.isEnabledFor(logging.INFO):
        services.observers.append(_log_run)
    try:
        endpoint = span_endpoint(services.config.env)
    except SealflowError as error:
        # These variables are often set for a whole machine, and are no reason not to run.
        _log.warning("%s", error)
        return
    if endpoint:
        from sealflow.service.telemetry.spans import exporting_spans

        services.observers.append(await exits.enter_async_context(exporting_spans(services, endpoint)))


def _log_run(run: RunRecord, events: Sequence[Event]) -> None:
    if run.ended_at or events[0]["seq"] == 0:
        trace_id = trace_id_of(run)
        fields = {"tenant": run.tenant, "run_id": run.id, "trace_id": trace_id, "span_id": span_id_of(trace_id)}
        _log.info("run %s %s", run.id, run.status if run.ended_at else "started", extra={"fields": fields})


async def start_retention(services: Services, exits: AsyncExitStack) -> None:
    from sealflow.service.audit.archives import shared_archive
    from sealflow.service.audit.retention import keep_applying_retention

    if services.config.retention_days is not None:
        # Bad settings stop the start, and are not left to a line in the log.
        await services.resources.get(shared_archive)
        exits.callback(keep_applying_retention(services).cancel)
