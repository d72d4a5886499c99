import asyncio
import random
from functools import partial

import pytest
from aiohttp import web

from sealflow import Sealflow
from tests.support.connections import Tenant
from tests.support.flows import chain, node
from tests.support.http import stand_in
from tests.support.people import new_tenant
from tests.support.processes import SETTINGS, Server
from tests.support.runs import eventually, run_to_end
from tests.support.servers.cross_encoder import write_cross_encoder
from tests.support.stand_ins.knowledge import EMBEDDER, MILVUS_TOKEN, Milvus, pdf, upload

BASE = "/api/knowledge-bases/help"


async def add(api, **document):
    return await api.ok("POST", f"{BASE}/documents", document)


async def search(api, query, **options):
    return (await api.ok("POST", f"{BASE}/search", {"query": query, **options}))["results"]


async def sources(api, query, **options):
    return [result["source"] for result in await search(api, query, **options)]


async def test_the_local_model_finds_a_passage_by_its_meaning_and_names_its_place(tenant, local_model):
    file = await upload(
        tenant.api, "policy.pdf", pdf("The office opens at nine.", "Refunds are paid within five days.")
    )
    await tenant.output_of("knowledge_ingest", {"file": file}, collection="docs")
    best = (await tenant.output_of("knowledge_search", query="when do I get my money back?"))["results"][0]
    assert (best["source"], best["place"], best["digest"]) == ("policy.pdf", "page 2", file["digest"])
    assert (await tenant.output_of("rag_query", collection="docs", query="volcanoes of Iceland"))["results"] == []
    found = await tenant.output_of("file_retrieval", {"USER_FILE": [file]}, query="getting money back", maxResults=1)
    assert found["content"] == "[1] policy.pdf, page 2\nRefunds are paid within five days."


async def test_ingesting_again_replaces_and_never_duplicates(tenant, embedder):
    api = tenant.api
    await asyncio.gather(*(add(api, source="a", content="\n\nThe price is {{ten}} euros") for _ in range(3)))
    [found] = await search(api, "price")
    assert (found["content"], found["place"]) == ("The price is {{ten}} euros", "line 3")
    embedded = len(embedder.texts)
    assert not (await add(api, source="a", content="\n\nThe price is {{ten}} euros"))["sources"][0]["changed"]
    assert len(embedder.texts) == embedded
    assert (await add(api, source="a", content="The price is twelve euros"))["sources"][0]["replaced"]
    assert [result["content"] for result in await search(api, "price")] == ["The price is twelve euros"]
    await api.ok("DELETE", f"{BASE}/documents?source=a")
    assert await search(api, "price") == []


async def test_texts_without_a_name_do_not_replace_one_another(tenant, embedder):
    for text in ("the first thing learnt", "the second thing learnt", "the first thing learnt"):
        await tenant.output_of("knowledge_ingest", {"content": text})
    uploaded = await tenant.output_of("file_upload", content="one thing " * 10, chunkSize=60, chunkOverlap=0)
    assert uploaded["chunkCount"] == 2
    assert (await tenant.output_of("knowledge_search", query="thing", topK=9))["resultCount"] == 4
    assert (await tenant.output_of("data_query", {"query": "second"}, collection="shared", limit=1))["results"][0][
        "content"
    ] == "the second thing learnt"


async def test_no_search_crosses_tenants(tenant, embedder):
    other = Tenant(new_tenant(tenant.api))
    await add(tenant.api, source="ours", content="the launch code is blue")
    assert (await other.api.send("POST", f"{BASE}/search", {"query": "launch"})).status == 404
    assert (await other.output_of("knowledge_search", query="launch code"))["results"] == []
    await add(other.api, source="theirs", content="the launch party is late")
    for strategy in ("hybrid", "vector", "fulltext"):
        assert await sources(other.api, "launch code", strategy=strategy) == ["theirs"]


async def test_a_collection_refuses_another_model(tenant, embedder, settings):
    await add(tenant.api, source="a", content="made with the small model")
    large = "openai:text-embedding-3-large"
    assert EMBEDDER in await tenant.error_of(
        "knowledge_ingest", collection="help", content="some more text", model=large
    )
    assert (await tenant.api.send("PUT", BASE, {"embeddingModel": large})).status == 400
    await settings(SEALFLOW_EMBEDDING_MODEL=large)
    run = await tenant.run_node("knowledge_search", query="small")
    assert run.of("model_usage")[0]["model"] == "text-embedding-3-small" and run.of("model_usage")[0]["cost"] > 0
    assert "SEALFLOW_LOCAL_MODELS" in await tenant.error_of("embedding", {"text": "x"}, model="local:someone/else")


async def test_filters_apply_before_the_best_are_chosen(tenant, embedder):
    await add(tenant.api, source="many", content="printer jam. " * 4000, metadata={"year": 2020, "tags": ["old"]})
    await add(
        tenant.api, source="one", content="a printer and other things", metadata={"year": 2024, "tags": ["a", "b"]}
    )
    for filters in ({"year": {"gte": 2021}}, {"tags": "b"}, {"source": ["one"]}, {"year": {"$ne": 2020}, "no": None}):
        assert await sources(tenant.api, "printer jam", filters=filters) == ["one"]
    refused = await tenant.api.send("POST", f"{BASE}/search", {"query": "x", "filters": {"year": {"near": 1}}})
    assert "use one of eq" in refused.json["error"]


async def test_retrieval_has_a_threshold_for_each_kind_a_pipeline_and_a_budget(tenant, embedder):
    await add(tenant.api, source="faq", pairs=[{"question": f"reset password {n}", "answer": "Ask"} for n in range(90)])
    await add(tenant.api, source="guide", content="To reset a forgotten password open the settings page")

    async def retrieve(**data):
        return await tenant.output_of("knowledge_retrieval", query="reset password", strategy="vector", **data)

    assert {result["kind"] for result in (await retrieve())["results"]} == {"qa"}
    assert [result["source"] for result in (await retrieve(qaThreshold=0.99))["results"]] == ["guide"]
    assert (await retrieve(qaThreshold=0.99, documentThreshold=0.9))["results"] == []
    piped = await retrieve(pipeline=True, maxResults=3)
    assert len(piped["queries"]) > 1 and len({result["content"] for result in piped["results"]}) == 3
    trimmed = await retrieve(maxResults=50, maxTokens=40)
    assert trimmed["trimmed"] and 0 < len(trimmed["content"]) <= 120
    assert not (await retrieve(maxResults=90, model="openai:gpt-4.1-mini"))["trimmed"]


async def test_vectors_are_stored_once_and_can_be_deleted(tenant, embedder):
    def flow(**data):
        return chain(node("embed", "embedding", batchSize=2), node("store", "vector_store", collection="help", **data))

    texts = {"chunks": [{"content": "red apples"}, "green pears", "blue plums"]}
    for _ in range(2):
        assert (await tenant.run(flow(metadata={"shop": 1}), texts)).output["stored"] == 3
    assert (await search(tenant.api, "pears", strategy="vector"))[0]["content"] == "green pears"
    assert (await tenant.run(flow(operation="delete"), {"text": "green pears"})).output["deleted"] == 1
    assert sorted(result["content"] for result in await search(tenant.api, "pears")) == ["blue plums", "red apples"]
    wrong = {"vectors": [[1, 2]], "texts": ["short"], "model": EMBEDDER}
    assert "256 dimensions, not 2" in await tenant.error_of("vector_store", wrong, collection="help")


async def test_a_search_sees_exactly_what_the_changes_so_far_have_left(tenant, embedder):
    chance, kept, vocabulary = random.Random(7), {}, ["alpha", "bravo", "charlie", "delta", "foxtrot"]
    for _ in range(25):
        name = f"s{chance.randrange(6)}"
        if name in kept and chance.random() < 0.3:
            await tenant.api.ok("DELETE", f"{BASE}/documents?source={name}")
            del kept[name]
        else:
            kept[name] = chance.sample(vocabulary, 2)
            await add(tenant.api, source=name, content=" ".join(kept[name]))
        wanted = chance.choice(vocabulary)
        found = await sources(tenant.api, wanted, strategy="fulltext", limit=99)
        assert sorted(found) == sorted(name for name in kept if wanted in kept[name])


async def test_milvus_holds_the_vectors_of_a_base_that_names_it(tenant, embedder):
    api, milvus = tenant.api, Milvus()
    async with stand_in(milvus.handle) as url:
        await tenant.connect("zz", kind="http", baseUrl=url, auth={"type": "bearer", "token": MILVUS_TOKEN})
        await api.ok("PUT", BASE, {"milvus": "zz"})
        for source, content in (("a", "old words here"), ("a", "apples and pears"), ("b", "trains and buses")):
            await add(api, source=source, content=content)
        assert [len(vectors) for vectors in milvus.collections.values()] == [2]
        assert await sources(api, "trains", strategy="vector") == ["b", "a"]
        assert await sources(api, "trains", filters={"source": "a"}) == ["a"]
        for lost in ([milvus.loaded], [milvus.loaded, milvus.indexed]):
            for names in lost:
                names.clear()
            assert await sources(api, "trains", strategy="vector") == ["b", "a"]
        await api.ok("DELETE", BASE)
        assert milvus.collections == {}


async def test_a_node_waits_durably_when_milvus_throttles_it(tenant, embedder):
    milvus, throttled = Milvus(), {"upsert", "search"}

    async def handle(request):
        if (action := request.path.rpartition("/")[2]) in throttled:
            throttled.remove(action)
            return web.Response(status=429, headers={"Retry-After": "1"})
        return await milvus.handle(request)

    async with stand_in(handle) as url:
        await tenant.connect("zz", kind="http", baseUrl=url, auth={"type": "bearer", "token": MILVUS_TOKEN})
        await tenant.api.ok("PUT", BASE, {"milvus": "zz"})
        added = await tenant.run_node("knowledge_ingest", collection="help", content="trains and buses")
        found = await tenant.run_node("knowledge_search", collection="help", query="trains")
    assert [(run.error, len(run.of("wait_start"))) for run in (added, found)] == [(None, 1)] * 2
    assert "trains and buses" in str(found.output)


async def test_an_ingest_waits_durably_for_a_later_batch_and_pays_for_each_once(tenant, settings):
    sizes = []

    async def handle(request):
        sizes.append(len((await request.json())["input"]))
        if len(sizes) == 2:
            return web.json_response({}, status=429, headers={"Retry-After": "1"})
        data = [{"object": "embedding", "index": at, "embedding": [1.0, 0.0]} for at in range(sizes[-1])]
        usage = {"prompt_tokens": 1, "total_tokens": 1}
        return web.json_response({"object": "list", "model": "m", "data": data, "usage": usage})

    async with stand_in(handle) as url:
        await settings(SEALFLOW_EMBEDDING_MODEL=EMBEDDER, OPENAI_BASE_URL=url, OPENAI_API_KEY="a-long-key")
        pairs = [{"question": f"question {n}", "answer": "yes"} for n in range(66)]
        run = await tenant.run_node("knowledge_ingest", collection="help", pairs=pairs)
    assert (run.error, len(run.of("wait_start")), sizes) == (None, 1, [64, 2, 2])


async def test_an_ingest_shows_its_progress_and_resumes_after_a_kill(tmp_path, database, embedder):
    embedder.stall_after, pairs = 128, [{"question": f"question {n}", "answer": "yes"} for n in range(200)]
    async with Server(tmp_path / "data", **database(), **embedder.settings) as server:
        started = await server.api.ok("POST", f"{BASE}/documents?async=true", {"source": "faq", "pairs": pairs})

        async def is_stalled():
            listed = (await server.api.send("GET", f"{BASE}/documents")).json.get("documents")
            return listed and (listed[0]["status"], listed[0]["chunksDone"]) == ("ingesting", 128)

        await eventually(is_stalled)
        assert await search(server.api, "question", strategy="fulltext") == []
        await server.restart()
        embedder.stall_after = None
        assert (await server.api.finished(started["executionId"]))["output"]["chunksIngested"] == 200
        assert embedder.texts == [pair["question"] for pair in pairs]
        assert (await server.api.ok("GET", BASE))["knowledgeBase"]["count"] == 200
        assert b'"done":200,"total":200' in await server.api.trace(started["executionId"])


async def test_postgresql_searches_without_pgvector_and_uses_it_once_it_can(tmp_path, postgres, embedder):
    if not postgres.has_pgvector:
        pytest.skip("this PostgreSQL has no pgvector")
    database = postgres.new_database()
    role = database.database
    database.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'plain'; ALTER DATABASE {role} OWNER TO {role}")
    plain = {"SEALFLOW_DATABASE_URL": f"postgresql://{role}:plain@127.0.0.1:{database.port}/{role}"}
    indexes = "SELECT 1 FROM pg_indexes WHERE indexdef LIKE '%hnsw%'"
    for has_extension in (False, True):
        async with Sealflow(tmp_path / "data", settings=SETTINGS | embedder.settings | plain) as app:
            for text in () if has_extension else ("apples and pears", "trains and buses"):
                await run_to_end(app, chain(node("add", "knowledge_ingest", content=text)))
            run = await run_to_end(app, chain(node("find", "rag_query", query="trains")))
            assert [result["content"] for result in run.output["results"]] == ["trains and buses"]
            if has_extension:
                ((key,),) = database.sql("SELECT key FROM collections")
                await eventually(partial(database.sql, f"SELECT 1 FROM sealflow_vectors.collection_{key} OFFSET 1"))
                again = await run_to_end(app, chain(node("find", "rag_query", query="trains")))
                assert again.output == run.output
        assert bool(database.sql(indexes)) == has_extension
        database.sql("CREATE EXTENSION IF NOT EXISTS vector")


async def test_a_cross_encoder_that_cannot_be_loaded_fails_and_is_not_replaced_by_bm25(tenant, settings):
    await settings(SEALFLOW_RERANK_MODEL="not-a-model")
    error = await tenant.error_of("rerank", {"results": ["a cat"]}, query="cat", method="cross-encoder")
    assert "not-a-model could not be loaded" in error


async def test_the_cross_encoder_gives_the_scores_that_its_makers_publish(tenant, settings, embedder, tmp_path):
    await asyncio.to_thread(write_cross_encoder, tmp_path / "Xenova/ms-marco-MiniLM-L-6-v2")
    await settings(SEALFLOW_MODEL_FOLDER=str(tmp_path))
    query, museums = "How many people live in Berlin?", "Berlin is well known for its museums."
    answer = "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers."
    given = {"results": [museums, "too long " * 2000, answer]}
    ranked = await tenant.output_of("rerank", given, query=query, method="cross-encoder", topN=2)
    assert [chunk["content"] for chunk in ranked["chunks"]] == [answer, museums]
    assert [chunk["rerankScore"] for chunk in ranked["chunks"]] == pytest.approx([8.607, -4.320], abs=0.01)

    for text in (answer, "Many people like live music in Berlin."):
        await add(tenant.api, content=text)
    for reranker, is_best in (("lexical", False), ("cross-encoder", True)):
        found = await tenant.output_of("knowledge_retrieval", query=query, pipeline=True, reranker=reranker)
        assert (found["results"][0]["content"] == answer) == is_best


async def test_a_provider_is_not_sent_more_texts_at_once_than_it_takes(tenant, embedder):
    texts = [f"text {number}" for number in range(600)]
    run = await tenant.run_node("embedding", {"chunks": texts}, batchSize=2048)
    assert (len(run.of("model_usage")), run.output["count"], embedder.texts) == (2, 600, texts)


async def test_a_broad_filter_holds_even_where_it_rules_out_all_that_is_nearest(tenant, embedder, monkeypatch):
    monkeypatch.setattr("sealflow.activities.knowledge.search.collection._MOST_CANDIDATES", 200)
    async with stand_in(Milvus().handle) as url:
        await tenant.connect("zz", kind="http", baseUrl=url, auth={"type": "bearer", "token": MILVUS_TOKEN})
        await tenant.api.ok("PUT", BASE, {"milvus": "zz"})
        for source, words, count in (("near", "red apples", 170), ("far", "red trains", 100)):
            await add(tenant.api, source=source, pairs=[{"question": words, "answer": "yes"}] * count)
        for source in ("near", "far"):
            assert await sources(tenant.api, "apples", strategy="vector", filters={"source": source}) == [source] * 5
