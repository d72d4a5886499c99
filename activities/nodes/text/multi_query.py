import math
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.words import AUXILIARIES, QUESTION_WORDS, keywords, words
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import Filled
from sealflow.flows.catalog import Settings

_PREFIXES = ("information about", "details on", "overview of", "explanation of")


class MultiQuery(Settings):
    """Rewords a question into several search queries, by rule and without a model."""

    question: Filled
    num_queries: int = Field(4, ge=1, le=10, description="The most that it gives.")
    include_original: bool = True


@node("multi_query", kind="pure", group="Data", primary="queries")
async def multi_query(settings: MultiQuery, context: NodeContext) -> dict[str, Any]:
    question = context.render(settings.question).strip()
    if not question:
        raise NodeError("its question is blank")
    queries = reworded(question, include_original=settings.include_original)[: settings.num_queries]
    return {"original": question, "queries": queries, "count": len(queries), "method": "rule-based-expansion"}


def reworded(question: str, *, include_original: bool = True) -> list[str]:
    distinct: dict[str, str] = {}
    for query in filter(None, [question if include_original else "", *_rewordings(question)]):
        distinct.setdefault(query.lower().rstrip("?.!").strip(), query)
    return list(distinct.values())


def _rewordings(question: str) -> Iterator[str]:
    important, statement = keywords(question), words(question)
    if QUESTION_WORDS.intersection(statement[:1]):
        statement = statement[2:] if AUXILIARIES.intersection(statement[1:2]) else statement[1:]
    yield " ".join(important)
    yield " ".join(statement)
    yield " ".join(important[: max(2, math.ceil(len(important) * 0.75))])
    if important:
        yield from (" ".join([prefix, *important]) for prefix in _PREFIXES)
