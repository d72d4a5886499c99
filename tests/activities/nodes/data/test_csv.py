import csv
import io
from base64 import b64encode
from random import Random

import docx
import openpyxl
import pytest

from sealflow.activities.node_api.files import media_type
from sealflow.activities.spreadsheets.delimited import read_delimited
from sealflow.activities.spreadsheets.headers import header_at
from tests.support.flows import chain, node
from tests.support.nodes import error_of, output_of

RECORDS = [{"id": "007", "名前": "a, b"}, {"id": "9007199254740993", "名前": ""}]


@pytest.mark.parametrize(
    "text",
    [
        'id,名前\n007,"a, b"\n9007199254740993',
        '\ufeffid,名前\r\n007,"a, b"\r\n9007199254740993,\r\n',
        'id,名前\r007,"a, b"\r9007199254740993,\r',
        '\n,\nid,名前,,\n007,"a, b",,\n  \n9007199254740993,,,\n,,,\n',
        "sep=;\r\nid;名前\r\n007;a, b\r\n9007199254740993;\r\n",
        '"id";"名前"\n007;a, b\n9007199254740993;',
        "id\t名前\n007\ta, b\n9007199254740993\t",
        '```csv\nid,名前\n007,"a, b"\n9007199254740993,\n```\n',
        'id, 名前\n007,"a, b"\n9007199254740993, ',
        "id|名前\n007|a, b\n9007199254740993|",
        "Staff, by id\nid;名前\n007;a, b\n9007199254740993;",
        'Account,42\nDay,1.2.2027\n\nid,名前\n007,"a, b"\n9007199254740993,',
        'id, 名前\n007, "a, b"\n9007199254740993, ',
        'id,名前\n"007" ,"a, b"\n9007199254740993,',
    ],
    ids=[
        "plain",
        "bom-crlf",
        "cr",
        "empty-rows-and-columns",
        "declared-delimiter",
        "semicolons",
        "tabs",
        "fenced",
        "spaced-but-before-quotes",
        "bars",
        "title",
        "preamble",
        "spaced",
        "space-after-quote",
    ],
)
async def test_a_file_as_spreadsheets_save_it_gives_the_same_records(run_flow, text):
    assert (await output_of(run_flow, "csv_processor", text, csv="{{input}}"))["records"] == RECORDS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b,c;d\nw;x,y;z", "set 'delimiter'"),
        ("name\nSmith, John\nDoe, Jane", "line 2 has a value in column 2, but the header on line 1 has no name"),
        ("Stock report\na;b\nx;y", "set 'headerLine'"),
        ("a,b\nx,y,z\n1,2,3", "has no name"),
        ("amount\n1,5\n2,5", "has no name"),
        ("id;amount\n1;80\n2;12.500", "line 3 has 12.500, which may be 12.5 or 12500"),
        ("id;amount\n1;on request\n2;12.500\n3;from 5", "line 3 has 12.500, which may be"),
        ("id | amount\n1 | 12.500\n2 | 3,50", "line 2 has 12.500, which may be"),
        ("a | b\nx | y\n\nAnd:\n\nc | d\nx | y", "its tables begin on lines 1, 6"),
        ('a,b\n1,"say "no", then go"', "begins on line 2"),
        ("a,a\n1,2", "repeats the name 'a'"),
        ('a,b\n\n1,"2\n3,4', "begins on line 3"),
        (" \n", "blank"),
    ],
)
async def test_a_file_that_would_be_misread_is_refused_with_the_cause(run_flow, text, cause):
    assert cause in await error_of(run_flow, "csv_processor", text, csv="{{input}}")


@pytest.mark.parametrize(
    ("text", "settings", "rows"),
    [
        (
            'a,b\n5" nail,"Big" box\n"a 5" nail","say \\"no\\""',
            {},
            [['5" nail', '"Big" box'], ['a 5" nail', 'say "no"']],
        ),
        ("Stock report\na;b\nx;y", {"headerLine": 2}, [["x", "y"]]),
        ("a;b\n12.500;v1.200\n2,5;007", {"decimalMark": ","}, [["12500", "v1.200"], ["2.5", "007"]]),
        ("a;b\nx;12.500\ny;on request", {"decimalMark": ","}, [["x", "12500"], ["y", "on request"]]),
        (
            "sku;price\n1.001;12.500,00 €\n1.002;from 5",
            {"decimalMark": ",", "numberColumns": ["Price"]},
            [["1.001", "12500.00"], ["1.002", "from 5"]],
        ),
        ("Here:\n```\n|a|b|\n|---|--:|\n|x\\|y||\n```", {}, [["x|y", ""]]),
        ("a | b\nx | y\n\nAnd:\n\nc | d\nv | w", {"headerLine": 6}, [["v", "w"]]),
        ("a | b\n\nx | y\nv | w", {}, [["x", "y"], ["v", "w"]]),
        ("id,title\n1,Home | Shop\n2,Help | Shop", {}, [["1", "Home | Shop"], ["2", "Help | Shop"]]),
        ('id,text\n1,"So:\n\na | b\n--- | ---\nx | y"', {}, [["1", "So:\n\na | b\n--- | ---\nx | y"]]),
        ("a;b\n12.500;x\n0.250;y", {}, [["12.500", "x"], ["0.250", "y"]]),
        ("1;2,5\n2;3,5", {"hasHeader": False}, [["1", "2,5"], ["2", "3,5"]]),
        ("note\nthis;that\nother", {}, [["this;that"], ["other"]]),
        ("a,b\r\r\nx,y\r\r\n1,2\r\r\n", {}, [["x", "y"], ["1", "2"]]),
    ],
)
async def test_cells_are_as_their_author_meant(run_flow, text, settings, rows):
    output = await output_of(run_flow, "csv_processor", text, csv="{{input}}", outputAs="rows", **settings)
    assert output["rows"] == rows


async def test_a_number_among_other_figures_is_not_left_to_be_misread(run_flow):
    error = await error_of(run_flow, "csv_processor", "a;b\nx;12.500\ny;from 5", csv="{{input}}", decimalMark=",")
    assert "line 2 has 12.500, and line 3 has 'from 5'" in error


PRICES = [["sku", "name", "price"], ["007", "Oil | fine", "0,99"], ["B-2", "Nut, small", "12.500,00"]]


def _workbook(file):
    book = openpyxl.Workbook()
    for row in [["Prices 2027"], *PRICES]:
        book.active.append(row)
    book.save(file)


def _word_file(file):
    document = docx.Document()
    document.add_heading("Prices 2027")
    for row, texts in zip(document.add_table(3, 3).rows, PRICES, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    document.add_paragraph("All prices are net.")
    document.save(file)


def _page(file):
    rows = "".join("<tr><td>" + "<td>".join(row) for row in PRICES)
    file.write(f"<h1>Prices 2027</h1><table>{rows}</table><p>All prices are net.".encode())


@pytest.mark.slow
@pytest.mark.parametrize(("name", "save"), [("p.xlsx", _workbook), ("p.docx", _word_file), ("p.html", _page)])
async def test_the_table_of_a_document_becomes_records(run_flow, name, save):
    save(file := io.BytesIO())
    flow = chain(node("load", "document_loader"), node("it", "csv_processor", csv="{{content}}", decimalMark=","))
    run = await run_flow(flow, {"list": {"name": name, "base64": b64encode(file.getvalue()).decode()}})
    assert run.output["records"] == [
        {"sku": "007", "name": "Oil | fine", "price": "0.99"},
        {"sku": "B-2", "name": "Nut, small", "price": "12500.00"},
    ]


async def test_the_thousands_of_a_workbook_are_not_taken_for_decimals(run_flow):
    loaded = {"content": "sku | price\nA | 12,500", "mimeType": media_type("p.xlsx")}
    assert "decimal point" in await error_of(run_flow, "csv_processor", loaded, csv="{{content}}", decimalMark=",")


def test_a_plain_table_keeps_its_header_and_its_delimiter():
    random = Random(2)
    cells = ["", "7", "2,5", "Smith, J", "a;b", "x|y", "2027-01-01", "word", 'a "b"', "two\nlines"]
    for _ in range(500):
        width, delimiter = random.randint(2, 5), random.choice(",;\t|")
        rows = [[f"name {at}" for at in range(width)]]
        rows += [["id", *random.choices(cells, k=width - 1)] for _ in range(random.randint(1, 6))]
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
        read = read_delimited(text.getvalue()).rows
        assert ([row.cells for row in read], header_at(read)) == (rows, 0)


async def test_any_cells_survive_the_round_trip(run_flow):
    random = Random(1)
    rows = [["x", *("".join(random.choices('a界",;\n\r {}', k=random.randrange(6))) for _ in "12")] for _ in range(300)]
    rows.append(["x", "long" * 50_000, ""])
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    output = await output_of(run_flow, "csv_processor", text.getvalue(), csv="{{input}}", hasHeader=False)
    assert output["rows"] == rows


@pytest.mark.parametrize(("last", "warnings"), [("Summe;1.003,50", 1), ("Total;7", 0), ("Shell;1.003,50", 0)])
async def test_a_row_of_totals_is_kept_with_a_warning(run_flow, last, warnings):
    run = await run_flow(chain(node("it", "csv_processor", csv=f"firm;paid\nA;1.000,25\nB;3,25\n{last}")), {})
    assert (run.output["count"], len(run.of("node_warning"))) == (3, warnings)
