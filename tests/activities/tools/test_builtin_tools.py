import pytest

from tests.support.stand_ins.services import recording

KEY = "a-key-of-the-provider"
PAGE = """<html><head><meta charset="windows-1252"><title> Café </title><style>p {}</style></head>
<body><script>hidden()</script><h1>Menu</h1><p>Crème for snake_case, <a href="/x">here</a></p></body></html>"""


def read(tenant, url, **more):
    return tenant.run_node("builtin_tool", tool="read_web_page", arguments={"url": url, **more})


async def test_a_page_is_read_as_text_in_its_own_encoding(tenant, service):
    service.answers((200, PAGE.encode("cp1252"), {"Content-Type": "text/html"}))
    page = (await read(tenant, service.url)).output
    assert (page["title"], page["truncated"]) == ("Café", False)
    assert page["content"] == "# Menu\n\nCrème for snake_case, [here](/x)"
    cut = (await read(tenant, service.url, maxCharacters=6)).output
    assert (cut["content"], cut["truncated"]) == ("# Menu", True)


async def test_a_page_of_unclosed_tags_is_still_read(tenant, service):
    service.answers((200, "<b>x" * 3000, {"Content-Type": "text/html"}))
    assert (await read(tenant, service.url)).output["content"].count("x") == 3000


async def test_what_is_not_text_is_refused(tenant, service):
    service.answers((200, b"%PDF-1.7", {"Content-Type": "application/pdf"}))
    assert "application/pdf, and not text" in (await read(tenant, service.url)).error


async def test_a_page_cannot_redirect_past_the_outbound_guard(tenant, service, settings):
    await settings(SEALFLOW_ALLOW_HOSTS=service.url.removeprefix("http://"))
    async with recording() as other:
        service.answers((302, "", {"Location": other.url}))
        assert "SEALFLOW_ALLOW_HOSTS" in (await read(tenant, service.url)).error
    assert not other.requests


async def test_a_reader_service_may_fetch_the_page_instead(tenant, service):
    await tenant.connect("read_web_page", kind="provider", provider="jina", baseUrl=service.url, apiKey=KEY)
    service.answers({"code": 200, "data": {"title": "T", "url": f"{service.url}/page", "content": "Text"}})
    assert (await read(tenant, f"{service.url}/page")).output["content"] == "Text"
    (sent,) = service.requests
    assert (sent.json, sent.headers["Authorization"]) == ({"url": f"{service.url}/page"}, f"Bearer {KEY}")


@pytest.mark.parametrize(
    ("provider", "path", "header", "query", "reply"),
    [
        (
            *("google", "/customsearch/v1", "X-Goog-Api-Key", {"num": "1"}),
            {"items": [{"title": "T", "link": "U", "snippet": "S"}]},
        ),
        (
            *("brave", "/res/v1/web/search", "X-Subscription-Token", {"count": "1", "text_decorations": "false"}),
            {"web": {"results": [{"title": "T", "url": "U", "description": "S"}]}},
        ),
        (
            *("searxng", "/search", "Authorization", {"format": "json", "count": "1"}),
            {"results": [{"title": "T", "url": "U", "content": "S"}, {"title": "one too many"}]},
        ),
    ],
)
async def test_each_search_provider_gives_the_same_results(tenant, service, provider, path, header, query, reply):
    await tenant.connect(
        "web_search", kind="provider", provider=provider, baseUrl=service.url, apiKey=KEY, options={"cx": "1"}
    )
    service.answers(reply, {})
    found = await tenant.output_of("builtin_tool", {"query": "a&b", "count": 1}, tool="web_search")
    assert found["results"] == [{"title": "T", "url": "U", "snippet": "S"}]
    (sent,) = service.requests
    assert (sent.path, dict(sent.query)) == (path, {"q": "a&b", "cx": "1", **query})
    assert sent.headers[header].endswith(KEY)
    assert (await tenant.output_of("builtin_tool", {"query": "nothing"}, tool="web_search"))["results"] == []


async def test_a_search_without_a_provider_says_how_to_add_one(tenant):
    error = await tenant.refusal_of("builtin_tool", tool="web_search")
    assert "no connection 'web_search'. Fix: add it with `sealflow connections set`" in error


async def test_an_image_comes_as_a_url_or_as_a_stored_file(tenant, service):
    await tenant.connect(
        "art", kind="provider", provider="openai", baseUrl=service.url, apiKey=KEY, options={"model": "m"}
    )
    service.answers({"data": [{"url": "U", "revised_prompt": "a fine cat"}]}, {"data": [{"b64_json": "AAAA"}]})
    data = {"tool": "text_to_image", "connection": "art", "arguments": {"prompt": "a cat"}}
    assert await tenant.output_of("builtin_tool", **data) == {"url": "U", "prompt": "a fine cat"}
    assert (service.requests[0].path, service.requests[0].json) == (
        "/images/generations",
        {"model": "m", "prompt": "a cat"},
    )
    stored = await tenant.output_of("builtin_tool", **data)
    assert (stored["mimeType"], stored["url"]) == ("image/png", f"/api/files/{stored['fileId']}/content")
    assert (await tenant.api.send("GET", stored["url"])).body == bytes(3)


@pytest.mark.parametrize(
    ("provider", "header", "body", "reply"),
    [
        ("serper", "X-API-KEY", {"q": "a", "num": 5}, {"organic": [{"title": "T", "link": "U", "snippet": "S"}]}),
        (
            "tavily",
            "Authorization",
            {"query": "a", "max_results": 5},
            {"results": [{"title": "T", "url": "U", "content": "S"}]},
        ),
    ],
)
async def test_a_search_may_be_posted(tenant, service, provider, header, body, reply):
    await tenant.connect("web_search", kind="provider", provider=provider, baseUrl=service.url, apiKey=KEY)
    service.answers(reply)
    found = await tenant.output_of("builtin_tool", {"query": "a"}, tool="web_search")
    (sent,) = service.requests
    assert found["results"] == [{"title": "T", "url": "U", "snippet": "S"}]
    assert (sent.path, sent.json, sent.headers[header].endswith(KEY)) == ("/search", body, True)


async def test_a_refusal_from_google_names_what_replaces_it(tenant, service):
    await tenant.connect("web_search", kind="provider", provider="google", baseUrl=service.url, apiKey=KEY)
    service.answers((403, ""))
    assert "use `serper`" in await tenant.error_of("builtin_tool", {"query": "a"}, tool="web_search")
