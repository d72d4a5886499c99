"""What a flow remembers from one run to the next."""

from itertools import zip_longest
from typing import Any, Literal

from pydantic import AliasChoices, Field

from sealflow.activities.agents.summaries import SUMMARISE
from sealflow.activities.knowledge.words import keywords
from sealflow.activities.model_messages import Prompt, Said, transcript
from sealflow.activities.models.references import AUTO, ModelRef
from sealflow.activities.models.turns import ask_model
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import render_required
from sealflow.activities.node_support.stored_state import (
    add_memory,
    clear_memory,
    memories_of,
    own_memories,
    recent_runs,
)
from sealflow.activities.nodes.models.common import history, model_node, model_ref, needed, said, text_in
from sealflow.flows.catalog import Settings

_MOST_MESSAGES = 1000
"""How far back a search or a summary looks."""
_RECENT_RUNS = 10
_CHARACTERS_A_TOKEN = 4


class ConversationMemory(Settings):
    """Keeps messages under an id, which all flows share. A user without the role `viewer` gets only their own."""

    operation: Literal["read", "write", "clear", "summarize", "search"]
    memory_id: str = Field(pattern=r"\S")
    role: str = "user"
    content: str = Field("", description="What to write. By default the input's `content` or `message`.")
    metadata: dict[str, Any] = {}
    limit: int | None = Field(None, ge=1, le=_MOST_MESSAGES, description="By default 10 to read, and 5 to search.")
    query: str = ""
    summarizer_model: str | ModelRef = Field(AUTO, validation_alias=AliasChoices("summarizerModel", "model"))
    summary_prompt: str = SUMMARISE


def _best_first(entries: list[dict[str, Any]], query: str) -> list[dict[str, Any]]:
    """Each entry with a `score`: the share of the query's words that it has. Equals keep their order."""
    wanted = set(keywords(query)) or {query.lower()}
    scores = (sum(word in entry["content"].lower() for word in wanted) / len(wanted) for entry in entries)
    scored = [entry | {"score": round(score, 4)} for entry, score in zip(entries, scores, strict=True)]
    return sorted(scored, key=lambda entry: -entry["score"])


@model_node("conversation_memory")
async def conversation_memory(settings: ConversationMemory, context: NodeContext) -> dict[str, Any]:
    memories = memories_of(context)
    name = needed(render_required(context, "memoryId", settings.memory_id), "memoryId")
    result: dict[str, Any]
    match settings.operation:
        case "write":
            content = needed(
                context.render(settings.content) or text_in(context.input, "content", "message"), "content"
            )
            message = {"role": settings.role, "content": content, "metadata": context.templates.fill(settings.metadata)}
            context.limits.check("value_bytes", len(content), "the size of the message")
            add_memory(context, name, message)
            result = {"written": True, "total": await memories.count(name) + 1}
        case "clear":
            clear_memory(context, name)
            result = {"cleared": True, "removedCount": await memories.count(name)}
        case "read":
            messages = (await memories.latest(name, settings.limit or 10))[::-1]
            result = {"messages": messages, "count": len(messages)}
        case "search":
            query = needed(context.render(settings.query), "query")
            ranked = _best_first(await memories.latest(name, _MOST_MESSAGES), query)
            matches = [message for message in ranked[: settings.limit or 5] if message["score"]]
            result = {"matches": matches, "count": len(matches)}
        case "summarize":
            messages = (await memories.latest(name, settings.limit or _MOST_MESSAGES))[::-1]
            summary = await _summarise(settings, context, messages) if messages else ""
            result = {"summary": summary, "messagesSummarized": len(messages)}
    return {"operation": settings.operation, **result}


async def _summarise(settings: ConversationMemory, context: NodeContext, messages: list[dict[str, Any]]) -> str:
    prompt = Prompt([Said("system", context.render(settings.summary_prompt)), Said("user", transcript(said(messages)))])
    return (await ask_model(context, "summary", model_ref(context, settings.summarizer_model), prompt)).content


class UserContext(Settings):
    """Gathers what is known of the run's user: this chat, their recent runs, and the memories that they wrote."""

    context_sources: list[Literal["chat", "workflow", "memory"]] = ["chat", "workflow", "memory"]
    context_query: str = Field("", description="Entries with its words come first. Otherwise the newest do.")
    context_max_tokens: int = Field(2000, ge=1, description="At four characters a token.")


async def _entries(source: str, context: NodeContext) -> list[dict[str, Any]]:
    """The entries of one source, newest first."""
    if source == "chat":
        return [{"content": transcript([message])} for message in reversed(history(context))]
    if source == "memory":
        return await own_memories(context, _MOST_MESSAGES)
    return await recent_runs(context, _RECENT_RUNS)


@node(
    "user_context",
    group="Models",
    primary="context",
    assertions={"non_empty_content": lambda output: isinstance(output["context"], list)},
)
async def user_context(settings: UserContext, context: NodeContext) -> dict[str, Any]:
    by_source = [
        [{"source": source, **entry} for entry in await _entries(source, context)]
        for source in dict.fromkeys(settings.context_sources)
    ]
    entries = [entry for alike in zip_longest(*by_source) for entry in alike if entry]
    if query := context.render(settings.context_query).strip():
        entries = _best_first(entries, query)
    kept, room = [], settings.context_max_tokens * _CHARACTERS_A_TOKEN
    for entry in entries:
        if len(entry["content"]) <= room:
            room -= len(entry["content"])
            kept.append(entry)
    return {"context": kept}
