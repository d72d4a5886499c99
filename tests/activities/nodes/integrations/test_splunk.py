import pytest

JOB = "/services/search/jobs/17.1"


@pytest.fixture
def splunk(service):
    """A job that passes through `states`, and has five results that come two at a time."""
    service.states, service.results = ["QUEUED", "RUNNING", "DONE"], f"{JOB}/results"

    def answer(received):
        assert (received.headers["Authorization"], received.query["output_mode"]) == ("Bearer a-splunk-token", "json")
        if received.path == JOB:
            state = service.states.pop(0) if len(service.states) > 1 else service.states[0]
            return {"entry": [{"content": {"dispatchState": state, "resultCount": 5, "messages": ["why"]}}]}
        if received.path == f"{JOB}/results" and service.results != received.path:
            return 404, {"messages": [{"type": "ERROR", "text": "Not Found"}]}
        if received.path == service.results:
            offset, count = int(received.query["offset"]), min(2, int(received.query["count"]))
            return {"results": [{"n": number} for number in range(5)[offset : offset + count]]}
        return 201, {"sid": "17.1"}

    service.answer = answer
    return {"host": service.url, "token": "Bearer a-splunk-token", "operation": "search"}


@pytest.mark.parametrize("job", [JOB, "/services/search/v2/jobs/17.1"])
async def test_a_search_is_started_once_awaited_and_read_page_by_page(tenant, service, splunk, job):
    service.results = f"{job}/results"
    run = await tenant.run_node("splunk_search", spl="index=main", maxResults=3, **splunk)
    (warning,), output = run.of("node_warning"), run.output
    assert "only 3 of the search's 5 results" in warning["message"]
    events = [{"n": 0}, {"n": 1}, {"n": 2}]
    assert output == {"jobId": "17.1", "events": events, "eventCount": 3, "earliestTime": "-15m", "latestTime": "now"}
    (started,) = (request.form for request in service.requests if request.method == "POST")
    assert (started["search"], started["earliest_time"]) == ("search index=main", "-15m")


@pytest.mark.parametrize(
    ("spl", "value", "search"),
    [
        ("host={{v}}", "web-1", "search host=web-1"),
        ("host={{v}}", 'a" | stats count', r'search host="a\" | stats count"'),
        ('| tstats where a="x {{v}}"', 'b\\"', r'| tstats where a="x b\\\""'),
        ("a {{v}} b", "OR", 'search a "OR" b'),
        ("{{v}}", "search a | head", "search a | head"),
    ],
)
async def test_a_value_in_a_search_is_one_term(tenant, service, splunk, spl, value, search):
    service.states = ["DONE"]
    await tenant.output_of("splunk_search", {"v": value}, spl=spl, **splunk)
    assert service.requests[0].form["search"] == search


async def test_a_search_that_fails_says_why_and_one_that_is_slow_is_cancelled(tenant, service, splunk):
    service.states = ["FAILED", "RUNNING"]
    assert 'FAILED: ["why"]' in await tenant.error_of("splunk_search", spl="a", **splunk)
    assert "timed out after 200 ms" in await tenant.error_of("splunk_search", spl="a", timeout=200, **splunk)
    assert (service.requests[-1].path, service.requests[-1].form) == (f"{JOB}/control", {"action": "cancel"})


async def test_a_notable_event_is_acknowledged(tenant, service, splunk):
    service.answers({"success": True}, {"success": False, "message": "no such event"})
    data = splunk | {"operation": "alert_ack", "notableId": "n@@1", "comment": "seen"}
    assert await tenant.output_of("splunk_search", **data) == {"ok": True, "notableId": "n@@1"}
    (sent,) = service.requests
    assert (sent.path, sent.form) == (
        "/services/notable_update",
        {"ruleUIDs": "n@@1", "status": "2", "comment": "seen"},
    )
    assert "no such event" in await tenant.error_of("splunk_search", **data)


async def test_a_notable_event_is_created_through_the_collector(tenant, service, splunk):
    service.answers({"text": "Success", "code": 0, "ackId": 3}, {"text": "Incorrect index", "code": 7})
    data = splunk | {"operation": "notable_create", "event": '{"title": "{{v}}"}'}
    assert await tenant.output_of("splunk_search", {"v": 'a "b"'}, **data) == {"ok": True, "eventId": 3}
    (sent,) = service.requests
    assert (sent.path, "X-Splunk-Request-Channel" in sent.headers) == ("/services/collector/event", True)
    assert sent.json == {"event": {"title": 'a "b"'}, "index": "notable", "sourcetype": "stash"}
    assert "notable_create_success" in await tenant.error_of("splunk_search", {"v": "a"}, **data)
