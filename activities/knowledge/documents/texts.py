"""The text of a document, in sections that can be cited."""

import io
import re
from collections.abc import Iterator
from typing import Any

from sealflow.activities.knowledge.documents.containers import decoded, format_of
from sealflow.activities.knowledge.documents.jobs import Job, Section
from sealflow.activities.knowledge.documents.workbooks import sheets_in
from sealflow.flows.errors import SealflowError
from sealflow.flows.limits import Limits
from sealflow.flows.values import as_text

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_NOT_SHOWN = (
    f"{_WORD}del",
    f"{_WORD}moveFrom",
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
)
_SPACING = {f"{_WORD}tab": "\t", f"{_WORD}br": "\n", f"{_WORD}cr": "\n", f"{_WORD}noBreakHyphen": "-"}
_WORD_NOTES = re.compile(r"/word/(header|footer|footnotes|endnotes)\d*\.xml")
_SCAN_PIXELS = 500_000
"""A page without text is taken for a scan if it has a picture of this size, and otherwise for a blank."""


def sections_in(data: bytes, job: Job, limits: Limits) -> list[Section]:
    match format_of(data, job, limits):
        case "pdf":
            sections = list(_pdf(data))
        case "word":
            sections = list(_word(data))
        case "excel":
            sections = list(_excel(data))
        case "html":
            sections = list(_by_heading(_html(data, job)))
        case "markdown":
            sections = list(_by_heading(decoded(data, job)))
        case _:
            sections = [Section(decoded(data, job))]
    if not (sections := [Section(text.replace("\0", ""), place) for text, place in sections if text.strip()]):
        raise SealflowError("it has no text: if it holds only pictures, put it through text recognition (OCR) first")
    return sections


def _pdf(data: bytes) -> Iterator[Section]:
    import pypdf

    reader = pypdf.PdfReader(io.BytesIO(data))
    # A PDF that only restricts printing or copying opens with the empty password.
    if reader.is_encrypted and not reader.decrypt(""):
        raise SealflowError("it is encrypted: save a copy without the password")
    pages = [page.extract_text() for page in reader.pages]
    scans = [number for number, text in enumerate(pages, 1) if not text.strip() and _is_scan(reader.pages[number - 1])]
    if scans and not any(map(str.strip, pages)):
        raise SealflowError("it is scanned, and has no text: put it through text recognition (OCR) first")
    for number, text in enumerate(pages, 1):
        # Whoever reads the rest must know that a page is missing.
        yield Section(
            f"[Page {number} is a scanned image, and was not read.]" if number in scans else text, f"page {number}"
        )


def _is_scan(holder: Any, depth: int = 3) -> bool:
    drawn = holder["/Resources"].get("/XObject") if "/Resources" in holder and depth else None
    parts = [part.get_object() for part in drawn.get_object().values()] if drawn else []
    return any(
        part["/Width"] * part["/Height"] >= _SCAN_PIXELS if "/Width" in part else _is_scan(part, depth - 1)
        for part in parts
    )


def _word(data: bytes) -> Iterator[Section]:
    import docx
    from docx.oxml.parser import parse_xml

    document = docx.Document(io.BytesIO(data))
    headings = {style.style_id for style in document.styles if (style.name or "").lower().startswith("heading")}
    place, blocks = "the beginning", list[str]()
    for block in document.element.body:
        text, style = _word_text(block).strip(), block.find(f"{_WORD}pPr/{_WORD}pStyle")
        if text and style is not None and style.get(f"{_WORD}val") in headings:
            yield Section("\n\n".join(blocks), place)
            place, blocks = f"section {text}", []
        blocks += [text] if text else []
    yield Section("\n\n".join(blocks), place)
    for part in document.part.package.iter_parts():
        if notes := _WORD_NOTES.fullmatch(part.partname):
            yield Section(_word_text(parse_xml(part.blob)).strip(), notes[1])


def _word_text(element: Any) -> str:
    """An element's text with all changes accepted.

    python-docx's own leaves out tracked insertions and content controls.
    """
    if element.tag == f"{_WORD}t":
        return element.text or ""
    if element.tag in (*_NOT_SHOWN, f"{_WORD}pPr"):
        return ""
    if element.tag == f"{_WORD}tr":
        return " | ".join(" ".join(_word_text(cell).split()) for cell in element if cell.tag[-2:] != "Pr") + "\n"
    return _SPACING.get(element.tag) or "".join(map(_word_text, element)) + ("\n" if element.tag == f"{_WORD}p" else "")


def _excel(data: bytes) -> Iterator[Section]:
    for name, rows in sheets_in(data).items():
        lines = (" | ".join("" if cell is None else as_text(cell) for cell in row.cells) for row in rows)
        yield Section("\n".join(lines), f"sheet {name}")


def _html(data: bytes, job: Job) -> str:
    from bs4 import BeautifulSoup
    from bs4.dammit import EncodingDetector
    from markdownify import MarkdownConverter

    declared = job.encoding or (None if b"\0" in data[:8] else EncodingDetector.find_declared_encoding(data, True))
    page = BeautifulSoup(decoded(data, job._replace(encoding=declared)), "html.parser")
    for unseen in page(["script", "style", "template", "title"]):
        unseen.decompose()
    unmarked = ["a", "img", "b", "strong", "i", "em"]
    converter = MarkdownConverter(heading_style="atx", escape_asterisks=False, escape_underscores=False, strip=unmarked)
    return str(converter.convert_soup(page)).strip()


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
