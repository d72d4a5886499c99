"""The words of a text as numbers: 55 bits of a hash, one that marks a fragment, and 8 for how often it occurs.

Many languages join a word to others, or to endings and articles: `Mietvertrag`, `계약서를`, `والعقد`. So a word that
may be joined is also indexed by its fragments, which are its runs of a few letters. A text with all the fragments of a
query's word matches it too, though less than one that has the word itself. This needs no dictionary.

Stored terms are rebuilt when `TERMS_VERSION` is raised, which any change to `text_terms` must do.
"""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from py_rust_stemmers import SnowballStemmer

from sealflow.activities.knowledge.words import STOP_WORDS, words

COUNT_MASK, FRAGMENT = 0xFF, 0x100
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u1049\u1050-\u109f\u1780-\u17d3\u3005\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af]+)"
)
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese, which have no spaces to show where a word ends."""
_HANGUL = re.compile("[\uac00-\ud7a3]+")
_CONSONANTS = {code: code & ~7 for code in range(0x1200, 0x1358)}
"""An Ethiopic letter is a consonant with one of eight vowels, which an ending changes."""
_RAISED = re.compile("[⁰¹²³⁴-⁹]+|[™℠]")
_OPTIONAL = re.compile("[\xad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\u200b\u200d]")
"""Accents, the vowel points of Hebrew and Arabic, and marks that only guide the layout."""
_VARIANTS = dict(zip("ıىیکةךםןףץ", "iييكهכמנפצ", strict=True))
_VARIANT = re.compile(f"[{''.join(_VARIANTS)}]|(?![0-9])\\d")
_ARTICLE = re.compile("^(?:[وف]?(?:[بك]?ال|لل)|ו?ה)(?=...)")
_FINAL_FORM = re.compile("(?<=...)[\u0d02\u0d7a-\u0d7f]$")
"""Letters of Malayalam that become others before an ending."""
_PARTICLE = re.compile("(?<=.)(?:에서는?|으로|에게|까지|부터|[은는이가을를의에와과도로])$")
_ENGLISH = ("the", "and", "with", "that", "this", "from", "are")
_SHORTEST_JOINED = 7
"""In the Latin script, shorter words hold others mostly by chance."""
_stem = SnowballStemmer("english").stem_word


class Sought(NamedTuple):
    """One word of a query."""

    term: int
    fragments: tuple[int, ...] = ()


@lru_cache(maxsize=2**17)
def _code(text: str, is_fragment: bool = False) -> int:
    digest = hashlib.blake2b((text if is_fragment else _stem(text)).encode(), digest_size=7).digest()
    return int.from_bytes(digest) >> 1 << 9 | FRAGMENT * is_fragment


def _split(text: str) -> tuple[list[str], list[str]]:
    """Split text into its words, and its runs of scripts that do not mark where a word ends."""
    if text.isascii():
        return words(text), []
    plain = unicodedata.normalize("NFKD", _RAISED.sub(r" \g<0> ", text).casefold())
    plain = unicodedata.normalize("NFC", _OPTIONAL.sub("", plain))
    plain = _VARIANT.sub(lambda found: _VARIANTS.get(found[0]) or str(int(found[0])), plain)
    pieces = _UNSPACED.split(_HANGUL.sub(r" \g<0> ", plain))
    return words(" ".join(pieces[::2])), pieces[1::2]


def _pairs(run: str) -> Iterable[str]:
    return map("".join, pairwise(run))


def _is_latin(word: str) -> bool:
    return word[0] < "\u0370"


def _fragments(word: str) -> tuple[int, ...]:
    if any(map(str.isdigit, word)):
        return ()
    word = word.translate(_CONSONANTS)
    size = 4 if _is_latin(word) else 2 if _HANGUL.match(word) else 3
    return tuple(dict.fromkeys(_code(word[at : at + size], True) for at in range(len(word) - size + 1)))


@lru_cache(maxsize=2**16)
def _indexed_fragments(word: str) -> tuple[int, ...]:
    if _is_latin(word) and len(word) < _SHORTEST_JOINED:
        return ()
    # Korean has many words of one syllable, and Arabic, Hebrew and Amharic some of two letters.
    is_semitic = "\u0590" <= word[0] < "\u0700" or ord(word[0]) in _CONSONANTS
    short = [word[0]] if _HANGUL.match(word) else [word[-2:].translate(_CONSONANTS)] if is_semitic else []
    return (*_fragments(word), *(_code(one, True) for one in short))


def _sought_fragments(word: str) -> tuple[int, ...]:
    """Those of the word without its article or its likely ending, which the text may have in another form."""
    if _HANGUL.match(word):
        core = _PARTICLE.sub("", word) if len(word) > 2 else word
    elif _is_latin(word):
        core = word[:-1] if len(word) >= _SHORTEST_JOINED else word
    else:
        core = _FINAL_FORM.sub("", _ARTICLE.sub("", word)).translate(_CONSONANTS)
        core = core[: len(core) - (len(core) > 4) - (len(core) > 6)]
    return _fragments(core) or (() if _is_latin(word) else (_code(core, True),))


def text_terms(text: str) -> bytes:
    spaced, runs = _split(text)
    counts = Counter(map(_code, [*spaced, *(term for run in runs for term in (*run, *_pairs(run)))]))
    # English seldom joins its words, and has a stemmer.
    is_english = 30 * sum(map(spaced.count, _ENGLISH)) > len(spaced)
    counts.update(
        chain.from_iterable(_indexed_fragments(word) for word in spaced if not (is_english and _is_latin(word)))
    )
    return np.array([code | min(count, COUNT_MASK) for code, count in counts.items()], "<u8").tobytes()


def query_terms(query: str) -> list[Sought]:
    spaced, runs = _split(query)
    unspaced = [Sought(_code(term)) for run in runs for term in (_pairs(run) if len(run) > 1 else run)]
    telling = [word for word in spaced if word not in STOP_WORDS]
    sought = [Sought(_code(word), _sought_fragments(word)) for word in (telling if telling or unspaced else spaced)]
    return list({one.term: one for one in sought + unspaced}.values())
