"""Where text is cut into chunks."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from sealflow.flows.catalog import Settings


class TextSplitter(Settings):
    """Cuts text into overlapping chunks. It reads its input, or that input's `content`, `text` or `document`."""

    strategy: Literal["recursive", "fixed", "semantic"] = Field(
        "recursive", description="`recursive` prefers to cut after a separator, and `semantic` is the same."
    )
    chunk_size: int = Field(512, ge=1, le=8192, description="In characters.")
    chunk_overlap: int = Field(50, ge=0, le=1024)
    separators: list[str] = Field(["\n\n", "\n", ". ", " "], description="The best place to cut comes first.")

    @model_validator(mode="after")
    def _check_overlap(self) -> Self:
        if self.strategy == "fixed" and self.chunk_overlap >= self.chunk_size:
            raise ValueError(f"chunkOverlap ({self.chunk_overlap}) must be less than chunkSize ({self.chunk_size})")
        return self


def spans(text: str, settings: TextSplitter) -> Iterator[tuple[int, int]]:
    """Where each chunk starts and ends."""
    size, overlap = settings.chunk_size, settings.chunk_overlap
    if settings.strategy == "fixed":
        yield from ((start, start + size) for start in range(0, len(text), size - overlap))
        return
    start = 0
    while len(text) - start > size:
        cut = _cut(text, start, settings)
        yield start, cut
        # An overlap as long as the chunk would never get anywhere.
        start = cut - overlap if cut - overlap > start else cut
    yield start, len(text)


def _cut(text: str, start: int, settings: TextSplitter) -> int:
    end = start + settings.chunk_size
    for separator in settings.separators:
        found = text.rfind(separator, start, end + len(separator))
        if found - start > settings.chunk_size / 2:
            return found + len(separator)
    return end
