import asyncio
import json
from datetime import date

import pytest

from tests.support.flows import chain, node
from tests.support.people import new_tenant
from tests.support.stand_ins.knowledge import upload, workbook

PATH = "/api/datasets/people"
TYPES = {"id": "integer", "name": "string", "work": "string", "pay": "number", "since": "date"}
SCHEMA = {"fields": [{"name": name, "type": kind} for name, kind in TYPES.items()]}
PEOPLE = [
    {"id": 42, "name": "陈思远", "work": "offshore construction, safety", "pay": 1200.5, "since": "2020-02-01"},
    {"id": 7, "name": "Zoë May", "work": "baking cakes", "pay": None, "since": "2023-12-31"},
]
CSV = ",".join(TYPES) + "\n"
CSV += '42,陈思远,"offshore construction, safety",1200.5,2020-02-01\n7,Zoë May,baking cakes,,2023-12-31\n'
EUROPEAN = (
    "Staff list\r\n\r\nID; Name ;Work;Pay;Since;\r\n42;陈思远;offshore construction, safety;1.200,50;01.02.2020;\r\n"
    ";;;;;\r\n7;Zoë May;baking cakes;;31.12.2023;\r\n"
)
ROWS = [list(TYPES), *([*list(one.values())[:-1], date.fromisoformat(one["since"])] for one in PEOPLE)]


async def ask(api, **query):
    return await api.ok("POST", f"{PATH}/query", query)


async def ids(api, **query):
    return [record["id"] for record in (await ask(api, **query))["results"]]


async def send_file(api, name, data, **options):
    return await api.send("POST", f"{PATH}/import", {"fileId": (await upload(api, name, data))["fileId"], **options})


@pytest.fixture
async def empty(tenant):
    await tenant.api.ok("PUT", PATH, SCHEMA)
    return tenant.api


@pytest.fixture
async def people(empty):
    await empty.ok("POST", f"{PATH}/import", {"records": PEOPLE})
    return empty


FILES = {
    "a.csv": (CSV, {}),
    "europe.csv": (EUROPEAN.encode("utf-16"), {"decimalMark": ",", "dateFormat": "%d.%m.%Y"}),
    "a.xlsx": (workbook(Notes=[["hello"]], Staff=[["A title"], [], *ROWS]), {}),
    "two.xlsx": (workbook(Old=ROWS[:2], Staff=ROWS), {"sheet": "Staff"}),
    "a.json": (json.dumps({"people": PEOPLE}), {}),
    "a.jsonl": ("\n".join(map(json.dumps, PEOPLE)), {}),
}


@pytest.mark.parametrize("name", FILES)
async def test_every_format_gives_the_same_records(empty, name):
    reply = await send_file(empty, name, FILES[name][0], **FILES[name][1])
    assert reply.status == 200, reply.body
    assert (await ask(empty))["results"] == PEOPLE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,nmae\n1,a", "did you mean 'name'"),
        ("id,since\n1,2024-01-01\n2,01/02/2024", "line 3 has '01/02/2024' for 'since'"),
        ('id,pay\n1,"1,234"', "decimalMark"),
        ("id,pay\n1.000,1", "whole number"),
        ("id;pay\n1;12.500", "line 2 has 12.500, which may be 12.5 or 12500"),
        ("id,name\n1,#N/A", "line 2 has the spreadsheet error #N/A for 'name'"),
        ("id,name\n1,a\n1,b", "line 3 repeats the id 1 of line 2"),
        ("id,name\n1,a,b", "column 3, which has no name"),
        ("id,pay\n1,5\n,5", "line 3 has no 'id'"),
    ],
)
async def test_an_unclear_file_is_refused_by_line_and_changes_nothing(people, text, cause):
    reply = await send_file(people, "a.csv", text, mode="replace")
    assert reply.status == 400 and cause in reply.json["error"]
    assert (await ask(people))["results"] == PEOPLE


async def test_records_are_found_by_typed_ids_by_fields_and_by_words(people):
    assert await ids(people, ids=["42", 9]) == [42] and await ids(people, ids=[]) == []
    assert await ids(people, filters={"name": "Zoë May"}) == await ids(people, filters={"pay": None}) == [7]
    assert await ids(people, filters={"since": {"lt": "2021-01-01"}, "pay": {"gt": "1000"}}) == [42]
    assert await ids(people, limit=1, offset=1) == [7]
    assert (await ask(people, operation="count"))["count"] == 2
    for text, expected in (("思远", [42]), ("陈", [42]), ("zoe", [7]), ("may", [7]), ("cake", [7]), ('" OR *', [])):
        assert await ids(people, text=text) == expected
    assert (await people.send("POST", f"{PATH}/query", {"ids": ["forty"]})).status == 400
    assert (await new_tenant(people).send("POST", f"{PATH}/query", {})).status == 404


async def test_an_import_merges_by_id_or_replaces_all(people):
    for records, mode, names in (
        ([{"id": 7, "name": "Renamed"}, {"id": 8, "name": "New"}], "merge", ["陈思远", "Renamed", "New"]),
        (PEOPLE, "merge", ["New", "陈思远", "Zoë May"]),
        (PEOPLE[:1], "replace", ["陈思远"]),
    ):
        await people.ok("POST", f"{PATH}/import", {"records": records, "mode": mode})
        assert [record["name"] for record in (await ask(people))["results"]] == names
        assert await ids(people, text="renamed") == ([7] if "Renamed" in names else [])
    assert (await people.send("PUT", PATH, {"fields": [{"name": "id"}]})).status == 409
    assert await people.ok("POST", f"{PATH}/delete-records", {"ids": [42]}) == {"deleted": 1}
    assert (await people.ok("GET", PATH))["dataset"]["count"] == 0


async def test_an_import_of_some_columns_keeps_the_others(people):
    assert (await send_file(people, "a.csv", "id;pay;work\n42;12.500\n9;1;new", decimalMark=",")).status == 200
    new = {"id": 9, "name": None, "work": "new", "pay": 1, "since": None}
    assert (await ask(people))["results"] == [PEOPLE[1], PEOPLE[0] | {"pay": 12500, "work": None}, new]
    assert await ids(people, text="思远") == [42]
    await people.ok("POST", f"{PATH}/import", {"records": [{"id": 42}], "mode": "replace"})
    assert (await ask(people))["results"] == [dict.fromkeys(TYPES) | {"id": 42}]


async def test_imports_of_different_columns_at_once_lose_none(people):
    changes = {"name": "Ann", "work": "law", "pay": 3, "since": "2001-01-01"}
    imports = ([{"id": 42, name: value}, {"id": 1, name: value}] for name, value in changes.items())
    await asyncio.gather(*(people.ok("POST", f"{PATH}/import", {"records": records}) for records in imports))
    assert sorted((await ask(people, ids=[1, 42]))["results"], key=str) == [{"id": 1, **changes}, {"id": 42, **changes}]


async def test_words_that_an_earlier_release_indexed_are_found_in_the_new_way(app, empty):
    await empty.ok("POST", f"{PATH}/import", {"records": [{"id": n, "work": f"계약서를 {n}"} for n in range(300)]})
    await app.runtime.services.database.execute("UPDATE chunks SET terms = ?, terms_version = 1", (b"",))
    assert len(await ids(empty, text="계약", limit=1000)) == 300


async def test_a_vector_search_gives_the_fields_asked_for(tenant, local_model):
    await tenant.api.ok("PUT", PATH, SCHEMA | {"vectorFields": ["work"]})
    await tenant.output_of("dataset_import", {"records": PEOPLE}, dataset="people")
    search = {"operation": "vector", "text": "building oil rigs at sea", "outputFields": ["id", "name"], "limit": 1}
    [found] = (await tenant.output_of("data_query", collection="people", **search))["results"]
    assert found == {"id": 42, "name": "陈思远", "_score": found["_score"]} and found["_score"] > 0.2


async def test_an_unknown_field_is_refused_before_anything_runs(people, tenant):
    flow = chain(node("ask", "data_query", collection="people", ids="{{input.id}}", outputFields=["nam"]))
    refused = await people.send("POST", "/api/workflows/test", {"definition": flow, "input": {"id": 7}})
    assert refused.status == 400 and "did you mean 'name'" in refused.json["error"]
    found = await tenant.output_of(
        "data_query", {"id": 7}, collection="people", ids="{{input.id}}", outputFields=["name"]
    )
    assert found["results"] == [{"name": "Zoë May"}]
    assert "not a field" in (await people.send("POST", f"{PATH}/query", {"filters": {"age": 1}})).json["error"]


async def test_filters_compare_times_as_instants(tenant):
    api, fields = tenant.api, [{"name": "id", "type": "integer"}, {"name": "paid", "type": "datetime"}]
    await api.ok("PUT", PATH, {"fields": fields})
    records = [{"id": 1, "paid": "2027-03-01T10:00:00+09:00"}, {"id": 2, "paid": "2027-03-01T06:00:00Z"}, {"id": 3}]
    await api.ok("POST", f"{PATH}/import", {"records": records})
    same = "2027-03-01T01:00:00Z"
    assert await ids(api, filters={"paid": {"gt": "2027-03-01T05:00:00Z"}}) == [2]
    assert await ids(api, filters={"paid": same}) == [1]
    assert await ids(api, filters={"paid": [same, None]}) == [1, 3]
    assert await ids(api, filters={"paid": {"ne": same}}) == [2, 3]


async def test_a_row_of_totals_is_no_record(empty):
    reply = await send_file(empty, "pay.csv", "id,pay\n1,10.5\n2,4\nTotal,14.5\n")
    assert (reply.status, await ids(empty)) == (200, [1, 2])
