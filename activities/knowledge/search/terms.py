"""The words of a text as numbers: 56 bits of a hash of its stem, and 8 for how often it occurs."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

import numpy as np
from py_rust_stemmers import SnowballStemmer

from sealflow.activities.knowledge.words import STOP_WORDS, UNSPACED, words

COUNT_MASK = 0xFF
_ACCENTS = re.compile("[\u0300-\u036f]")
_stem = SnowballStemmer("english").stem_word


@lru_cache(maxsize=2**17)
def _code(word: str) -> int:
    return int.from_bytes(hashlib.blake2b(_stem(word).encode(), digest_size=7).digest()) << 8


def _split(text: str) -> tuple[list[str], list[str]]:
    """Split text into its words, and its runs of scripts that do not mark where a word ends."""
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))
    pieces = UNSPACED.split(plain)
    return words(" ".join(pieces[::2])), pieces[1::2]


def _pairs(run: str) -> Iterable[str]:
    return map("".join, pairwise(run))


def text_terms(text: str) -> bytes:
    spaced, runs = _split(text)
    counts = Counter(map(_code, [*spaced, *(term for run in runs for term in (*run, *_pairs(run)))]))
    return np.array([code | min(count, COUNT_MASK) for code, count in counts.items()], "<u8").tobytes()


def query_terms(query: str) -> list[int]:
    spaced, runs = _split(query)
    unspaced = [term for run in runs for term in (_pairs(run) if len(run) > 1 else run)]
    telling = [word for word in spaced if word not in STOP_WORDS] + unspaced
    return list(dict.fromkeys(map(_code, telling or spaced)))
