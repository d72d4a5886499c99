"""Finds the thoughts that a model has marked in its text, where its server has not set them apart."""

import re

from sealflow.activities.model_messages import Part
from sealflow.flows.templates.rendering import MISSING, read_json

_MARKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
}
_OPENED_BY_TEMPLATES = re.compile(r"</think>|</seed:think>")
"""A chat template may write the opening tag into the prompt, so that the reply has only the closing one."""
_IN_A_SENTENCE = re.compile(r"""(?:[`"'“‘(]|[^\s.!?。}\]] +)\Z""")


def with_thoughts_apart(parts: list[Part]) -> list[Part]:
    """The parts, with a thought at the start of their text as a part of its own."""
    index, part = next(((index, part) for index, part in enumerate(parts) if part.type == "text"), (0, None))
    if part is None:
        return parts
    has_thought = any(other.type == "thinking" and other.text.strip() for other in parts[:index])
    found = _enclosed(part.text) or _before_lone_tag(part.text, has_thought=has_thought)
    if found is None:
        return parts
    thought, answer = Part("thinking", found[0].strip()), Part("text", found[1].lstrip(), echo=part.echo)
    return [*parts[:index], *(one for one in (thought, answer) if one.text), *parts[index + 1 :]]


def _enclosed(text: str) -> tuple[str, str] | None:
    text = text.lstrip()
    for opening, closing in _MARKS.items():
        if text.startswith(opening) and closing in text:
            return text.removeprefix(opening).partition(closing)[::2]
    return None


def _before_lone_tag(text: str, *, has_thought: bool) -> tuple[str, str] | None:
    """An answer may also speak of the tag: in a sentence, in code, in JSON, or as one of a pair."""
    tag = _OPENED_BY_TEMPLATES.search(text)
    if tag is None or read_json(text) is not MISSING:
        return None
    before, after = text[: tag.start()], text[tag.end() :]
    ends_line = after.lstrip(" \r").startswith("\n") and bool(after.strip())
    is_mentioned = (
        tag[0].replace("/", "") in before
        or before.count("```") % 2
        or (_IN_A_SENTENCE.search(before[-80:]) and not ends_line)
    )
    return None if is_mentioned or (has_thought and before.strip()) else (before, after)
