from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.splitting import TextSplitter, spans
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.flows.values import as_text


@node("text_splitter", kind="pure", group="Data", primary="chunks", literal=("separators",))
async def text_splitter(settings: TextSplitter, context: NodeContext) -> dict[str, Any]:
    text = _text_of(context.input)
    if not text:
        raise NodeError("there is no text to split")
    metadata = {"strategy": settings.strategy, "chunkSize": settings.chunk_size}
    chunks: list[dict[str, Any]] = []
    size, overhead = 0, len(as_text({"content": "", "index": 0, "metadata": metadata}))
    for start, end in spans(text, settings):
        if content := text[start:end].strip():
            size += len(content) + overhead
            context.limits.check("value_bytes", size, "the size in bytes of the chunks")
            chunks.append({"content": content, "index": len(chunks), "metadata": metadata})
    return {"chunks": chunks, "totalChunks": len(chunks), "originalLength": len(text)}


def _text_of(value: Any) -> str:
    if isinstance(value, dict):
        present = [value[name] for name in ("content", "text", "document") if value.get(name) is not None]
        value = next(filter(None, present), "") if present else value
    return "" if value is None else as_text(value)
