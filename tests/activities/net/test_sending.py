"""A request goes out as it was meant, and again when its server says so."""

import asyncio
from email import message_from_bytes
from email.policy import HTTP
from random import Random

import pytest
from aiohttp import web

from sealflow.activities.net.http import _is_under, _parse
from tests.support.flows import chain, node
from tests.support.http import stand_in
from tests.support.stand_ins.knowledge import EMBEDDER
from tests.support.stand_ins.services import recording

SIGNED = "/f/a%40b%3Ac%7e+d//e?credential=key%2F2027%2fs3&d=a%3B%20b+c&ids[]=1&empty=&flag"
THROTTLED = (429, "slow down", {"Retry-After": "1"})


@pytest.fixture
async def service():
    async with recording() as recorder:
        yield recorder


def call(url, **data):
    return node("call", "http_request", url=url, **data)


@pytest.mark.parametrize("first", [SIGNED, "/relative", "/absolute"])
async def test_an_address_arrives_byte_for_byte_also_after_a_redirect(run_flow, first):
    async def handle(request):
        location = {"/relative": SIGNED, "/absolute": url + SIGNED}.get(request.path)
        return (
            web.Response(status=307, headers={"Location": location})
            if location
            else web.Response(text=request.raw_path)
        )

    async with stand_in(handle) as url:
        assert (await run_flow(chain(call("{{url}}")), {"url": url + first})).output["data"] == SIGNED


def test_any_valid_address_is_kept_and_only_what_cannot_stand_in_one_is_escaped():
    dice, pieces = Random(1), [*"aZ9-_~!$&'()*+,;=:@/", "%2F", "%3a", "%7E", "%20", "%25", "%C3%A9", "%FF"]
    for _ in range(500):
        target = "/" + "?".join("".join(dice.choices(pieces, k=6)) for _ in range(2))
        assert _parse(f"https://example.com{target}#part").raw_path_qs == target
    assert (
        str(_parse("https://Bücher.example/é 100%?q={a b}"))
        == "https://xn--bcher-kva.example/%C3%A9%20100%25?q=%7Ba%20b%7D"
    )


@pytest.mark.parametrize("path", ["/api/../admin", "/api/%2e%2E/admin", "/api/x/.%2e/../admin"])
def test_no_spelling_climbs_out_of_an_allowed_path(path):
    url = _parse(f"https://example.com{path}")
    assert (url.raw_path, _is_under(url, "https://example.com/api")) == ("/admin", False)


@pytest.mark.parametrize(
    ("content_type", "body", "sent"),
    [
        (
            "application/x-www-form-urlencoded",
            {"to": "{{names}}", "meta": {"n": 1, "on": True}, "none": None},
            b"to=Zo%C3%AB&to=a%26b&meta%5Bn%5D=1&meta%5Bon%5D=true",
        ),
        ("application/x-www-form-urlencoded", "{{input}}", b"names=Zo%C3%AB&names=a%26b"),
        ("application/x-ndjson", [{"a": 1}, {"b": "{{names.1}}"}], b'{"a":1}\n{"b":"a&b"}\n'),
        ("application/x-ndjson", "{{names}}", '"Zoë"\n"a&b"\n'.encode()),
        ("text/xml; charset=ISO-8859-1", "<a>{{names.0}} {{names.1}}</a>", b"<a>Zo\xeb a&amp;b</a>"),
        (None, None, b""),
    ],
)
async def test_a_body_is_written_as_its_type_has_it(run_flow, service, content_type, body, sent):
    headers = {"Content-Type": content_type} if content_type else {}
    await run_flow(chain(call(service.url, method="PUT", headers=headers, body=body)), {"names": ["Zoë", "a&b"]})
    [request] = service.requests
    assert (request.body, request.headers.get("Content-Type")) == (sent, content_type)


async def test_a_file_is_sent_as_a_part_or_as_the_whole_body(run_flow, service):
    save = node("save", "save_file", filename="a.csv", content="x,y")
    fields = {'the "note"': "{{trigger.note}}", "file": "{{steps.save}}", "logo": {"name": "b.png", "base64": "/w=="}}
    upload = call(service.url, method="POST", headers={"content-type": "multipart/form-data"}, body=fields)
    put = call(service.url, method="PUT", headers={"Content-Type": "text/csv"}, body="{{steps.save}}") | {"id": "put"}
    run = await run_flow(chain(save, upload, put), {"note": "é\r\n--x"})
    assert run.status == "completed", run.error
    form, whole = service.requests
    message = message_from_bytes(
        b"Content-Type: %b\r\n\r\n%b" % (form.headers["Content-Type"].encode(), form.body), policy=HTTP
    )
    parts = [(part.get_filename(), part.get_payload(decode=True)) for part in message.iter_parts()]
    assert parts == [(None, "é\r\n--x".encode()), ("a.csv", whole.body), ("b.png", b"\xff")]
    assert whole.body.strip().endswith(b"x,y")


@pytest.mark.parametrize(("content_type", "body"), [("text/xml", {"a": 1}), ("text/plain; charset=ascii", "é")])
async def test_a_body_that_its_type_cannot_carry_is_not_sent(run_flow, service, content_type, body):
    run = await run_flow(chain(call(service.url, method="POST", headers={"Content-Type": content_type}, body=body)))
    assert ("body" in run.error, service.requests) == (True, [])


async def test_a_throttled_request_is_sent_again_after_a_durable_wait(run_flow, settings):
    vectors = {"object": "list", "model": "m", "data": [{"object": "embedding", "index": 0, "embedding": [1.0]}]}
    async with recording() as payments, recording() as slack, recording() as embedder:
        await settings(SEALFLOW_EMBEDDING_MODEL=EMBEDDER, OPENAI_BASE_URL=embedder.url, OPENAI_API_KEY="a-long-key")
        payments.answers(THROTTLED, "ok")
        slack.answers(THROTTLED, "ok")
        embedder.answers(THROTTLED, vectors | {"usage": {"prompt_tokens": 1, "total_tokens": 1}})
        nodes = (
            call(payments.url, method="POST", atMostOnce=True),
            node("tell", "slack_message", webhookUrl=f"{slack.url}/hook", message="Hi"),
            node("embed", "embedding"),
        )
        runs = await asyncio.gather(*(run_flow(chain(one), {"text": "Hi"}) for one in nodes))
    assert [(run.status, len(run.of("wait_start"))) for run in runs] == [("completed", 1)] * 3
    assert [len(server.requests) for server in (payments, slack, embedder)] == [2, 2, 2]
    assert len({request.headers["Idempotency-Key"] for request in payments.requests}) == 1


async def test_a_throttled_batch_does_not_make_the_earlier_ones_be_paid_for_again(run_flow, settings, service):
    item = {"object": "embedding", "index": 0, "embedding": [1.0]}
    vectors = {"object": "list", "model": "m", "data": [item], "usage": {"prompt_tokens": 1, "total_tokens": 1}}
    await settings(SEALFLOW_EMBEDDING_MODEL=EMBEDDER, OPENAI_BASE_URL=service.url, OPENAI_API_KEY="a-long-key")
    service.answers(vectors, THROTTLED, vectors)
    assert (await run_flow(chain(node("embed", "embedding", batchSize=1)), {"chunks": ["a", "b"]})).output["count"] == 2
    assert [request.json["input"] for request in service.requests] == [["a"], ["b"], ["b"]]


@pytest.mark.parametrize(
    ("answers", "sent"),
    [
        ([(429, "", {"Retry-After": "0.01"})], 3),
        ([(429, "", {"Retry-After": "86400"})], 1),
        ([(303, "", {"Location": "/receipt"}), (429, "", {"Retry-After": "0"})], 2),
        ([(307, "", {"Location": "/new"}), (429, "", {"Retry-After": "0"})] * 3, 6),
    ],
)
async def test_it_gives_up_in_the_end_and_never_repeats_a_write_that_may_be_done(run_flow, service, answers, sent):
    service.answers(*answers)
    assert "429" in (await run_flow(chain(call(service.url, method="POST")))).error
    assert len(service.requests) == sent
