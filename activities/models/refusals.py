"""Recognises a reply in which a model declines to answer."""

import re
from typing import Any

_REFUSAL = re.compile(
    r"\s*(?:I['’]m sorry|I am sorry|sorry,|I apologi[sz]e|I (?:cannot|can['’]t|am unable|was unable)|I['’]m unable)",
    re.IGNORECASE,
)


def is_substantive(output: dict[str, Any]) -> bool:
    """Whether the content does not open with an apology or a refusal."""
    return not _REFUSAL.match(output["content"])
