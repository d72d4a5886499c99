"""Documents are read as a person sees them. LibreOffice saved the files in `samples/`."""

import io
import re
import zipfile
from decimal import Decimal
from pathlib import Path
from random import Random

import openpyxl
import pypdf
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from pypdf.annotations import FreeText, Highlight
from pypdf.generic import ArrayObject, FloatObject, NameObject, TextStringObject

from sealflow.activities.knowledge.documents.jobs import Job
from sealflow.activities.knowledge.documents.number_formats import shown_number
from sealflow.activities.knowledge.documents.tables import table_in
from sealflow.activities.knowledge.documents.texts import sections_in
from sealflow.flows.errors import SealflowError
from sealflow.flows.limits import Limits
from tests.support.stand_ins.knowledge import pdf, word

SAMPLES = Path(__file__).parent / "samples"


def lines_of(data, mime_type=""):
    sections = sections_in(data, Job(mime_type), Limits())
    return [line.strip() for section in sections for line in section.text.split("\n") if line.strip()]


def saved(save):
    save(written := io.BytesIO())
    return written.getvalue()


EVERYWHERE = [
    "Take 10³ mg of H₂O at the office.",
    "Pay in ~~30~~ 90 days, net ~~or never~~.",
    "الاشتراك السنوي 120 دينار",
]
FORM = ["The fee is 500¹ a year.", "Claimed: 4150 EUR in all", "☒ Smoker ☐ Diver"]
IN_WORD = [
    "4. Delivery",
    "4.1 By road",
    "(a) insured",
    "4.2 By sea",
    "5. Returns",
    "- Point",
    "North | 13 | 8",
    "Boxed",
]
IN_WORD += ["The fee is 500[^1] a year. [Comment: Too high]", "[^1]: Before tax.", "☒Agreed, by mail"]


@pytest.mark.parametrize(
    ("name", "mime_type", "lines"),
    [
        ("terms.pdf", "", [*FORM, "North 12 7", "שלום עולם"]),
        ("terms.docx", "", [*IN_WORD, "Claimed: [An ActiveX control was not read.] in all"]),
        ("terms.html", "text/html", [*FORM, "| North | 13 | 8 |", "- a. insured"]),
    ],
)
def test_one_document_says_the_same_in_each_format(name, mime_type, lines):
    read = lines_of((SAMPLES / name).read_bytes(), mime_type)
    assert [line for line in EVERYWHERE + lines if line not in read] == []


@pytest.mark.parametrize("change", ["turned", "joined"])
def test_a_form_is_read_after_its_pages_were_worked_on(change):
    writer = pypdf.PdfWriter(clone_from=SAMPLES / "terms.pdf")
    if change == "turned":
        writer.pages[0].rotate(90)
    else:
        del writer.root_object["/AcroForm"]
    assert set(EVERYWHERE[:2] + FORM) <= set(lines_of(saved(writer.write)))


def test_what_a_reviewer_adds_to_a_pdf_is_read():
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf("Pay 30 now")))
    corners = ArrayObject(map(FloatObject, [73, 810, 88, 810, 73, 797, 88, 797]))
    stroke = Highlight(rect=(73, 797, 88, 810), quad_points=corners)
    stroke.update({NameObject("/Subtype"): NameObject("/StrikeOut"), NameObject("/Contents"): TextStringObject("90")})
    for annotation in (stroke, FreeText(text="Paid in May", rect=(50, 700, 200, 720))):
        writer.add_annotation(0, annotation)
    assert lines_of(saved(writer.write)) == ["Pay ~~30~~ [Comment: 90] now", "Paid in May"]


@pytest.mark.parametrize(
    ("drawn", "text"),
    [
        ("10) Tj 5 Ts (3) Tj 0 Ts ( mg", "10³ mg"),
        ("Total 12) Tj ET 20 804 m 500 804 l S BT (", "Total 12"),
        ("Total 12) Tj ET 50 798 m 95 798 l S BT (", "Total 12"),
        ("Total) Tj /F 8 Tf ( 12", "Total 12"),
        ("x) Tj 0 1 -1 0 300 100 Tm (10) Tj /F 7 Tf 5 Ts (3", "x 10³"),
    ],
    ids=["same-size", "grid-line", "underline", "only-smaller", "sideways"],
)
def test_only_what_is_raised_or_struck_in_a_pdf_is_marked(drawn, text):
    assert " ".join(lines_of(pdf(drawn))) == text


def test_a_word_document_gives_its_equations_symbols_and_styled_lists():
    def fill(document):
        def math(text):
            return f"<m:r><m:t>{text}</m:t></m:r>"

        square = f"<m:sSup><m:e>{math('x')}</m:e><m:sup>{math(2)}</m:sup></m:sSup>"
        fraction = f"<m:f><m:fPr/><m:num>{math('a+1')}</m:num><m:den>{square}</m:den></m:f>"
        document.add_paragraph("Rate: ")._p.append(parse_xml(f"<m:oMath {nsdecls('m')}>{fraction}</m:oMath>"))
        dose = document.add_paragraph("5 ")
        dose.add_run("m").font.name = "Symbol"
        dose.add_run("g ")._r.append(parse_xml(f'<w:sym {nsdecls("w")} w:font="Wingdings" w:char="F0FE"/>'))
        for text in ("One", "Two"):
            document.add_paragraph(text, "List Number")

    assert lines_of(word(fill)) == ["Rate: (a+1)/x²", "5 μg ☑", "1. One", "2. Two"]


def test_a_sheet_is_shown_as_libreoffice_shows_it():
    shown = ["12.5%", "1,234.50 €", "($1,234)", "1.2M", "00007", "(555) 123-4567", "3/4", "1.23E+04", "2.68", "0.3"]
    shown += ["1,234.50 kr", "12 kg", "", "2027-02-01", "2027-02-01", "37:30:00", "09:05:00", "TRUE", "#DIV/0!", "25%"]
    lines = lines_of((SAMPLES / "rates.xlsx").read_bytes())
    assert [line.removesuffix("| end").strip() for line in lines[: len(shown)]] == shown
    stock = ["Stock report", "id | region | note", "1 | North | 10³ mg", "2 | North | ~~old~~", "4 | South | a b"]
    assert lines[-7:] == [*stock, "A6: [Comment: Check this]", "[1 hidden row was not read.]"]


def test_a_sheet_gives_numbers_to_fields_of_numbers_and_codes_to_fields_of_text():
    book = openpyxl.Workbook()
    book.active.append(["id", "rate", "phone", "dose"])
    book.active.append(
        [1234, 0.125, 5551234567, CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "3"))]
    )
    for cell, code in zip(book.active[2], ("#,##0", "0%", "000-000-0000"), strict=False):
        cell.number_format = code
    book.active.row_dimensions[2].hidden = True
    job = Job("", columns=["id", "rate", "phone", "dose"], text_columns=("id", "phone", "dose"))
    record = {"id": 1234, "rate": 0.125, "phone": "555-123-4567", "dose": "10³"}
    assert table_in(saved(book.save), job, Limits()) == [("row 2", record)]


@pytest.mark.parametrize(
    ("number", "code", "shown"),
    [
        (-0.001, "0.00", "0.00"),
        (-5, "$0.00", "-$5.00"),
        (0, '0;-0;"none"', "none"),
        (0.5, "#.##", ".5"),
        (1500, '[>=1000]0.0,"K";0', "1.5K"),
        (-7, '[>=1000]0.0,"K";0', "-7"),
        (2.5, "# ?/8", "2 4/8"),
        (0.00012, "0.0E+00", "1.2E-04"),
        (5, "@", "5"),
        (1e300, "General", "1E+300"),
    ],
)
def test_number_formats_at_their_edges(number, code, shown):
    assert shown_number(number, code) == shown


def test_a_shown_number_is_the_number():
    random = Random(1)
    for _ in range(1000):
        number = round(random.uniform(-1, 1) * 10 ** random.randint(0, 9), 2)
        for code in ("General", "#,##0.00", "0.00000000000E+00", "0.0#"):
            assert Decimal(shown_number(number, code).replace(",", "")) == Decimal(str(number))
        shown_number(number, "".join(random.choices([*'0#?.,;%/ "\\_*@[]<1', "E+", "General"], k=random.randint(0, 8))))


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<style>.a{display:none}@media print{p{display:none}}</style><p class=a>no<p hidden>no<p>yes", "yes"),
        ("<style>.was{text-decoration:line-through}</style><span class=was>€9</span> €5", "~~€9~~ €5"),
        ('€5<span style="vertical-align:super">99</span> on the 1<sup>st</sup>', "€5⁹⁹ on the 1st"),
        ('<div style="display:flex"><span>12</span><span>13</span></div>', "12 13"),
        ("<select><option>A<option selected>B</select><input type=password value=x><input value=hi>", "B hi"),
        ("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>", "1/x²"),
        ("<ruby>契<rt>けい</rt>約<rt>やく</rt></ruby>", "契約"),
        ("<table><tr><td><h1>News</h1><p>Today</table>", "# News\nToday"),
    ],
)
def test_a_page_is_what_a_browser_shows(markup, text):
    assert "\n".join(lines_of(markup.encode(), "text/html")) == text


def rewritten(data, pattern, replacement):
    """An Office file with a change to the names and the contents of its parts."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(written := io.BytesIO(), "w") as new:
        for name in old.namelist():
            if pattern == "name":
                new.writestr(replacement(name), old.read(name))
            else:
                new.writestr(name, re.sub(pattern, replacement, old.read(name)))
    return written.getvalue()


STRICT = (
    rb"schemas.openxmlformats.org/(wordprocessingml|spreadsheetml|officeDocument|drawingml)/2006/",
    rb"purl.oclc.org/ooxml/\1/",
)
BACKSLASHES = ("name", lambda name: name.replace("/", "\\"))
LINK = b'<Relationship Id="rId99" Type="image" Target="../NULL"/></Relationships>'


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("terms.docx", (b"</Relationships>", LINK)),
        ("terms.docx", (rb"document\.main\+xml", b"template.main+xml")),
        ("terms.docx", (rb"openxmlformats[\w.-]*\.main\+xml", b"ms-word.document.macroEnabled.main+xml")),
        ("terms.docx", STRICT),
        ("terms.docx", BACKSLASHES),
        ("rates.xlsx", STRICT),
        ("rates.xlsx", BACKSLASHES),
        ("rates.xlsx", (b"</fills>", b"<fill/></fills>")),
        ("rates.xlsx", (b"</font>", b'<color rgb="FFF"/><family val="34"/></font>')),
        ("rates.xlsx", (b"<sheetPr", b'<sheetPr synchVertical="1"')),
        ("rates.xlsx", (b' s="0"', b' s=""')),
        ("rates.xlsx", (rb'<dimension ref="[^"]*"', b'<dimension ref="A1"')),
    ],
)
def test_what_other_programs_write_differently_changes_nothing(name, change):
    data = (SAMPLES / name).read_bytes()
    assert rewritten(data, *change) != rewritten(data, "name", str)
    assert lines_of(rewritten(data, *change)) == lines_of(data)


def test_an_export_under_the_name_of_an_office_file_is_taken_for_what_it_is():
    assert "| a | 1 |" in lines_of(b"<table><tr><td>a<td>1</table>", "application/vnd.ms-excel")
    with pytest.raises(SealflowError, match="RTF"):
        lines_of(rb"{\rtf1 Hello}", "application/msword")
