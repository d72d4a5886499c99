"""Models that run in this process: embeddings, and a cross-encoder. Each is fetched once, or read from a folder."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.extras import import_late
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.programs import cache_folder
from sealflow.activities.services import Resources
from sealflow.flows.scheduler.codes import Reason
from sealflow.settings.config import Config
from sealflow.settings.model import DEFAULT_EMBEDDER

_AT_ONCE = 8
"""A batch is padded to its longest text, so small ones are faster on a processor."""


@asynccontextmanager
async def _open_models(config: Config) -> AsyncIterator[tuple[asyncio.Lock, dict[str, Any]]]:
    yield asyncio.Lock(), {}


async def _loaded(resources: Resources, name: str, build: Callable[..., Any]) -> Any:
    lock, models = await resources.get(_open_models)
    if name not in models:
        async with lock:
            models[name] = models.get(name) or await asyncio.to_thread(_load, resources.config, name, build)
    return models[name]


def _load(config: Config, name: str, build: Callable[..., Any]) -> Any:
    folder = config.model_folder
    own = Path(folder, name).expanduser() if folder else None
    options = {"specific_model_path": str(own)} if own and own.is_dir() else {}
    try:
        return build(name, cache_dir=str(cache_folder(config) / "models"), **options)
    except Exception as error:
        fix = f"let this machine reach Hugging Face once, or put its files in $SEALFLOW_MODEL_FOLDER/{name}"
        raise NodeError(
            f"the model {name} could not be loaded ({error}): {fix}", reason=Reason.MODEL_UNAVAILABLE
        ) from None


async def _library(module: str) -> Any:
    # Only this variable keeps ONNX Runtime from reporting to Microsoft: its API for that comes after the first report.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return await import_late(module, "embeddings")


def _embedder(fastembed: Any, name: str, **options: Any) -> Any:
    if name == DEFAULT_EMBEDDER:
        described = fastembed.common.model_description
        with suppress(ValueError):  # Another sealflow in this process has added it.
            source = described.ModelSource(hf=name)
            fastembed.TextEmbedding.add_custom_model(name, described.PoolingType.MEAN, True, source, dim=384)
    return fastembed.TextEmbedding(name, **options)


async def embed_locally(resources: Resources, name: str, texts: Sequence[str], *, is_query: bool) -> list[list[float]]:
    model = await _loaded(resources, name, partial(_embedder, await _library("fastembed")))
    embed = model.query_embed if is_query else model.passage_embed
    return await asyncio.to_thread(lambda: [vector.tolist() for vector in embed(list(texts), batch_size=_AT_ONCE)])


async def cross_encode(context: NodeContext, query: str, texts: Sequence[str]) -> list[float]:
    """How well each text answers the query. Higher is better."""
    resources = attempt_of(context).host.resources
    name = resources.config.rerank_model
    model = await _loaded(resources, name, (await _library("fastembed.rerank.cross_encoder")).TextCrossEncoder)
    return await asyncio.to_thread(lambda: list(map(float, model.rerank(query, texts, batch_size=_AT_ONCE))))
