"""What goes to the process that reads a document, and what comes back."""

from typing import Any, NamedTuple

REFUSED = 3
"""The process's exit status when its output is the cause of a refusal."""


class Job(NamedTuple):
    mime_type: str
    encoding: str | None = None
    columns: list[str] | None = None
    """If given, the file is read as a table, whose header names some of these."""
    sheet: str | None = None
    delimiter: str | None = None


class Section(NamedTuple):
    text: str
    place: str = ""
    """Such as `page 3`. Text that has none is placed by its lines."""


Table = list[tuple[str, dict[str, Any]]]
"""Records, each after its place."""
