import csv
import io
from random import Random

import pytest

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
        "id|名前\n007|a, b\n9007199254740993|",
    ],
    ids=["plain", "bom-crlf", "cr", "empty-rows-and-columns", "declared-delimiter", "semicolons", "tabs", "bars"],
)
async def test_a_file_as_spreadsheets_save_it_gives_the_same_records(run_flow, text):
    assert (await output_of(run_flow, "csv_processor", text, csv="{{input}}"))["records"] == RECORDS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b, c;d\n1;2,5;3", "set 'delimiter'"),
        ("Stock report\na,b\n1,2", "line 2 has a value in column 2, but the header on line 1 has no name"),
        ("Stock report,\na,b\n1,2", "remove any title"),
        ("Stock report\na;b\n1;2", "remove any title"),
        ("a,a\n1,2", "repeats the name 'a'"),
        ('a,b\n\n1,"2\n3,4', "begins on line 3"),
        (" \n", "blank"),
    ],
)
async def test_a_file_that_would_be_misread_is_refused_with_the_cause(run_flow, text, cause):
    assert cause in await error_of(run_flow, "csv_processor", text, csv="{{input}}")


async def test_any_cells_survive_the_round_trip(run_flow):
    random = Random(1)
    rows = [["x", *("".join(random.choices('a界",;\n\r {}', k=random.randrange(6))) for _ in "12")] for _ in range(300)]
    rows.append(["x", "long" * 50_000, ""])
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    output = await output_of(run_flow, "csv_processor", text.getvalue(), csv="{{input}}", hasHeader=False)
    assert output["rows"] == rows
