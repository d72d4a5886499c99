"""The words by which a run is searched for: those of its input and of its labels.

Only a few words of each are kept, so that a large input makes neither its commit nor the index large.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from sealflow.flows.placeholders import PLACEHOLDER
from sealflow.flows.scheduler.state import Event
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import SHARED, needs
from sealflow.store.runs.records import FIRST_LINES, RunRecord, first_event
from sealflow.store.runs.terms import INSERT_TERM, WORD

MAX_WORDS = 32
_MAX_VALUES, _MAX_TEXT, _MAX_WORD = 200, 2000, 64
_SHORT_TEXT = 80
"""A value up to this long is likely to be a name or an id."""
_BACKLOG_BATCH = 200
_WORD = re.compile(r"[^\W_]+")
_DIGIT = re.compile(r"\d")
_BACKLOG = "SELECT last_key FROM search_backlog WHERE tenant = ?"


def words_in(text: str) -> list[str]:
    """Split a text into runs of letters and digits, without regard to case."""
    return [word[:_MAX_WORD] for word in _WORD.findall(unicodedata.normalize("NFKC", text).casefold())]


def _texts_in(value: Any) -> Iterator[str]:
    """Yield the first strings and numbers in a value, the outer ones first."""
    found = [value]
    for one in found:
        if isinstance(one, dict | list | tuple):
            found += islice(one.values() if isinstance(one, dict) else one, _MAX_VALUES - len(found))
        elif isinstance(one, str):
            yield PLACEHOLDER.sub(" ", one[:_MAX_TEXT])
        elif isinstance(one, int | float) and not isinstance(one, bool):
            yield str(one)


def words_of(value: Any) -> list[str]:
    """Choose the words that find a value. Those with a digit come first, and then those of short values."""
    ranked = [
        ((not _DIGIT.search(word), len(text) > _SHORT_TEXT), word)
        for text in _texts_in(value)
        for word in words_in(text)
    ]
    return list(dict.fromkeys(word for _, word in sorted(ranked, key=lambda one: one[0])))[:MAX_WORDS]


def _index(tenant: str, key: int, event: Event, transaction: Transaction) -> None:
    if words := [*words_of(event.get("labels")), *words_of(event.get("input"))]:
        transaction.execute_many(INSERT_TERM, [(tenant, WORD, word, key, event["seq"]) for word in words])


@needs(SHARED)
def note_words(run: RunRecord, event: Event, transaction: Transaction) -> None:
    _index(run.tenant, run.key, event, transaction)


def _index_batch(tenant: str, transaction: Transaction) -> None:
    # The write is exclusive and reads the journal itself, so it cannot bring back what an erasure has removed.
    for (last_key,) in transaction.execute(_BACKLOG, (tenant,)):
        sql = f"SELECT key, {FIRST_LINES} FROM runs WHERE tenant = ? AND key <= ? ORDER BY key DESC LIMIT ?"
        rows = transaction.execute(sql, (tenant, last_key, _BACKLOG_BATCH))
        for key, lines in rows:
            _index(tenant, key, first_event(lines), transaction)
        if len(rows) < _BACKLOG_BATCH:
            transaction.execute("DELETE FROM search_backlog WHERE tenant = ?", (tenant,))
        else:
            transaction.execute("UPDATE search_backlog SET last_key = ? WHERE tenant = ?", (rows[-1][0] - 1, tenant))


async def index_earlier_words(database: Database, tenant: str) -> bool:
    """Index the newest few of the runs that an earlier release stored. Returns False if there were none."""
    if has_backlog := bool(await database.read(_BACKLOG, (tenant,))):
        await database.write(partial(_index_batch, tenant))
    return has_backlog
