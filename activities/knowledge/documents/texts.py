"""The text of a document, in sections that can be cited."""

import re
from collections.abc import Iterator

from sealflow.activities.knowledge.documents.containers import decoded, format_of
from sealflow.activities.knowledge.documents.jobs import Job, Section
from sealflow.activities.knowledge.documents.workbooks import Sheet, sheets_in
from sealflow.activities.spreadsheets.pipe_tables import pipe_row
from sealflow.flows.errors import SealflowError
from sealflow.flows.limits import Limits


def sections_in(data: bytes, job: Job, limits: Limits) -> list[Section]:
    # Each reader is imported late, as a process reads only one document.
    match format_of(data, job, limits):
        case "pdf":
            from sealflow.activities.knowledge.documents.pdfs import pdf_sections

            sections = list(pdf_sections(data))
        case "word":
            from sealflow.activities.knowledge.documents.word import word_sections

            sections = list(word_sections(data))
        case "excel":
            sections = [Section("\n".join(_lines(sheet)), f"sheet {sheet.name}") for sheet in sheets_in(data)]
        case "html":
            from sealflow.activities.web_pages import read_page

            sections = list(_by_heading(read_page(decoded(data, job), links=False).text))
        case "markdown":
            sections = list(_by_heading(decoded(data, job)))
        case _:
            sections = [Section(decoded(data, job))]
    if not (sections := [Section(text.replace("\0", ""), place) for text, place in sections if text.strip()]):
        raise SealflowError("it has no text: if it holds only pictures, put it through text recognition (OCR) first")
    return sections


def _lines(sheet: Sheet) -> Iterator[str]:
    for line, cells in sheet.rows:
        if line not in sheet.hidden_rows:
            shown = (cell.shown if cell else "" for at, cell in enumerate(cells) if at not in sheet.hidden_columns)
            yield pipe_row(" ".join(text.split()) for text in shown)
    yield from sheet.remarks
    # Whoever reads the rest must know that a filter was on.
    if hidden := sum(row.line in sheet.hidden_rows for row in sheet.rows):
        yield f"[{hidden} hidden {'row was' if hidden == 1 else 'rows were'} not read.]"


def _by_heading(markdown: str) -> Iterator[Section]:
    place, lines, fenced = "the beginning", list[str](), False
    for line in markdown.split("\n"):
        fenced ^= line.startswith(("```", "~~~"))
        if not fenced and re.match(r"#{1,6} +\S", line):
            # A heading that directly follows another stays with it, as alone it would be a passage that says nothing.
            if any(earlier.strip() and not earlier.startswith("#") for earlier in lines):
                yield Section("\n".join(lines).strip(), place)
                lines = []
            place = f"section {line.strip('# ')}"
        lines.append(line)
    yield Section("\n".join(lines).strip(), place)
