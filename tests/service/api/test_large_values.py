import asyncio
import json
import threading

import pytest

from sealflow import tool
from sealflow.activities.masking import Masker
from sealflow.flows.documents import parse_json
from sealflow.flows.errors import SealflowError
from sealflow.flows.limits import Limits
from sealflow.service.api import routing
from sealflow.service.audit import traces
from tests.support.flows import call, chain, node

ROWS = [{"id": number, "share": number / 7, "name": f"r\u00f6w {number}"} for number in range(8000)]
TOKEN = "tok-5f2c9a7d41e8b3065f2c9a7d"


@tool
def large_login():
    return {"rows": ROWS, "access_token": TOKEN, "note": f"use {TOKEN}"}


def held(monkeypatch, owner, name):
    """Hold each call of a function until released. Were it called on the event loop, the test could not go on."""
    original, entered, released = getattr(owner, name), threading.Event(), threading.Event()

    def waiting(*arguments):
        if len(str(arguments)) > 200_000:
            entered.set()
            assert released.wait(20)
        return original(*arguments)

    monkeypatch.setattr(owner, name, waiting)
    return entered, released


@pytest.mark.parametrize(("owner", "name"), [(routing, "parse_json"), (Masker, "data")])
async def test_the_api_answers_while_a_large_value_is_parsed_or_masked(api, monkeypatch, owner, name):
    flow_id = await api.save(chain(call("login", "large_login", {})))
    entered, released = held(monkeypatch, owner, name)
    starting = asyncio.create_task(api.start(flow_id, {"rows": ROWS}))
    assert await asyncio.to_thread(entered.wait, 20)
    assert (await api.send("GET", "/health")).status == 200
    released.set()
    run = await api.finished(run_id := await starting)
    assert (run["input"], run["output"]["rows"]) == ({"rows": ROWS}, ROWS)
    assert TOKEN.encode() not in await api.trace(run_id)


@pytest.mark.parametrize("last", ["1e999", "NaN", '{"a":1,"a":2}', '"\\ud800"', "123456789012345678901.0", "-0.0"])
async def test_a_thread_reads_a_large_text_as_the_loop_does(last):
    def read():
        try:
            return repr(parse_json(f"[{json.dumps(ROWS)},{last}]", "it", Limits()))
        except SealflowError as error:
            return str(error)

    assert await asyncio.to_thread(read) == read()


async def test_readers_of_a_tenants_large_run_take_turns_and_hold_up_no_small_one(api, monkeypatch):
    flow_id = await api.save(chain(node("copy", "transform")))
    text = "\u00e9" * 1_200_000
    large, small = [(await api.finished(await api.start(flow_id, {"text": one})))["id"] for one in (text, "x")]
    original, reading, released = traces.checked_pages, [], asyncio.Event()
    most = 0

    async def counted(services, run, *rest):
        nonlocal most
        if run.id == large:
            reading.append(run)
            most = max(most, len(reading))
            await released.wait()
        async for page in original(services, run, *rest):
            yield page
        if run.id == large:
            reading.pop()

    monkeypatch.setattr(traces, "checked_pages", counted)
    path = f"/api/workflows/executions/{large}"
    paths = [path, path, f"{path}/logs", f"{path}/report", f"/api/workflows/{flow_id}/executions/{large}"]
    reads = asyncio.gather(*(api.send("GET", one) for one in paths))
    for _ in range(5):
        assert (await api.execution(small))["output"] == {"text": "x"}
    released.set()
    replies = await reads
    assert ([reply.status for reply in replies], most) == ([200] * 5, 1)
    assert replies[0].json["execution"]["output"] == {"text": text}
    assert replies[2].json["logs"][-1]["message"] == "run completed"
