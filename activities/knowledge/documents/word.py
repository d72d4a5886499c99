"""The text of a Word document, with all changes accepted.

python-docx only opens the parts. Its own text leaves out insertions, content controls, text boxes and numbering.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import docx
from docx.oxml.parser import parse_xml

from sealflow.activities.knowledge.documents.jobs import Section
from sealflow.activities.knowledge.documents.office_packages import plain_package
from sealflow.activities.knowledge.documents.word_lists import Lists, W, value_of
from sealflow.activities.spreadsheets.pipe_tables import pipe_row
from sealflow.activities.text_marks import Level, Run, comment, marked, shifted, tick

_MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_NOT_SHOWN = {_FALLBACK, *(W + name for name in ("del", "moveFrom", "pPr", "rPr", "sdtPr", "rt"))}
_NOT_READ = {f"{W}control": "An ActiveX control", f"{W}altChunk": "An embedded document"}
_SPACING = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_LEVELS: dict[str | None, Level] = {"superscript": "raised", "subscript": "lowered"}
_OFF = (None, "0", "false", "off")
_SYMBOL = dict(zip("abcdefghijklmnopqrstuvwxyzDFGLPQSW", "αβχδεφγηιϕκλμνοπθρστυϖωξψζΔΦΓΛΠΘΣΩ", strict=True))
_SYMBOL |= dict(zip("-\xa3\xb3\xb1\xb4\xb8\xb9\xbb\xa5\xae\xb7\xd6", "−≤≥±×÷≠≈∞→•√", strict=True))
_FONTS = {
    "Symbol": {chr(code): chr(code) for code in b"0123456789 !#%&()+,./:;<=>?[]\xb0"} | _SYMBOL,
    "Wingdings": dict(zip("\xfe\xfdx\xa8oq\xfc\xfb", "☑☒☒☐☐☐✓✗", strict=True)),
    "Wingdings 2": dict(zip("RSTQ\xa3PO", "☑☒☒☒☐✓✗", strict=True)),
}
"""What the letters of the fonts of symbols are drawn as."""


def word_sections(data: bytes) -> Iterator[Section]:
    document = docx.Document(plain_package(data))
    parts = {str(part.partname): part for part in document.part.package.iter_parts()}
    reader = _Reader(document, parts)
    place, blocks = "the beginning", list[str]()
    for block in document.element.body:
        text = marked(reader.runs(block)).strip()
        if text and reader.is_heading(block):
            yield Section("\n\n".join(blocks), place)
            place, blocks = f"section {text}", []
        blocks += [text] if text else []
    yield Section("\n\n".join(blocks), place)
    for name, part in parts.items():
        if found := re.fullmatch(r"/word/(header|footer|footnotes|endnotes)\d*\.xml", name):
            yield Section(marked(reader.runs(parse_xml(part.blob))).strip(), found[1])


class _Reader:
    def __init__(self, document: Any, parts: dict[str, Any]) -> None:
        def part(name: str) -> Any:
            return parse_xml(parts[path].blob) if (path := f"/word/{name}.xml") in parts else None

        self._related = document.part.related_parts
        self._styles = {style.get(f"{W}styleId"): style for style in document.styles.element.iterfind(f"{W}style")}
        self._lists = Lists(part("numbering"))
        comments = part("comments")
        self._comments = {} if comments is None else {one.get(f"{W}id"): one for one in comments}
        self._notes: dict[tuple[str, str], str] = {}
        """The label of each footnote and endnote that the text has referred to."""

    def _styled(self, element: Any, properties: str, style: str) -> Iterator[Any]:
        """A paragraph or a run, and then each style that it inherits from."""
        yield element
        name, seen = value_of(element, f"{properties}/{style}"), set()
        while name in self._styles and name not in seen:
            seen.add(name)
            yield self._styles[name]
            name = value_of(self._styles[name], "basedOn")

    def is_heading(self, block: Any) -> bool:
        styles = list(self._styled(block, "pPr", "pStyle"))
        is_named = len(styles) > 1 and (value_of(styles[1], "name") or "").lower().startswith("heading")
        return is_named or _first(styles, "pPr/outlineLvl") not in (None, "9")

    def runs(self, element: Any, styles: tuple[Any, ...] = ()) -> Iterator[Run]:
        """An element's text. `styles` are those of the paragraph around it."""
        if element.tag in _NOT_SHOWN or not isinstance(element.tag, str):
            return
        if element.tag == f"{W}p":
            yield from self._paragraph(element)
        elif element.tag == f"{W}r":
            yield from self._run(element, styles)
        elif element.tag == f"{W}tbl":
            yield Run("".join(f"{pipe_row(row)}\n" for row in self._table(element)))
        elif element.tag == f"{_MATH}oMath":
            yield Run(_equation(element))
        elif element.tag in _NOT_READ:
            yield Run(f"[{_NOT_READ[element.tag]} was not read.]")
        elif element.tag == f"{W}txbxContent":
            yield Run(f"\n{marked(self._within(element))}")
        elif element.tag in (f"{W}footnote", f"{W}endnote"):
            if label := self._notes.get((element.tag.removeprefix(W), element.get(f"{W}id"))):
                yield Run(f"{label}: {marked(self._within(element)).strip()}\n")
        elif (related := element.get(f"{_RELATION}dm")) in self._related:  # SmartArt keeps its text in a part.
            texts = parse_xml(self._related[related].blob).iterfind(".//{*}p")
            yield Run("".join(f"\n{text}" for one in texts if (text := _plain(one))))
        else:
            yield from self._within(element, styles)

    def _within(self, element: Any, styles: tuple[Any, ...] = ()) -> Iterator[Run]:
        for child in element:
            yield from self.runs(child, styles)

    def _paragraph(self, paragraph: Any) -> Iterator[Run]:
        styles = tuple(self._styled(paragraph, "pPr", "pStyle"))
        runs = list(self._within(paragraph, styles[1:]))
        if paragraph.find(f"{W}pPr/{W}rPr/{W}del") is not None and not any(run.text for run in runs):
            return
        label = self._lists.label(_first(styles, "pPr/numPr/numId"), int(_first(styles, "pPr/numPr/ilvl") or 0))
        yield from (Run(f"{label} " if label else ""), *runs, Run("\n"))

    def _run(self, run: Any, paragraph_styles: tuple[Any, ...]) -> Iterator[Run]:
        holders = [*self._styled(run, "rPr", "rStyle"), *paragraph_styles]
        # The nearest holder of a property decides.
        properties = {one.tag: one for holder in holders[::-1] for one in holder.iterfind(f"{W}rPr/*")}
        values = {tag.removeprefix(W): one.get(f"{W}val", "1") for tag, one in properties.items()}
        if values.get("vanish") not in _OFF:
            return
        level = _LEVELS.get(values.get("vertAlign"), "base")
        struck = values.get("strike") not in _OFF or values.get("dstrike") not in _OFF
        font = properties[f"{W}rFonts"].get(f"{W}ascii") if f"{W}rFonts" in properties else None
        for child in run:
            match name := str(child.tag).removeprefix(W):
                case "t":
                    yield Run(_in_font(child.text or "", font), level, struck)
                case "sym":
                    yield Run(_in_font(chr(int(child.get(f"{W}char", "20"), 16)), child.get(f"{W}font")), level, struck)
                case "fldChar":
                    yield Run(_form_field(child.find(f"{W}ffData")))
                case "footnoteReference" | "endnoteReference":
                    note = (name.removesuffix("Reference"), child.get(f"{W}id"))
                    number = sum(kind == note[0] for kind, _ in self._notes) + 1
                    yield Run(self._notes.setdefault(note, f"[^{'end ' * (note[0] == 'endnote')}{number}]"))
                case "commentReference" if (remark := self._comments.pop(child.get(f"{W}id"), None)) is not None:
                    yield Run(f" {comment(marked(self._within(remark)))}")
                case _ if name in _SPACING:
                    yield Run(_SPACING[name], struck=struck)
                case _:
                    yield from self.runs(child, paragraph_styles)

    def _table(self, table: Any) -> Iterator[list[str]]:
        """The rows of a table. A merged cell's text is in each place that it covers, unless it is the whole row."""
        above: list[str] = []
        for row in _members(table, "tr"):
            if value_of(row, "trPr/del"):
                continue
            texts, cells = [""] * min(int(value_of(row, "trPr/gridBefore") or 0), 64), list(_members(row, "tc"))
            for cell in cells:
                text = " ".join(marked(self._within(cell)).split())
                if value_of(cell, "tcPr/vMerge") not in (None, "restart"):
                    text = "".join(above[len(texts) : len(texts) + 1])
                texts += [text] * min(int(value_of(cell, "tcPr/gridSpan") or 1), 64)
            above = texts
            yield texts[-1:] if len(cells) == 1 else texts


def _members(element: Any, name: str) -> Iterator[Any]:
    """A table's rows or a row's cells, also those inside content controls."""
    for child in element:
        yield from [child] if child.tag == W + name else _members(child, name)


def _first(holders: Iterable[Any], path: str) -> str | None:
    return next((value for holder in holders if (value := value_of(holder, path)) is not None), None)


def _plain(element: Any) -> str:
    return "".join(one.text or "" for one in element.iterfind(".//{*}t"))


def _in_font(text: str, font: str | None) -> str:
    if (letters := _FONTS.get(font or "")) is None:
        return text
    # Word writes such a letter as itself, or 0xF000 higher.
    return "".join(letters.get(chr(ord(one) - 0xF000) if "\uf000" <= one <= "\uf0ff" else one, one) for one in text)


def _form_field(field: Any) -> str:
    """What a tick box or a drop-down list of Word's older forms shows. That of a text field is in ordinary runs."""
    if value_of(field, "checkBox"):
        return tick((value_of(field, "checkBox/checked") or value_of(field, "checkBox/default")) not in _OFF)
    entries = [] if field is None else field.findall(f"{W}ddList/{W}listEntry")
    chosen = int(value_of(field, "ddList/result") or value_of(field, "ddList/default") or 0)
    return "".join(entry.get(f"{W}val", "") for entry in entries[chosen : chosen + 1])


def _equation(element: Any) -> str:
    """An equation on one line, such as `(a+1)/x²`."""

    def sign(name: str, default: str) -> str:
        found = element.find(f"*/{_MATH}{name}")
        return default if found is None else str(found.get(f"{_MATH}val", default))

    if element.tag in _NOT_SHOWN or element.tag == f"{_MATH}t":
        return element.text or "" if element.tag == f"{_MATH}t" else ""
    parts = [_equation(child) for child in element if not str(child.tag).endswith("Pr")]
    text = "".join(parts)
    match str(element.tag).removeprefix(_MATH):
        case "sup" | "deg":
            return shifted(text, "raised")
        case "sub" | "lim":
            return shifted(text, "lowered")
        case "f":
            return "/".join(part if part.isalnum() else f"({part})" for part in parts)
        case "rad":
            return f"{''.join(parts[:-1])}√({''.join(parts[-1:])})"
        case "d":
            return sign("begChr", "(") + sign("sepChr", "|").join(parts) + sign("endChr", ")")
        case "nary":
            return sign("chr", "∫") + text
        case "func" | "mr":
            return " ".join(parts)
        case "m" | "eqArr":
            return "; ".join(parts)
    return text
