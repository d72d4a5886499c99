"""Documents to read, and stand-ins for an embedding provider and for Milvus."""

import asyncio
import io
import json
import re
import zlib
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import docx
import openpyxl
import pypdf
from aiohttp import web
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject, NumberObject

from tests.support.http import stand_in
from tests.support.stand_ins.models import KEY

EMBEDDER = "openai:text-embedding-3-small"
MILVUS_TOKEN = "root:a-milvus-password"


async def upload(api, name, data):
    data = data.encode() if isinstance(data, str) else data
    return (await api.ok("POST", "/api/files", params={"name": name}, data=io.BytesIO(data)))["file"]


def _saved(save):
    save(written := io.BytesIO())
    return written.getvalue()


def _dictionary(**members):
    kinds = {str: NameObject, int: NumberObject}
    return DictionaryObject(
        {NameObject(f"/{name}"): kinds.get(type(value), lambda same: same)(value) for name, value in members.items()}
    )


def pdf(*pages, password=None):
    """A page is its text, or None for a scan."""
    writer = pypdf.PdfWriter()
    for text in pages:
        page, drawing = writer.add_blank_page(595, 842), DecodedStreamObject()
        if text is None:
            scan = DecodedStreamObject()
            scan.update(
                _dictionary(Subtype="/Image", Width=1000, Height=1000, BitsPerComponent=1, ColorSpace="/DeviceGray")
            )
            scan.set_data(bytes(125_000))
            resources = _dictionary(XObject=_dictionary(Scan=writer._add_object(scan)))
        else:
            resources = _dictionary(
                Font=_dictionary(F=_dictionary(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica"))
            )
        drawing.set_data(b"/Scan Do" if text is None else f"BT /F 12 Tf 50 800 Td ({text}) Tj ET".encode())
        page.update(_dictionary(Resources=resources, Contents=writer._add_object(drawing)))
    if password:
        writer.encrypt(password, algorithm="AES-128")
    return _saved(writer.write)


def word(fill):
    fill(document := docx.Document())
    return _saved(document.save)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return _saved(book.save)


def bag_of_words(text):
    """Texts are as close as the words that they share."""
    vector = [0.0] * 255 + [0.01]
    for token in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(token.encode()) % 255] += 1
    return vector


@dataclass
class Embeddings:
    """OpenAI's `POST /v1/embeddings`."""

    url: str = ""
    texts: list = field(default_factory=list)
    stall_after: int | None = None

    @property
    def settings(self):
        return {"SEALFLOW_EMBEDDING_MODEL": EMBEDDER, "OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": KEY}

    async def handle(self, request):
        body = await request.json()
        assert (request.path, request.headers["Authorization"]) == ("/v1/embeddings", f"Bearer {KEY}")
        while self.stall_after is not None and len(self.texts) >= self.stall_after:
            await asyncio.sleep(0.05)
        self.texts += body["input"]
        data = [
            {"object": "embedding", "index": at, "embedding": bag_of_words(text)}
            for at, text in enumerate(body["input"])
        ]
        usage = {"prompt_tokens": 1000, "total_tokens": 1000}
        return web.json_response({"object": "list", "data": data, "model": body["model"], "usage": usage})


@asynccontextmanager
async def embedding_server():
    server = Embeddings()
    async with stand_in(server.handle) as server.url:
        yield server


class Milvus:
    """The part of its REST API, version 2, that a quickly set up collection needs."""

    def __init__(self):
        self.collections, self.indexed, self.loaded = {}, set(), set()

    async def handle(self, request):
        if request.headers.get("Authorization") != f"Bearer {MILVUS_TOKEN}":
            return web.json_response({"code": 1800, "message": "user hasn't authenticated"})
        body = await request.json()
        name, data = body["collectionName"], {}
        assert request.method == "POST" and re.fullmatch(r"[A-Za-z_]\w{0,254}", name)
        named = json.loads(body["filter"].removeprefix("id in ")) if "filter" in body else None
        match request.path.removeprefix("/v2/vectordb/"):
            case "collections/has":
                data = {"has": name in self.collections}
            case "collections/create":
                assert body["dimension"] > 1 and (body["metricType"], body["idType"]) == ("COSINE", "Int64")
                self.collections[name] = {}
                self.indexed.add(name)
                self.loaded.add(name)
            case "collections/describe":
                data = {"indexes": [{"fieldName": "vector"}] if name in self.indexed else []}
            case "indexes/create" if name not in self.indexed:
                self.indexed.add(name)
            case "collections/load" if name in self.indexed:
                self.loaded.add(name)
            case "collections/get_load_state":
                data = {"loadState": "LoadStateLoaded" if name in self.loaded else "LoadStateNotLoad"}
            case "entities/search" if name not in self.loaded:
                return web.json_response({"code": 101, "message": "collection not loaded"})
            case "collections/drop":
                del self.collections[name]
            case "entities/upsert":
                self.collections[name] |= {entity["id"]: entity["vector"] for entity in body["data"]}
            case "entities/delete":
                self.collections[name] = {key: one for key, one in self.collections[name].items() if key not in named}
            case "entities/search":
                assert body["annsField"] == "vector" and body["limit"] <= 16_384
                hits = [
                    {"id": key, "distance": sum(a * b for a, b in zip(vector, body["data"][0], strict=True))}
                    for key, vector in self.collections[name].items()
                    if named is None or key in named
                ]
                data = sorted(hits, key=lambda hit: -hit["distance"])[: body["limit"]]
            case _:
                raise web.HTTPNotFound
        return web.json_response({"code": 0, "data": data})
