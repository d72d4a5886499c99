"""What goes to the process that reads a document, and what comes back."""

from typing import Any, NamedTuple

REFUSED = 3
"""The process's exit status when its output is the cause of a refusal."""


class Job(NamedTuple):
    mime_type: str
    encoding: str | None = None
    columns: list[str] | None = None
    """If given, the file is read as a table, whose header names some of these. If empty, it names any."""
    sheet: str | None = None
    delimiter: str | None = None
    text_columns: tuple[str, ...] = ()
    """Columns in which a sheet's number is a code, and is wanted as it is shown."""
    unmarked_columns: tuple[str, ...] = ()
    """Columns of numbers whose decimal mark nobody has named."""


class Section(NamedTuple):
    text: str
    place: str = ""
    """Where the text is, such as `page 3`. Text without a place is cited by its line numbers."""


Table = list[tuple[str, dict[str, Any]]]
"""Pairs of a record's place in the file, and the record."""
