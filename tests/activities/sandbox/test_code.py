import asyncio
import re
import sys
from datetime import datetime

import pytest
from aiohttp import web

from sealflow import load_flow
from sealflow.flows.errors import InvalidFlow
from tests.support.flows import chain, node
from tests.support.http import stand_in
from tests.support.runs import audited, eventually

BASH = pytest.param("bash", marks=pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux"))
LANGUAGES = ["javascript", "python", BASH]


def script(language, sources, **data):
    """`sources` holds the same script in each language, in the order of LANGUAGES."""
    code = sources if isinstance(sources, str) else sources[("javascript", "python", "bash").index(language)]
    return node("s", "code", language=language, code=code, **{"timeoutMs": 60_000} | data)


@pytest.mark.parametrize("language", LANGUAGES)
async def test_values_cross_the_sandbox_unchanged(run_flow, language):
    given = {"id": 2**53 + 1, "huge": -(10**30), "名字": "陈 $(x) {{y}}\0\u2028😀", "all": [None, True, 0.1, "9" * 20]}
    run = await run_flow(
        chain(script(language, ("return JSON.parse(JSON.stringify(input))", "return input", "cat"))), given
    )
    assert (run.error, run.output) == (None, given)


async def test_javascript_refuses_to_round_a_large_integer(run_flow):
    run = await run_flow(chain(script("javascript", "return input.id + 1")), {"id": 2**53 + 1})
    assert "bigint" in run.error.lower()


@pytest.mark.parametrize("language", LANGUAGES)
async def test_an_error_says_what_and_where(run_flow, language):
    run = await run_flow(chain(script(language, ("\nabsent()", "\nabsent()", "true\r\nabsent\r\n"))))
    assert "absent" in run.error
    assert "line 2" in run.error


@pytest.mark.parametrize("language", LANGUAGES)
async def test_no_run_sees_what_another_left(run_flow, language):
    sources = (
        "return [globalThis.n = (globalThis.n ?? 0) + 1, Object.prototype.m = ({}.m ?? 0) + 1]",
        "try:\n    n += 1\nexcept NameError:\n    n = 1\nreturn [n, n]",
        'echo >> /tmp/n; n=$(wc -l < /tmp/n); echo "[$n, $n]"',
    )
    assert [(await run_flow(chain(script(language, sources)))).output for _ in range(3)] == [[1, 1]] * 3


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("javascript", "return [Date.now(), +new Date(), Math.random(), Math.random()]"),
        ("python", "import random, time\nreturn [round(time.time() * 1000)] * 2 + [random.random(), random.random()]"),
    ],
)
async def test_the_clock_and_chance_come_from_the_journal(run_flow, language, code):
    first, second = [await run_flow(chain(script(language, code))) for _ in range(2)]
    started = datetime.fromisoformat(first.of("node_start", "s")[0]["timestamp"])
    assert first.output[:2] == [round(started.timestamp() * 1000)] * 2
    assert len({*first.output[2:], *second.output[2:]}) == 4


@pytest.mark.parametrize("language", LANGUAGES)
async def test_a_script_cannot_read_a_file_of_the_host(run_flow, tmp_path, language):
    (file := tmp_path / "private").write_text("the contents")
    sources = ("return require('fs').readFileSync(input)", "return open(input).read()", 'cat "$INPUT"')
    run = await run_flow(chain(script(language, sources)), str(file))
    assert any(cause in run.error for cause in ("require is not defined", "Permission denied", "No such file"))


@pytest.mark.parametrize("language", [BASH])
async def test_bash_has_no_network_or_environment_and_writes_only_its_own_folder(run_flow, monkeypatch, language):
    monkeypatch.setenv("A_PRIVATE_SETTING", "visible")
    requests = []

    async def record(request):
        requests.append(request)
        return web.Response()

    async with stand_in(record) as url:
        code = """printf 'GET / HTTP/1.0\\r\\n\\r\\n' > /dev/tcp/127.0.0.1/$INPUT || echo offline
            touch /marker || echo read-only
            echo "${A_PRIVATE_SETTING:-unset}" """
        run = await run_flow(chain(script(language, code)), int(url.rpartition(":")[2]))
    assert (run.output, requests) == ("offline\nread-only\nunset", [])


@pytest.mark.parametrize("language", LANGUAGES)
async def test_an_endless_script_times_out(run_flow, language):
    sources = ("for (;;) try { for (;;); } catch {}", "while True: pass", "while :; do :; done")
    assert "timed out after 100 ms" in (await run_flow(chain(script(language, sources, timeoutMs=100)))).error


@pytest.mark.parametrize(
    ("language", "code", "cause"),
    [
        ("javascript", "const a = []; for (;;) a.push(new Uint8Array(5e7))", "SEALFLOW_MAX_SCRIPT_BYTES"),
        ("javascript", "return 'x'.repeat(2e7)", "SEALFLOW_MAX_VALUE_BYTES"),
        ("javascript", "const f = () => f(); f()", "call stack"),
        ("python", "return 'x' * 10**9", "SEALFLOW_MAX_SCRIPT_BYTES"),
        ("python", "return 'x' * 20_000_000", "SEALFLOW_MAX_VALUE_BYTES"),
        ("python", "a = [1]\nfor _ in range(60): a = [a, a]\nreturn a", "SEALFLOW_MAX_VALUE_BYTES"),
        ("python", "def f(): f()\nf()", "recursion"),
        pytest.param("bash", "head -c 400M /dev/zero | tail -c 400M", "memory", marks=BASH.marks),
        pytest.param("bash", "yes", "SEALFLOW_MAX_VALUE_BYTES", marks=BASH.marks),
        pytest.param("bash", "for n in {1..80}; do sleep 50 & done; wait", "64 processes", marks=BASH.marks),
    ],
)
@pytest.mark.slow
async def test_a_greedy_script_ends_with_its_cause(run_flow, language, code, cause):
    assert cause in (await run_flow(chain(script(language, code)))).error


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.slow
async def test_endless_scripts_hold_up_no_other_run_and_can_be_cancelled(app, run_flow, language):
    endless = script(language, ("for (;;);", "while True: pass", "sleep 600"), timeoutMs=600_000)
    run_id = await app.start(load_flow(chain(node("each", "loop", count=40, concurrency=40), endless)))

    async def all_started():
        return len(re.findall(rb'"type":"node_start"[^\t]*"nodeId":"s"', await app.trace(run_id))) == 40

    await eventually(all_started)
    assert (await run_flow(chain(script(language, ("return 1", "return 1", "echo 1"))))).output == 1
    await app.cancel(run_id)
    assert (await audited(app, await app.wait(run_id))).status == "cancelled"


async def test_a_promise_that_never_settles_fails_at_once(run_flow):
    assert "promise" in (await run_flow(chain(script("javascript", "await new Promise(() => {})")))).error


async def test_a_returned_error_fails_the_node_with_its_text(run_flow):
    run = await run_flow(chain(script("javascript", "return {error: 'no stock'}")))
    assert run.error == "its output failed the assertion 'code_did_not_error': no stock"


@pytest.mark.parametrize(
    "code",
    [
        "print('ignored')\n[input['n'], rate]",
        "def main(args):\n    return {args['n'], 3}",
        "async def main(rate, input):\n    return input['n'], rate",
    ],
)
async def test_python_gives_its_last_expression_or_calls_its_last_function(run_flow, code):
    run = await run_flow(chain(script("python", code, inputVariables={"rate": 3})), {"n": 2})
    assert run.output == [2, 3]


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.slow
async def test_three_hundred_scripts_twenty_at_once_all_succeed(run_flow, language):
    sources = (
        "return JSON.parse(/\\d+/.exec(`n${input}`)[0])",
        "import json, re\nreturn json.loads(re.search(r'\\d+', f'n{input}').group(0))",
        '[[ n$INPUT =~ [0-9]+ ]] && echo "$BASH_REMATCH"',
    )
    document = chain(node("each", "loop", count=15), script(language, sources))
    runs = await asyncio.gather(*(run_flow(document) for _ in range(20)))
    assert [run.error or run.output_of("each")["iterations"] for run in runs] == [list(range(15))] * 20


@pytest.mark.parametrize("language", [BASH])
async def test_bash_gets_its_variables_as_text_of_any_length(run_flow, language):
    code = 'printenv name; echo "${#INPUT}" | cat'
    text = "it's $(echo run) `echo run` 陈"
    run = await run_flow(chain(script(language, code, inputVariables={"name": text})), "x" * 500_000)
    assert run.output == f"{text}\n500000"


async def test_a_time_out_over_the_limit_is_refused_as_soon_as_it_is_known(run_flow):
    for kind in ("code", "script"):
        with pytest.raises(InvalidFlow, match=r"node 's'.* 601, over the limit of 600 .SEALFLOW_MAX_SCRIPT_SECONDS"):
            load_flow(chain(node("s", kind, code="return {}", timeoutMs=601_000)))
    run = await run_flow(chain(script("javascript", "return 1", timeoutMs="{{ms}}")), {"ms": 601_000})
    assert "SEALFLOW_MAX_SCRIPT_SECONDS" in run.error
