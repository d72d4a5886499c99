"""Times searches of a large knowledge base, how much of the best they find, and what an ingest costs.

    python -m benchmarks.knowledge [CHUNKS]

It uses SQLite, or the database of SEALFLOW_DATABASE_URL. Words follow Zipf's law, and vectors lie in clusters.
"""

import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np
import uvloop

from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.bases import knowledge_bases, open_indexed
from sealflow.activities.knowledge.search.index import as_matrix
from sealflow.activities.models.local import embed_locally
from sealflow.activities.services import Services
from sealflow.settings.config import Config
from sealflow.settings.model import DEFAULT_EMBEDDER
from sealflow.store.knowledge.filters import conditions_in
from sealflow.store.knowledge.sources import Chunk

DIMENSIONS, WORDS_IN_A_CHUNK, CHUNKS_IN_A_SOURCE, SEARCHES = 384, 120, 1000, 101
chance = np.random.default_rng(0)
VOCABULARY = np.array(["".join(letters) for letters in chance.choice(list("abcdefghijklmnop"), (50_000, 6))])
TOPICS = chance.normal(size=(1000, DIMENSIONS))


def text(words):
    return " ".join(VOCABULARY[chance.zipf(1.1, words) % len(VOCABULARY)].tolist())


async def made_up_vectors(start, end):
    return chance.choice(TOPICS, end - start) + chance.normal(size=(end - start, DIMENSIONS))


async def timed(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def fill(indexed, name, count, vectors, **metadata):
    chunks = [Chunk(text(WORDS_IN_A_CHUNK), "", metadata) for _ in range(count)]
    return await timed(indexed.add(name, name, chunks, vectors, "source", lambda *_: None))


async def measure_searches(services, bases, name):
    async def search(words, by_vector, filters):
        vector = (await made_up_vectors(0, 1))[0] if by_vector else None
        indexed = await open_indexed(services, await bases.get(name))
        assert await indexed.search(words, vector, 10, conditions_in(filters), {"document": 0})

    print(f"first search, which loads the index: {await timed(search(text(6), True, None)):.2f} s")
    kinds = {"vector": (0, True, None), "full text": (6, False, None), "hybrid": (6, True, None)}
    kinds |= {"hybrid, 5% allowed": (6, True, {"group": 0}), "hybrid, 95% allowed": (6, True, {"group": {"ne": 0}})}
    for label, (words, *rest) in kinds.items():
        began = time.process_time()
        times = [1000 * await timed(search(text(words), *rest)) for _ in range(SEARCHES)]
        spread = f"median {statistics.median(times):.1f} ms, 95% under {np.percentile(times, 95):.1f} ms"
        print(f"{label}: {spread}, {1000 * (time.process_time() - began) / SEARCHES:.1f} ms of processor time")
    await fill(await open_indexed(services, await bases.get(name)), "one more", 10, made_up_vectors)
    print(f"first search after a change: {1000 * await timed(search(text(6), True, None)):.0f} ms")


async def measure_recall(indexed):
    """Of the ten nearest chunks, as numpy finds them among all that the filter allows."""
    for label, filters in {"no filter": None, "5% allowed": {"group": 0}, "95% allowed": {"group": {"ne": 0}}}.items():
        conditions, found = conditions_in(filters), 0
        rows = await indexed.chunks.for_index(await indexed.chunks.keys(conditions), vectors=True)
        keys, vectors = np.array([row[0] for row in rows]), as_matrix([row[2] for row in rows])
        for query in await made_up_vectors(0, SEARCHES):
            hits = await indexed.search("", query, 10, conditions, {"document": 0})
            found += np.isin([hit.chunk.key for hit in hits], keys[np.argsort(vectors @ query)[-10:]]).sum()
        print(f"recall at 10, {label}: {found / SEARCHES / 10:.1%}")


async def measure_model(services):
    texts = ["The parcel left the warehouse on time and reached the customer two days later. " * 10] * 64
    try:
        await embed_locally(services.resources, DEFAULT_EMBEDDER, texts[:1], is_query=False)
    except NodeError as error:
        print(f"the embedding model was not timed: {error}")
        return
    seconds = await timed(embed_locally(services.resources, DEFAULT_EMBEDDER, texts, is_query=False))
    print(f"the local embedding model alone: {len(texts) / seconds:,.0f} chunks a second")


async def main(count):
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path(__file__).parent) as folder:
        services = Services(Config.load(folder))
        bases, name = knowledge_bases(services, "benchmark"), uuid.uuid4().hex
        indexed, seconds = await open_indexed(services, await bases.ensure(name, "made up", {})), 0
        for number in range(count // CHUNKS_IN_A_SOURCE):
            seconds += await fill(indexed, f"source {number}", CHUNKS_IN_A_SOURCE, made_up_vectors, group=number % 20)
        print(f"ingest of {count:,} chunks without the model: {count / seconds:,.0f} chunks a second")
        await measure_searches(services, bases, name)
        await measure_recall(await open_indexed(services, await bases.get(name)))
        await measure_model(services)
        await indexed.clear()
        await services.database.write(lambda transaction: bases.remove(indexed.collection, transaction))
        await services.close()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]) if sys.argv[1:] else 100_000))
