import csv
import hashlib
import io
import random
import zipfile

import openpyxl
import pytest
from aiohttp import web
from docx.oxml import parse_xml

from sealflow import Sealflow
from sealflow.store.removal.retention import Archived, Retention
from tests.support.flows import chain, node
from tests.support.http import stand_in
from tests.support.people import new_tenant, signed_in
from tests.support.processes import SETTINGS
from tests.support.runs import run_to_end
from tests.support.stand_ins.knowledge import pdf, upload, word, workbook
from tests.support.stand_ins.models import model_server


def from_start(start, *nodes):
    flow = chain(*nodes)
    flow["nodes"][0] = node("start", "start", **start)
    return flow


async def pieces_stored(app, tenant):
    sql = "SELECT count(*) FROM file_pieces WHERE tenant = ?"
    return (await app.runtime.services.database.read(sql, (tenant.api.tenant,)))[0][0]


async def test_a_file_comes_back_whole_and_only_to_its_tenant(tenant):
    data = random.Random(1).randbytes(1_300_000)
    file = await upload(tenant.api, '../reports/合同 "1".html', data)
    assert (file["name"], file["digest"]) == ('合同 "1".html', f"sha256:{hashlib.sha256(data).hexdigest()}")
    got = await tenant.api.send("GET", file["url"])
    assert got.body == data
    assert (
        got.headers["Content-Disposition"].startswith("attachment")
        and "sandbox" in got.headers["Content-Security-Policy"]
    )
    assert (await new_tenant(tenant.api).send("GET", file["url"])).status == 404
    viewer = await signed_in(tenant.api, "vi", "viewer")
    assert (await viewer.send("DELETE", f"/api/files/{file['fileId']}")).status == 403


async def test_equal_bytes_are_kept_once_and_go_with_the_last_name(app, tenant):
    first, second, again = [await upload(tenant.api, name, "the same") for name in ("a.txt", "b.txt", "a.txt")]
    assert again == first and await pieces_stored(app, tenant) == 1
    await tenant.api.ok("DELETE", f"/api/files/{first['fileId']}")
    assert (await tenant.api.send("GET", second["url"])).body == b"the same"
    await tenant.api.ok("DELETE", f"/api/files/{second['fileId']}")
    assert await pieces_stored(app, tenant) == 0


async def test_a_file_past_the_limit_is_refused_by_its_setting(tenant, settings):
    await settings(SEALFLOW_MAX_FILE_BYTES="10")
    refused = await tenant.api.send("POST", "/api/files?name=a.txt", data=b"x" * 11)
    assert refused.status == 413 and "SEALFLOW_MAX_FILE_BYTES" in refused.json["error"]


async def test_a_run_names_its_input_file_by_its_true_digest(tenant):
    file = await upload(tenant.api, "a.txt", "Plain words.")
    flow = from_start({"supportFiles": True}, node("read", "document_loader"))
    run = await tenant.run(flow, {"USER_FILE": file | {"digest": "sha256:a-lie"}})
    assert run.output["content"] == "Plain words."
    assert run.of("execution_start")[0]["input"]["USER_FILE"][0]["digest"] == file["digest"]
    inline = await tenant.run(flow, {"USER_FILE": {"name": "b.md", "base64": "SGVsbG8="}})
    assert inline.output["content"] == "Hello"


async def test_a_wrong_file_input_starts_nothing(tenant):
    mine, theirs = await upload(tenant.api, "a.txt", "mine"), await upload(new_tenant(tenant.api), "a.png", "theirs")
    flow = from_start({"inputs": [{"name": "photo", "type": "image"}]}, node("read", "document_loader"))
    for file, cause in ((mine, "is not an image"), (theirs, "there is no file")):
        refused = await tenant.api.send(
            "POST", "/api/workflows/test", {"definition": flow, "input": {"photo": file["fileId"]}}
        )
        assert refused.status == 400 and cause in refused.json["error"]


async def test_a_model_is_given_the_text_of_files_and_the_bytes_of_images(tenant, settings):
    run_input = {"USER_FILE": await upload(tenant.api, "a.pdf", pdf("Pay in 30 days"))}
    run_input["USER_IMAGE"] = await upload(tenant.api, "a.png", b"\x89PNG\r\n\x1a\n")
    ask = node("ask", "model", prompt="Review", files="{{input.USER_FILE}}", images=["{{input.USER_IMAGE}}"])
    async with model_server("Fine.") as server:
        await settings(**server.settings)
        run = await tenant.run(from_start({"supportFiles": True, "supportImages": True}, ask), run_input)
    assert run.status == "completed", run.error
    text, image = server.requests[0].texts[-1]
    assert "Pay in 30 days" in text["text"] and image["image_url"]["url"] == "data:image/png;base64,iVBORw0KGgo="


def contract(document):
    document.add_heading("Payment", 1)
    paragraph = document.add_paragraph("Due in ")
    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    paragraph._p.append(parse_xml(f"<w:del {space}><w:r><w:delText>30</w:delText></w:r></w:del>"))
    paragraph._p.append(parse_xml(f"<w:ins {space}><w:r><w:t>90</w:t></w:r></w:ins>"))
    fee, amount = document.add_table(1, 2).rows[0].cells
    fee.text, amount.text = "Fee", "12"
    document.sections[0].footer.paragraphs[0].text = "Draft"


READABLE = {
    "a.pdf": (pdf("One", None, "Three"), "One\n\n[Page 2 is a scanned image, and was not read.]\n\nThree"),
    "a.docx": (word(contract), "Payment\n\nDue in 90\n\nFee | 12\n\nDraft"),
    "a.xlsx": (workbook(Fees=[["Fee", 12.5], [], ["Tax", None, 3]]), "Fee | 12.5\nTax |  | 3"),
    "a.html": (b"<meta charset=cp1252><script>x()</script><h1>Caf\xe9</h1><p>a &amp; <b>b</b>", "# Café\n\na & b"),
    "utf-32.txt": ("Köln".encode("utf-32"), "Köln"),
    "a.md": (b"\xef\xbb\xbf# Title\r\nText", "# Title\nText"),
    "a.csv": ("名,值\r\n甲,1".encode("utf-16"), "名,值\n甲,1"),
}


@pytest.mark.parametrize("name", READABLE)
async def test_a_document_gives_its_text(tenant, name):
    data, text = READABLE[name]
    assert (await tenant.output_of("document_loader", {"it": await upload(tenant.api, name, data)}))["content"] == text


def bomb():
    with zipfile.ZipFile(written := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(20_000_000))
    return written.getvalue()


UNREADABLE = {
    "locked.pdf": (pdf("Secret", password="pw"), "is encrypted"),
    "scan.pdf": (pdf(None), "is scanned"),
    "cut.pdf": (pdf("Text")[:200], "is corrupt"),
    "cut.docx": (word(contract)[:2000], "is corrupt"),
    "locked.docx": (bytes.fromhex("d0cf11e0a1b11ae1") + "EncryptedPackage".encode("utf-16-le"), "is encrypted"),
    "bomb.docx": (bomb(), "archive bomb"),
    "sum.xlsx": (workbook(S=[[1, "=A1+1"]]), "S!B1 has no saved result"),
    "latin.txt": (b"ok\ncaf\xe9", "line 2 is not utf-8 text"),
}


@pytest.mark.parametrize("name", UNREADABLE)
async def test_an_unreadable_document_gets_its_cause(tenant, name):
    data, cause = UNREADABLE[name]
    error = await tenant.error_of("document_loader", await upload(tenant.api, name, data))
    assert name in error and cause in error


async def test_a_document_is_loaded_from_a_url_or_from_text(tenant, run_flow):
    async def serve(request):
        return web.Response(body=pdf("From afar"), content_type="application/pdf")

    async with stand_in(serve) as url:
        assert (await tenant.output_of("document_loader", {"url": url}))["content"] == "From afar"
    run = await run_flow(
        chain(node("it", "document_loader", sourceType="string")), {"content": "<html><p>Hi</p></html>"}
    )
    assert run.output["content"] == "Hi"


async def test_text_stays_text_in_a_saved_spreadsheet(tenant):
    async def saved(name, content):
        output = await tenant.output_of("save_file", {"it": content}, content="{{input.it}}", filename=name)
        return (await tenant.api.send("GET", output["url"])).body

    records = [{"note": "=1+1", "n": -5}, {"note": "@SUM(A1)", "n": 10**17}]
    rows = [["note", "n"], ["'=1+1", "-5"], ["'@SUM(A1)", str(10**17)]]
    assert list(csv.reader(io.StringIO((await saved("a.csv", records)).decode()))) == rows
    assert await saved("b.csv", "a;b\n1;=2+3") == b"a;b\r\n1;'=2+3\r\n"
    phones = ["+44 20 7946 0958", "+1 (555) 123-4567 x12", "-$5.00", "+1+cmd|' /C calc'!A0", "-1+A1"]
    lines = (await saved("c.csv", [[phone] for phone in phones])).decode().splitlines()
    assert lines == [*phones[:3], *(f"'{text}" for text in phones[3:])]
    sheet = openpyxl.load_workbook(io.BytesIO(await saved("a.xlsx", records))).active
    assert [(cell.value, cell.data_type) for cell in (*sheet[2], sheet["B3"])] == [
        ("=1+1", "s"),
        (-5, "n"),
        (str(10**17), "s"),
    ]


async def test_a_saved_file_holds_no_secret(tenant):
    await tenant.api.ok("POST", "/api/admin/workflow-secrets", {"name": "K", "value": "a-secret-value"})
    saved = await tenant.output_of("save_file", content="key: {{secret:K}}", filename="a.txt")
    assert (await tenant.api.send("GET", saved["url"])).body == b"key: [redacted:K]"


async def test_an_artifact_belongs_to_its_run_and_is_erased_with_it(app, tenant):
    reply = {"bodyTemplate": "<p>{{input.who}}</p>", "contentType": "text/html", "artifactTitle": "For {{input.who}}"}
    run = await tenant.run_node("webhook_response", {"who": "Ann"}, persistAsArtifact=True, **reply)
    [file] = (await tenant.api.ok("GET", f"/api/files?executionId={run.id}"))["files"]
    assert (file["fileId"], file["title"], file["name"]) == (run.output["artifactId"], "For Ann", "it.html")
    assert (await tenant.api.send("GET", file["url"])).body == b"<p>Ann</p>"
    await tenant.api.ok("POST", f"/api/workflows/executions/{run.id}/erase", {})
    assert (await tenant.api.send("GET", file["url"])).status == 404 and await pieces_stored(app, tenant) == 0


async def test_retention_takes_what_a_run_saved_and_leaves_the_upload_that_it_read(tmp_path, database):
    (tmp_path / "a.txt").write_text("the same bytes")
    flow = chain(
        node("read", "document_loader"), node("save", "save_file", content="{{input.content}}", filename="a.txt")
    )
    async with Sealflow(tmp_path / "data", settings=SETTINGS | database()) as app:
        uploaded, store = await app.upload(tmp_path / "a.txt"), app.runtime.services.database
        run = await run_to_end(app, flow, uploaded)
        assert run.output["digest"] == uploaded["digest"]
        record, retention = await app.runtime.services.runs.get("default", run.id), Retention(store)
        assert await retention.remove([Archived(record, "archive", await retention.size_of(record))]) == 1
        left = await store.read("SELECT id, data FROM file_pieces LEFT JOIN files USING (tenant, content)")
        assert left == [(uploaded["fileId"], b"the same bytes")]
