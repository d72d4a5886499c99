"""The text of a PDF's pages, with what is filled in, raised or struck out."""

import ctypes
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unicodedata import bidirectional

import pypdfium2
from pypdfium2 import raw

from sealflow.activities.knowledge.documents.jobs import Section
from sealflow.activities.knowledge.documents.pdf_annotations import Box, Entry, entries_on, strike_outs_on
from sealflow.activities.text_marks import Level, Run, marked
from sealflow.flows.errors import SealflowError

_SCAN_PIXELS = 500_000
"""A page without text is taken for a scan if it has a picture of this size, and otherwise for a blank."""
_THICKEST_STRIKE = 3
_ROTATIONS: dict[tuple[float, float], int] = {(0, 1): 90, (-1, 0): 180, (0, -1): 270}
_SCANNED, _UNMAPPED = "is a scanned image", "has fonts that do not say which letters they draw"


@dataclass(slots=True)
class _Glyph:
    """A character, measured along its line. The size is 0 for white space."""

    text: str
    left: float = 0
    right: float = 0
    baseline: float = 0
    size: float = 0
    direction: tuple[float, float] = (1, 0)
    level: Level = "base"
    struck: bool = False


def pdf_sections(data: bytes) -> Iterator[Section]:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise SealflowError("it is encrypted: save a copy without the password") from None
        raise
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise SealflowError("it is an XFA form, whose pages only Adobe's programs draw: print it to a PDF there")
    document.init_forms()
    pages = [_page(page) for page in document]
    if not any(text.strip() for text, _ in pages) and (faults := [fault for _, fault in pages if fault]):
        cause = "it is scanned, and has no text" if faults[0] == _SCANNED else f"it {_UNMAPPED}"
        raise SealflowError(f"{cause}: put it through text recognition (OCR) first")
    for number, (text, fault) in enumerate(pages, 1):
        # Whoever reads the rest must know that a page is missing.
        note = f"[Page {number} {fault}, and was not read.]\n" if fault else ""
        yield Section((note + text).strip(), f"page {number}")


def _page(page: Any) -> tuple[str, str | None]:
    """A page's text, and why its content could not be read, if so."""
    characters = page.get_textpage()
    glyphs, fault = list(_glyphs(characters)), None
    directions = Counter(glyph.direction for glyph in glyphs if glyph.size)
    # PDFium orders the text as if the page were upright.
    if directions and (upright := _ROTATIONS.get(directions.most_common(1)[0][0], 0)) != page.get_rotation():
        page.set_rotation(upright)
        glyphs = list(_glyphs(characters := page.get_textpage()))
    drawn = [glyph for glyph in glyphs if glyph.size]
    if not drawn:
        pictures = page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])
        fault = _SCANNED if any(math.prod(one.get_px_size()) >= _SCAN_PIXELS for one in pictures) else None
    elif 2 * sum(raw.FPDFText_HasUnicodeMapError(characters, at) == 1 for at in range(len(glyphs))) > len(drawn):
        glyphs, drawn, fault = [], [], _UNMAPPED
    _order_ligatures(drawn)
    _find_levels(glyphs)
    _find_struck(glyphs, [*_thin_lines(page), *strike_outs_on(page)])
    text = marked(_with_entries(glyphs, list(entries_on(page))))
    page.close()
    # PDFium gives a character beyond the first 65,536 in two halves.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return "\n".join(" ".join(line.split()) for line in text.split("\n")), fault


def _glyphs(characters: Any) -> Iterator[_Glyph]:
    handle, x, y, box, matrix = characters.raw, ctypes.c_double(), ctypes.c_double(), raw.FS_RECTF(), raw.FS_MATRIX()
    for at in range(characters.count_chars()):
        code = raw.FPDFText_GetUnicode(handle, at)
        text = "-\n" if code in (2, 0xFFFE) else chr(min(code, 0x10FFFF))  # The first is a hyphen that ends a line.
        if text.isspace() or not code:
            yield _Glyph(text.strip("\r\0"))
            continue
        raw.FPDFText_GetCharOrigin(handle, at, x, y)
        raw.FPDFText_GetLooseCharBox(handle, at, box)
        raw.FPDFText_GetMatrix(handle, at, matrix)
        stretch = math.hypot(matrix.a, matrix.b) or 1
        direction = (round(matrix.a / stretch, 2), round(matrix.b / stretch, 2))
        left, _, right, _ = _turned((box.left, box.bottom, box.right, box.top), direction)
        size = abs(raw.FPDFText_GetFontSize(handle, at)) * math.hypot(matrix.c, matrix.d)
        yield _Glyph(text, left, right, y.value * direction[0] - x.value * direction[1], size or 1, direction)


def _turned(box: Box, direction: tuple[float, float]) -> Box:
    """A box as it lies to text that runs in this direction."""
    if direction == (1, 0):
        return box
    corners = [(x, y) for x in box[::2] for y in box[1::2]]
    along = [x * direction[0] + y * direction[1] for x, y in corners]
    up = [y * direction[0] - x * direction[1] for x, y in corners]
    return min(along), min(up), max(along), max(up)


def _order_ligatures(drawn: list[_Glyph]) -> None:
    """PDFium turns right-to-left text around letter by letter, also the letters that one glyph stands for."""
    start = 0
    for end in range(1, len(drawn) + 1):
        first = drawn[start]
        if end < len(drawn) and (drawn[end].left, drawn[end].baseline) == (first.left, first.baseline):
            continue
        if end - start > 1 and all(bidirectional(glyph.text[0]) in ("R", "AL") for glyph in drawn[start:end]):
            for glyph, text in zip(drawn[start:end], [one.text for one in drawn[start:end]][::-1], strict=True):
                glyph.text = text
        start = end


def _find_levels(glyphs: list[_Glyph]) -> None:
    """Mark what stands just above or below the text before it, and remove the line breaks that PDFium puts there."""
    base = last = None
    between: list[_Glyph] = []
    for glyph in glyphs:
        if not glyph.size:
            between.append(glyph)
            continue
        if base and last and glyph.direction == base.direction and abs(gap := glyph.left - last.right) < base.size:
            rise = (glyph.baseline - base.baseline) / base.size
            is_smaller = glyph.size < 0.9 * base.size
            continues = last is not base and abs(glyph.baseline - last.baseline) < 0.05 * base.size
            is_near = gap < 0.4 * base.size if is_smaller else abs(gap) < 0.1 * base.size and abs(rise) > 0.25
            if continues or (is_near and glyph.size < 1.01 * base.size and (0.2 < rise < 0.7 or -0.45 < rise < -0.07)):
                glyph.level = "raised" if rise > 0 else "lowered"
            if glyph.level != "base" or (last is not base and abs(rise) < 0.1):
                for space in between:
                    space.text, space.level = " " * (gap > 0.15 * base.size), glyph.level if continues else "base"
        base, last, between = glyph if glyph.level == "base" else base, glyph, []


def _thin_lines(page: Any) -> Iterator[Box]:
    for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH]):
        box, holder = path.get_bounds(), path.container
        while holder:
            box, holder = holder.get_matrix().on_rect(*box), holder.container
        if min(box[2] - box[0], box[3] - box[1]) <= _THICKEST_STRIKE:
            yield box


def _find_struck(glyphs: list[_Glyph], lines: list[Box]) -> None:
    rows: dict[tuple[tuple[float, float], int], list[_Glyph]] = {}
    for glyph in glyphs if lines else ():
        if glyph.size:
            rows.setdefault((glyph.direction, int(glyph.baseline // 20)), []).append(glyph)
    for direction in {direction for direction, _ in rows}:
        for left, bottom, right, top in (_turned(line, direction) for line in lines):
            height = (bottom + top) / 2
            crossed = [
                glyph
                for band in (0, 1)
                for glyph in rows.get((direction, int(height // 20) - band), ())
                if 0.15 < (height - glyph.baseline) / glyph.size < 0.55
                and left < (glyph.left + glyph.right) / 2 < right
            ]
            # A rule of a table or a chart runs on past the text.
            covered = sum(glyph.right - glyph.left for glyph in crossed)
            if right - left > top - bottom and covered > 0.5 * (right - left):
                for glyph in crossed:
                    glyph.struck = True
    last, spaces = None, list[_Glyph]()
    for glyph in glyphs:
        if glyph.size:
            for space in spaces:
                space.struck = glyph.struck and bool(last and last.struck)
            last, spaces = glyph, []
        else:
            spaces.append(glyph)


def _with_entries(glyphs: list[_Glyph], entries: list[Entry]) -> Iterator[Run]:
    added: dict[int, str] = {}
    for entry in sorted(entries, key=lambda entry: (-round(entry.box[3] / 5), entry.box[0])):
        at, text = _place(glyphs, entry)
        added[at] = added.get(at, "") + text
    for at, glyph in enumerate(glyphs):
        if at in added:
            yield Run(added[at])
        yield Run(glyph.text, glyph.level, glyph.struck)
    yield Run(added.get(len(glyphs), ""))


def _place(glyphs: list[_Glyph], entry: Entry) -> tuple[int, str]:
    """Where an entry goes: beside the nearest text of its row, or else under its name after the line above it."""
    beside, above = [], []
    for at, glyph in enumerate(glyphs):
        if glyph.size:
            left, bottom, right, top = _turned(entry.box, glyph.direction)
            is_before = glyph.left + glyph.right < left + right
            distance = max(left - glyph.right, glyph.left - right, 0)
            if bottom < glyph.baseline + 0.3 * glyph.size < top:
                beside.append((distance, -at if is_before else at, at + is_before))
            elif glyph.baseline > bottom:
                above.append((distance + 4 * (glyph.baseline - top), at))
    if beside:
        return min(beside)[2], f" {entry.text} "
    named = f"{entry.name}: {entry.text}" if entry.name else entry.text
    if not above:
        return 0, f"{named}\n"
    ends = (at for at in range(min(above)[1], len(glyphs)) if glyphs[at].text == "\n")
    return next(ends, len(glyphs)), f"\n{named}"
