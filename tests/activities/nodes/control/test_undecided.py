"""A check that cannot be evaluated fails its node, so that neither branch runs."""

import asyncio
import subprocess
from itertools import product
from random import Random

import pytest

from sealflow import InvalidFlow, load_flow
from sealflow.activities.registry import DEFAULT
from sealflow.activities.sandbox.strict_ordering import with_strict_ordering
from sealflow.flows.checks.ordering import Unordered, in_order
from sealflow.flows.limits import Limits
from sealflow.service.loading.reading import preflight
from tests.support.documents.scripts import js, ran
from tests.support.documents.versions import at_version_1
from tests.support.flows import chain, flow, node
from tests.support.nodes import output_of

CLAIM = {"total": "50,000", "none": None, "n": 5, "rows": [{"v": 1}, {"v": "50,000"}]}
SIGNS = {"lt": "<", "lte": "<=", "gt": ">", "gte": ">="}


def condition(text, **data):
    return node("check", "condition", condition=text, **data)


def switch(text, *values):
    return node("check", "switch", expression=text, cases=[{"value": value} for value in (*values, "default")])


def selector(left, operator, right):
    large = {"name": "large", "conditions": [{"left": left, "operator": operator, "right": right}]}
    return node("check", "selector", branches=[large])


def filtering(operator, value):
    return node("check", "filter_data", items="{{rows}}", field="v", operator=operator, value=value)


def gated(check):
    """The check, followed by `pay` on the edge that it takes when it does not hold."""
    handle = {"condition": "@false", "selector": "@else"}.get(check["type"], "")
    return flow([check, js("pay")], f"start>check check>pay{handle}")


UNDECIDED = [
    (condition("input.order.total > 1000"), "check_undecided", "TypeError"),
    (condition("large"), "check_undecided", "large is not defined"),
    (condition("input.total > 1000"), "check_undecided", 'the text "50,000" with the number 1000'),
    (condition("{{trigger.total}} > 1000"), "check_undecided", "{{trigger.total}} > 1000"),
    (condition("input.Total > 1000"), "check_undecided", "missing"),
    (condition("{{Total}} > 1000"), "missing_value", "{{Total}}"),
    (condition("input.none > 1000"), "check_undecided", "missing"),
    (condition("input.rows.some((row) => row.v > 1000)"), "check_undecided", "50,000"),
    (condition("Number(input.total) > 1000"), "check_undecided", "NaN"),
    (condition("new Date('soon') < new Date()"), "check_undecided", "NaN"),
    (condition("new Date(input.none) > new Date()"), "check_undecided", "calculated from a missing"),
    (condition("{{n}} * ({{price}} + 1) > 1000"), "missing_value", "{{price}}"),
    (condition("Math.abs(input.none) > 1000"), "check_undecided", "calculated from a missing"),
    (condition("input.total - 1000"), "check_undecided", "NaN"),
    (condition("{{flagged}}"), "missing_value", "{{flagged}} has no value"),
    (condition("{{hit}} === true"), "missing_value", "{{hit}} has no value"),
    (condition("{{hit}} != false"), "missing_value", "{{hit}}"),
    (condition("{{score}} != 0"), "missing_value", "{{score}}"),
    (condition("!!{{hit}}"), "missing_value", "{{hit}}"),
    (condition("'{{verdict}}' === 'listed'"), "missing_value", "{{verdict}}"),
    (condition("'x{{verdict}}' === ''"), "missing_value", "{{verdict}}"),
    (condition("`{{verdict}}`.includes('listed')"), "missing_value", "{{verdict}}"),
    (condition("{{a}} === '' && {{b}}"), "missing_value", "{{b}}"),
    (condition("{{hit}} != 0", inputVariables={"hit": "{{reply.hit}}"}), "missing_value", "{{reply.hit}}"),
    (switch("{{hit}} == false ? 'a' : 'b'", "a"), "missing_value", "{{hit}}"),
    (node("check", "wait_for", condition="!{{hit}}"), "missing_value", "{{hit}}"),
    (selector("{{hit}}", "eq", True), "missing_value", "{{hit}}"),
    (selector("{{verdict}}", "contains", "listed"), "missing_value", "{{verdict}}"),
    (selector("{{country}}", "in", ["KP"]), "missing_value", "{{country}}"),
    (switch("input.no.such", "a"), "check_undecided", "TypeError"),
    (switch("input.total > 1000 ? 'a' : 'b'", "a"), "check_undecided", "50,000"),
    (switch("tier-{{tier}}", "tier-1"), "missing_value", "{{tier}}"),
    (node("check", "wait_for", condition="input.job.done"), "check_undecided", "TypeError"),
    (selector("{{Total}}", "gt", 1000), "missing_value", "{{Total}}"),
    (selector("{{none}}", "gt", 1000), "check_undecided", "missing"),
    (selector("{{total}}", "in", "{{sanctioned}}"), "missing_value", "{{sanctioned}}"),
    (filtering("gt", 1000), "check_undecided", "50,000"),
    (filtering("neq", "{{banned}}"), "missing_value", "{{banned}}"),
    (node("check", "transform", transformType="filter", expression="item.total > 1"), "check_undecided", "50,000"),
    (node("check", "grounding_check", claim="{{claim}}", groundTruth="redis"), "missing_value", "{{claim}}"),
    (node("check", "anomaly_detect", series=[1, 2, 1, "50,000"]), "check_undecided", "row 3"),
]


@pytest.mark.parametrize(("check", "reason", "cause"), UNDECIDED)
async def test_nothing_follows_a_check_that_cannot_be_decided(run_flow, check, reason, cause):
    retried = check | {"data": check["data"] | {"retryPolicy": {"maxRetries": 2}}}
    run = await run_flow(gated(retried), CLAIM)
    assert (run.status, ran(run), run.of("node_retry")) == ("failed", [], [])
    assert run.of("node_error", "check")[0]["reason"] == reason
    assert cause in run.error


@pytest.mark.parametrize("check", [check for check, _, _ in UNDECIDED if "new Date(input.none)" not in str(check)])
async def test_a_run_that_began_with_version_1_goes_on_as_it_did(run_flow, check):
    assert ran(await run_flow(at_version_1(gated(check)), CLAIM)) == ["check", "pay"]


@pytest.mark.parametrize(("operator", "right"), [("empty", None), ("eq", "")])
async def test_a_selector_can_ask_whether_there_is_a_value(run_flow, operator, right):
    assert (await run_flow(chain(selector("{{x}}", operator, right)), CLAIM)).output == {"branch": "large"}


async def test_a_wait_for_what_is_undefined_fails_at_once(run_flow):
    run = await run_flow(gated(node("check", "wait_for", condition="input.ready")), CLAIM)
    assert run.of("node_error")[0]["reason"] == "check_undecided"


async def test_an_empty_condition_takes_no_branch(run_flow):
    run = await run_flow(gated(condition(" ")), CLAIM)
    assert (run.status, ran(run), run.of("node_error")[0]["reason"]) == ("failed", [], "check_undecided")


@pytest.mark.slow
async def test_only_a_check_follows_a_wait_whose_condition_never_held(run_flow):
    def never(**data):
        return node("wait", "wait_for", condition="false", timeoutSeconds=1, **data)

    in_a_loop = flow([node("each", "loop", count=1), never(), js("pay")], "start>each each>wait each>pay@done")
    checked = flow([never(), condition("input.timedOut"), js("pay")], "start>wait wait>check check>pay@false")
    documents = [chain(never(), js("pay")), in_a_loop, checked, chain(never(failOnTimeout=False), js("pay"))]
    runs = await asyncio.gather(*map(run_flow, documents))
    assert [(run.status, "pay" in ran(run)) for run in runs] == [
        ("failed", False),
        ("failed", False),
        ("completed", False),
        ("completed", True),
    ]


async def test_an_undecided_check_in_a_loop_stops_the_items_after_it(run_flow):
    nodes = [node("each", "loop"), condition("input.v > 1000"), js("pay")]
    run = await run_flow(flow(nodes, "start>each each>check check>pay@false"), [{"v": 1}, {}, {"v": 2}])
    assert (run.status, ran(run).count("pay")) == ("failed", 1)


async def test_a_flow_can_route_an_undecided_check_to_a_review(run_flow):
    nodes = [condition("input.total > 1000"), js("pay"), node("review", "text")]
    run = await run_flow(flow(nodes, "start>check check>pay@false check>review@error"), CLAIM)
    assert (run.status, ran(run)) == ("completed", ["review"])


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("Yes", True),
        (" no ", False),
        ("{{flagged || false}}", False),
        ("{{x}} == null && {{x}} === null && undefined === ({{x}}) && {{x}} === '' && '{{x}}' == ``", True),
        ("{{x}} !== undefined && {{x}} > 100", False),
        ("typeof {{x}} === 'undefined' && {{x}}?.length === undefined && {{x}}?.trim() === undefined", True),
        ("({{x}} ?? {{y}} ?? {{n}}) === 5", True),
        ("{{n}} === 5 || {{x}} === 1", True),
        ("{{none}} === null && ({{none}} ?? 1) === 1 && {{n}} !== null", True),
        ("{{Total || 0}} < 1; ", True),
        ("(input.Total ?? 0) * 2 < 1 // absent is > nothing", True),
        ("input.none != null && input.none > 1", False),
        ("input.n > 4n && input.n < Infinity && '6' < Infinity", True),
        ("new Date('2020-01-01') < new Date() && Date.now() > new Date(0)", True),
        ("/[<>]/.test('a>b') && `${input.n > '10'}` === 'false' && input.n >> 1 === 2", True),
        ("((名前) => { return(名前)>'a' })('b') && Math.max(...[1, 2]) + input.n >= 7", True),
        ("(input.n < 9 ? 1 : 2) < ('' + input.n).length + 1", True),
    ],
)
async def test_a_condition_that_can_be_decided_is(run_flow, text, result):
    assert (await run_flow(chain(condition(text)), CLAIM)).output_of("check")["evaluatedExpression"] is result


@pytest.mark.parametrize(
    ("text", "value", "matched"),
    [
        ("plain words", "plain words", "plain words"),
        ("<18", "<18", "<18"),
        ("tier-{{n}}", "tier-5", "tier-5"),
        ("tier-{{n}}", "tier-1", "default"),
        ("{{total}}-{{n}}", "50,000-5", "50,000-5"),
        ("[{{n}}] {{n}}", "[5] 5", "[5] 5"),
    ],
)
async def test_a_switch_may_be_text_that_spells_a_case(run_flow, text, value, matched):
    assert (await run_flow(chain(switch(text, value)), CLAIM)).output_of("check")["matched"] == matched


async def test_javascript_orders_every_pair_of_values_as_a_selector_does(run_flow):
    values = [
        None,
        "",
        True,
        [],
        {},
        0,
        -1.5,
        0.1,
        2**53 + 1,
        "0.1",
        "9",
        " 10",
        "50,000",
        "a",
        "é",
        "😀",
        "2027-03-01",
    ]
    values += ["2027-03-01T10:00:00+09:00", "2027-03-01T05:00:00Z"]
    pairs = list(product(values, repeat=2))

    def expected(name, pair):
        try:
            return in_order(name, *pair)
        except Unordered:
            return None

    for name, sign in SIGNS.items():
        each = f"input.map(([a, b]) => {{ try {{ return a {sign} b }} catch {{ return null }} }})"
        run = await run_flow(chain(condition(each)), [list(pair) for pair in pairs])
        assert run.output_of("check")["evaluatedExpression"] == [expected(name, pair) for pair in pairs]


async def test_rewriting_keeps_the_meaning_of_any_expression_over_numbers(run_flow):
    dice = Random(3)

    def number(depth):
        forms = ["{n} + {n}", "{n} * {n}", "- {n}", "({n} - {n})", "Math.max({n}, {n})", "({t} ? {n} : {n})"]
        return fill(dice.choice(forms), depth) if depth else dice.choice(["input.n", "2", "input.rows.length"])

    def truth(depth):
        forms = ["{t} && {t}", "{t} || {t}", "!({t})", "{t} === {t}", "[1].some((x) => x + {n} /* > */ <= {n})"]
        if depth and dice.random() < 0.6:
            return fill(dice.choice(forms), depth)
        return f"{number(depth)}{dice.choice([*SIGNS.values()])}{number(depth)}"

    def fill(form, depth):
        for mark, make in (("{n}", number), ("{t}", truth)):
            while mark in form:
                form = form.replace(mark, make(depth - 1), 1)
        return form

    listed = f"[{', '.join(truth(3) for _ in range(200))}]"
    run = await run_flow(chain(condition(listed)), CLAIM)
    assert run.output_of("check")["evaluatedExpression"] == await output_of(
        run_flow, "code", CLAIM, code=f"return {listed}"
    )


def test_a_long_sum_is_rewritten_without_recursion():
    assert with_strict_ordering("a + " * 5000 + "1 > b").count("$$present") == 5000


async def test_a_selector_compares_times_as_instants(run_flow):
    paid = "2027-03-01T10:00:00+09:00"
    for operator, right in (("lt", "2027-03-01T05:00:00Z"), ("eq", "2027-03-01T01:00:00Z")):
        assert (await run_flow(chain(selector(paid, operator, right)))).output_of("check") == {"branch": "large"}


@pytest.mark.parametrize(
    ("check", "code"),
    [
        (condition("input.total > 1000 and input.total < 99999"), "INVALID_CONDITION"),
        (condition("{{total}} is large"), "INVALID_CONDITION"),
        (switch("no such case", "a case"), "INVALID_EXPRESSION"),
        (node("check", "wait_for", condition="input.done ==="), "INVALID_CONDITION"),
        (node("check", "transform", transformType="filter", expression="item >"), "INVALID_TRANSFORMEXPRESSION"),
        (selector("a", "matches_regex", "(a"), "INVALID_BRANCHES"),
        (filtering("matches_regex", "a**"), "INVALID_VALUE"),
    ],
)
def test_what_cannot_be_parsed_is_refused_with_the_other_problems(check, code):
    with pytest.raises(InvalidFlow, match=r"'check'.* cannot be parsed: SyntaxError"):
        load_flow(chain(node("each", "loop"), check))
    problems = preflight(chain(node("other", "switch"), check), "flow", Limits(), DEFAULT)[1]
    assert [(problem.code, problem.node) for problem in problems] == [("MISSING_EXPRESSION", "other"), (code, "check")]
    assert load_flow(chain(check | {"data": check["data"] | {"disabled": True}}))


def test_a_flow_takes_one_visit_to_the_engine_and_one_without_javascript_takes_none(monkeypatch):
    started, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *given, **more: started.append(given) or run(*given, **more))
    load_flow(chain(node("plain", "condition", condition="yes"), selector("a", "matches_regex", "^a")))
    assert started == []
    load_flow(chain(*(node(f"c{n}", "condition", condition=f"input.visits > {n}") for n in range(300))))
    assert len(started) == 1
