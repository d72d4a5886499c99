"""`sealflow.testing`, as a user's tests use it."""

import asyncio
import runpy
import socket
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, SecretStr

from sealflow import NodeError, NotFound, SealflowError, Unavailable, tool
from sealflow.flows.values import epoch_of
from sealflow.testing import InMemorySealflow, Response, ToolCall
from sealflow.tracing.lines import timestamp
from tests.support.flows import call, chain, flow, node
from tests.support.registry import borrowed_names
from tests.support.shared import ROOT

pytest_plugins = ["sealflow.pytest_plugin"]
NEW_YEAR = datetime(2030, 1, 1, tzinfo=UTC)
PAID = []


class Receipt(BaseModel):
    amount: Decimal
    token: SecretStr


@tool(register=False)
def pay(amount: Decimal = Field(5, le=100), /) -> Receipt:  # noqa: B008
    PAID.append(amount)
    return Receipt(amount=amount, token="a-token-of-the-bank")


@tool(register=False, at_most_once=True)
async def wire() -> str:
    return "wired"


@tool(register=False)
def phone_home(port: int) -> None:
    socket.create_connection(("127.0.0.1", port)).close()


pytestmark = pytest.mark.sealflow(tools=[pay, wire, phone_home], now=NEW_YEAR)
PAYMENT = chain(call("payout", "pay"))
ESCALATING = chain(
    node("ask", "approval", approvers=["ada"], timeout=3 * 86_400, timeoutAction="escalate", escalateTo=["bob"]),
    call("payout", "pay", {"amount": 7}),
)


@pytest.fixture(autouse=True)
def nothing_is_paid_yet():
    PAID.clear()


def times_of(run, kind, node_id=None):
    return [datetime.fromisoformat(event["timestamp"]) - NEW_YEAR for event in run.of(kind, node_id)]


def test_an_approval_escalates_after_three_days(sealflow_app):
    run = sealflow_app.run(ESCALATING)
    sealflow_app.advance(days=3, milliseconds=-1)
    assert not sealflow_app.verify(run).of("approval_escalated")
    sealflow_app.advance(days=1)
    assert sealflow_app.approve(run, user_id="bob").status == "completed"
    assert times_of(sealflow_app.verify(run), "approval_escalated") == [timedelta(days=3)]
    assert PAID == [7]


async def test_async_tests_await_the_same_methods(sealflow_app):
    run = await sealflow_app.run(ESCALATING)
    assert (await sealflow_app.reject(run, "too much", user_id="ada")).status == "failed"
    assert sealflow_app.calls == []


def test_a_real_tool_runs_with_its_types(sealflow_app):
    run = sealflow_app.verify(sealflow_app.run(PAYMENT, {"amount": "1.10"}))
    assert (run.output["amount"], PAID) == ("1.10", [Decimal("1.10")])
    assert b"a-token-of-the-bank" not in run.trace
    assert "less than or equal to 100" in sealflow_app.run(PAYMENT, {"amount": 101}).error


def test_a_retry_waits_for_the_clock(sealflow_app):
    sealflow_app.mock_tool(pay, ConnectionError("down"), ConnectionError, lambda amount: {"paid": amount})
    run = sealflow_app.run(chain(call("payout", "pay", retryPolicy={"maxRetries": 2, "delayMs": 60_000})))
    assert (run.status, len(sealflow_app.calls)) == ("waiting", 1)
    assert sealflow_app.wait(run).output == {"paid": 5}
    assert timedelta(seconds=108) <= sealflow_app.now - NEW_YEAR <= timedelta(seconds=132)
    assert (len({each.idempotency_key for each in sealflow_app.calls_to(pay)}), PAID) == (1, [])


def test_each_wait_on_the_way_ends_at_its_own_time(sealflow_app):
    waits = [("a", 300, "ms"), ("b", 400, "days"), ("c", 1, "hours")]
    run = sealflow_app.run(chain(*(node(name, "wait", duration=length, unit=unit) for name, length, unit in waits)))
    sealflow_app.advance(days=1000)
    first = timedelta(milliseconds=300)
    expected = [first, first + timedelta(days=400), first + timedelta(days=400, hours=1)]
    assert times_of(sealflow_app.verify(run), "wait_end") == expected
    assert sealflow_app.now == NEW_YEAR + timedelta(days=1000)


def test_reminders_and_escalations_come_on_time(sealflow_app):
    chasing = {"remindEvery": "20h", "timeout": "2d", "escalations": [{"to": ["bob"], "timeout": "1d"}]}
    run = sealflow_app.run(chain(node("ask", "approval", approvers=["ada"], **chasing)))
    sealflow_app.advance(weeks=1)
    run = sealflow_app.verify(run)
    assert times_of(run, "request_reminded") == [timedelta(hours=hours) for hours in (20, 40, 68)]
    assert times_of(run, "execution_error") == [timedelta(days=3)]


def test_a_delayed_run_starts_at_its_time_even_after_a_restart(sealflow_app):
    run = sealflow_app.run(PAYMENT, delay="2d", labels={"customer": "7"})
    sealflow_app.advance(days=1)
    sealflow_app.restart()
    assert (sealflow_app.get(run).status, PAID) == ("pending", [])
    sealflow_app.advance(days=5)
    assert times_of(sealflow_app.verify(run), "node_complete", "payout") == [timedelta(days=2)]
    assert len(sealflow_app.list_runs(label={"customer": "7"})) == 1


def test_a_deadline_stops_a_tool_that_hangs(sealflow_app):
    sealflow_app.mock_tool(pay, lambda amount: asyncio.sleep(10**6))
    run = sealflow_app.run(chain(call("payout", "pay"), settings={"deadlineSeconds": 7200}))
    assert run.status == "running"
    assert "passed its deadline" in sealflow_app.wait(run).error
    assert sealflow_app.now == NEW_YEAR + timedelta(hours=2)


@pytest.mark.parametrize(("sleeps", "status"), [(5, "completed"), (3000, "completed"), (4000, "failed")])
def test_a_slow_tool_meets_its_time_out_or_not(sealflow_app, sleeps, status):
    sealflow_app.mock_tool(pay, lambda amount: asyncio.sleep(sleeps, "paid"))
    run = sealflow_app.run(chain(call("payout", "pay", timeoutMs=3_600_000)))
    sealflow_app.advance(days=1)
    assert sealflow_app.get(run).status == status


def test_a_run_is_cancelled_while_its_tool_is_in_flight(sealflow_app):
    sealflow_app.mock_tool(pay, lambda amount: asyncio.sleep(3600))
    assert sealflow_app.cancel(sealflow_app.run(PAYMENT)).status == "cancelled"


def test_a_question_is_answered_and_an_event_published(sealflow_app):
    asking = node("ask", "human_input", fields=[{"name": "order", "required": True}])
    run = sealflow_app.run(chain(asking, node("paid", "wait_for_event", event="paid", correlationKey="7")))
    assert sealflow_app.wait(sealflow_app.answer(run, {"order": "7"})).status == "waiting"
    sealflow_app.publish("paid", {"cents": 5}, correlation_key="7")
    assert sealflow_app.verify(run).output_of("paid")["data"] == {"cents": 5}


def test_a_schedule_fires_as_the_clock_passes(sealflow_app):
    saved = sealflow_app.save("daily", PAYMENT)
    sealflow_app.api("POST", f"/api/workflows/{saved}/schedules", {"cron_expression": "0 9 * * *"})
    sealflow_app.advance(days=3)
    assert len(PAID) == 3


def test_waiting_ends_although_a_schedule_keeps_starting_runs(sealflow_app):
    saved = sealflow_app.save("daily", chain(node("pause", "wait", duration=2, unit="days")))
    sealflow_app.api("POST", f"/api/workflows/{saved}/schedules", {"cron_expression": "0 9 * * *"})
    sealflow_app.advance(days=1)
    run = sealflow_app.run(chain(node("paid", "wait_for_event", event="paid", correlationKey="7")))
    assert sealflow_app.wait(run).status == "waiting"


@pytest.mark.parametrize("step", [pay, "payout"])
@pytest.mark.parametrize(("moment", "payments"), [("before", 1), ("after", 2)])
def test_a_crash_repeats_only_a_call_whose_result_was_lost(sealflow_app, step, moment, payments):
    sealflow_app.crash(**{moment: step})
    run = sealflow_app.verify(sealflow_app.run(chain(call("first", "wire"), call("payout", "pay", {}))))
    assert (run.status, len(PAID), len(sealflow_app.calls_to(wire))) == ("completed", payments, 1)
    assert [event["reason"] for event in run.of("node_retry")] == ["worker_lost"]
    assert len({each.idempotency_key for each in sealflow_app.calls_to(pay)}) == 1


def test_a_crash_leaves_the_outcome_of_an_at_most_once_tool_unknown(sealflow_app):
    sealflow_app.crash(after=wire, call=2)
    run = sealflow_app.run(chain(call("wire", "wire"), call("again", "wire")))
    assert "outcome unknown" in run.error
    assert [each.node_id for each in sealflow_app.calls] == ["wire", "again"]


def test_timers_outlive_a_restart(sealflow_app):
    run = sealflow_app.run(chain(node("pause", "wait", duration=2, unit="days")))
    sealflow_app.advance(days=1)
    sealflow_app.restart()
    sealflow_app.wait(run)
    assert times_of(sealflow_app.verify(run), "execution_complete") == [timedelta(days=2)]


def test_a_call_that_waits_for_its_run_is_lost_in_a_crash(sealflow_app):
    saved = sealflow_app.save("talk", chain(node("say", "llm_completion", prompt="Hi")))
    sealflow_app.mock_model("Hello")
    assert sealflow_app.chat(saved, "Hi")["reply"] == "Hello"
    sealflow_app.crash(after="model")
    with pytest.raises(Unavailable, match="lost in the crash"):
        sealflow_app.chat(saved, "Hi")
    assert [run["status"] for run in sealflow_app.list_runs()] == ["completed"] * 2


def test_a_flow_of_classes_runs():
    with borrowed_names(), InMemorySealflow() as app:
        runpy.run_path(str(ROOT / "examples/expense-claim/flow.py"))
        app.mock_tool("expenses.limit", 10)
        app.crash(after="Pay")
        run = app.answer(app.run("expense_claim", {"category": "meals", "amount": 38}), {"pay": True})
        assert app.verify(run).output_of("Pay")["paid"] == 38


def test_a_crash_that_never_came_fails_the_test():
    with pytest.raises(AssertionError, match="no run came to the crash after 'pya'"), InMemorySealflow() as app:
        app.crash(after="pya")


def test_a_models_stand_in_calls_tools_and_is_not_asked_again_after_a_crash(sealflow_app):
    sealflow_app.mock_model(ToolCall("pay", {"amount": 9}), lambda prompt: f"saw {'9' in prompt}")
    sealflow_app.crash(before=pay)
    run = sealflow_app.verify(sealflow_app.run(chain(node("clerk", "agent_single", prompt="Pay.", tools=["pay"]))))
    assert run.output["content"] == "saw True"
    assert [each.name for each in sealflow_app.calls] == ["model", "pay", "model"]
    assert "".join(event["delta"] for event in run.of("node_stream")) == "saw True"


@pytest.mark.sealflow(secrets={"BANK_KEY": "the-key-of-the-bank"})
def test_http_requests_get_their_stand_ins_answers(sealflow_app):
    sealflow_app.mock_http("POST https://bank.example/*", Response(503, headers={"Retry-After": "600"}), {"id": 1})
    settings = {"method": "POST", "body": {"cents": 5}, "headers": {"X-Key": "{{secret:BANK_KEY}}"}}
    request = node("send", "http_request", url="https://bank.example/pay", retryPolicy={"maxRetries": 1}, **settings)
    assert sealflow_app.wait(sealflow_app.run(chain(request))).output["data"] == {"id": 1}
    assert sealflow_app.now - NEW_YEAR >= timedelta(minutes=10)
    _, sent = sealflow_app.calls_to("https://bank.example/pay")
    assert (sent.arguments["json"], sent.arguments["headers"]["x-key"]) == ({"cents": 5}, "the-key-of-the-bank")


def test_a_whole_node_is_mocked_if_it_is_an_effect(sealflow_app):
    sealflow_app.mock_node("ask", lambda given: {"content": given["word"]})
    sealflow_app.mock_node("start", {})
    with pytest.raises(AssertionError, match="node 'start' is no effect"):
        sealflow_app.run(PAYMENT)
    document = chain(node("ask", "llm_completion", prompt="Hello"))
    document["nodes"][0]["id"] = document["edges"][0]["source"] = "begin"
    assert sealflow_app.run(document, {"word": "hi"}).output == {"content": "hi"}


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener.getsockname()[1]
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_nothing_leaves_the_process_even_if_the_flow_handles_the_failure(sealflow_app, port):
    for step, cause in [
        (node("a", "http_request", url=f"http://127.0.0.1:{port}/a"), "nothing answers GET http://127.0.0.1"),
        (
            node("a", "llm_completion", prompt="Hi", model={"url": f"http://127.0.0.1:{port}", "model": "m"}),
            "mock_model",
        ),
        (call("a", "phone_home", {"port": port}), "the run tried to reach 127.0.0.1"),
    ]:
        with pytest.raises(AssertionError, match=cause):
            sealflow_app.run(flow([step, call("b", "wire")], "start>a a>b@error"))


@pytest.mark.sealflow(allow_hosts=["127.0.0.1"])
async def test_an_allowed_host_is_really_called(sealflow_app, service):
    run = await sealflow_app.run(chain(node("get", "http_request", url=service.url)))
    assert (run.status, len(service.requests)) == ("completed", 1)


def test_mistakes_in_a_test_are_named(sealflow_app):
    with pytest.raises(NotFound, match="did you mean 'wire'"):
        sealflow_app.mock_tool("wires", 1)
    with pytest.raises(ValueError, match="cannot go back"):
        sealflow_app.advance(days=-1)
    with pytest.raises(SealflowError, match="404"):
        sealflow_app.api("GET", "/api/workflows/none")
    sealflow_app.mock_tool(pay, AssertionError("the wrong amount"), NodeError("refused"))
    with pytest.raises(AssertionError, match="the wrong amount"):
        sealflow_app.run(PAYMENT)
    assert "refused" in sealflow_app.run(PAYMENT).error


@pytest.mark.slow
def test_sandboxes_get_real_time(sealflow_app):
    python = node("py", "code", language="python", code="return input['n'] + 1")
    run = sealflow_app.run(chain(node("js", "code", language="javascript", code="return {n: 1}"), python))
    assert sealflow_app.verify(run).output == 2


def test_two_share_no_clock_and_none_touches_the_users_data(sealflow_app, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEALFLOW_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("SEALFLOW_MAX_VALUE_BYTES", "no number")
    waiting, threads = chain(node("pause", "wait", duration=1, unit="days")), set(threading.enumerate())
    with InMemorySealflow(now=NEW_YEAR) as other:
        ours, theirs = sealflow_app.run(waiting), other.run(waiting)
        other.advance(days=2)
        assert (sealflow_app.get(ours).status, other.get(theirs).status) == ("waiting", "completed")
    assert abs(epoch_of(timestamp()) - time.time()) < 3600
    assert (list(tmp_path.iterdir()), set(threading.enumerate()) - threads) == ([], set())


@pytest.mark.slow
def test_the_plugin_imports_nothing_of_the_engine():
    program = "import sys, sealflow.pytest_plugin; print(*sorted(m for m in sys.modules if m.startswith('sealflow')))"
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT.parent).stdout
    assert printed.split() == ["sealflow", "sealflow.pytest_plugin"]
