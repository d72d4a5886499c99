"""Words, in any script, for the nodes that work on questions without a model."""

import re
import unicodedata

UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+)")
"""Thai, Lao, Japanese and Chinese, which have no spaces to show where a word ends."""


def _listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


QUESTION_WORDS = _listed("how what when where which who whom whose why")
AUXILIARIES = _listed("am are be been can could did do does had has have is may might must should was were will would")
STOP_WORDS = QUESTION_WORDS.union(
    AUXILIARIES,
    _listed("a an the i me my you your he him his she her it its we us our they them their this that these those"),
    _listed("about as at by for from in into of on to with and but if or so than then"),
)


def words(text: str) -> list[str]:
    """Runs of letters, digits and the marks that combine with them, in lower case."""
    text = unicodedata.normalize("NFC", text.lower())
    gaps = {ord(character): " " for character in set(text) if unicodedata.category(character)[0] not in "LMN"}
    return text.translate(gaps).split()


def keywords(text: str) -> list[str]:
    return [word for word in words(text) if len(word) > 1 and word not in STOP_WORDS]
