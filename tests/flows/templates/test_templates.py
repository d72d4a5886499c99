import json
import re
from datetime import datetime, timedelta
from random import Random

import pytest

from sealflow.flows.values import as_text
from tests.support.flows import chain, node

RUN_INPUT = {"who": "Mira", "body": {"inner": 1}, "变量名": "值", "trap": "{{trigger.who}}", "big": 2**64}


def constant(node_id, output, **data):
    return node(node_id, "extract_key", input={}, path="absent", default=output, **data)


def giving(node_id, output, **data):
    return node(node_id, "transform", expression=json.dumps(output), **data)


NODES = [
    giving("chat-1", {"text": "said", "output": {"real": True}}, label="First  Reply"),
    giving("nested", {"result": {"result": {"answer": [4, 2]}}, "data": "later"}),
    giving("rows", {"results": [{"name": "a"}], "content": "", "data": "truthy"}),
    constant("primary", {"k": "v"}),
    giving(
        "own", {"rows": {"mine": 1}, "input": {"deep": 2}, "nothing": None, "zero": 0, "blank": "", "region": "own"}
    ),
]
TEMPLATES = {
    "{{steps.chat-1.text}} {{steps.first_reply.text}} {{ FIRST-reply.text }} {{chat_1.text}}": "said said said said",
    "{{steps.chat-1.output.real}} {{steps.nested.output.1}} {{steps.primary.output.k}}": "true 2 v",
    "{{primary.output}}|{{steps.rows.result.results.0.name}}|{{steps.rows.results.5.text}}": "|a|truthy",
    "{{rows.results.length}} {{rows.mine}} {{trigger.who.length}}": "1 1 4",
    "{{trigger.body.who}} {{trigger.inner}} {{trigger.body.inner}} {{trigger.变量名}}": "Mira 1 1 值",
    "{{input.deep}} {{input.input.deep}} {{input.rows}} {{nothing}}": '2 2 {"mine":1} null',
    "{{env.region}} {{region}} {{input.region}} [{{env.PATH}}] {{env.PATH || 'unset'}}": "eu eu own [] unset",
    "{{nothing || x}} {{zero || x}} [{{blank || x}}] {{absent || a || b}} {{steps.own.no || \"'q'\"}}": (
        "null 0 [] a || b 'q'"
    ),
    "{{trigger.trap}} {{trigger.big}}": f"{{{{trigger.who}}}} {2**64}",
    "{{}} {{ a } }} {{{zero}}} {{zero": "{{}} {{ a } }} {0} {{zero",
}


async def rendered(run_flow, templates):
    say = node("say", "prompt_template", template="-", variables=dict(enumerate(templates)))
    run = await run_flow(chain(*NODES, say, variables={"region": "eu"}), RUN_INPUT)
    return run, list(run.output["variables"].values())


async def test_each_root_gives_its_value(run_flow):
    assert (await rendered(run_flow, TEMPLATES))[1] == list(TEMPLATES.values())


async def test_a_missing_value_is_empty_and_warned_of_unless_it_has_a_default(run_flow):
    run, texts = await rendered(run_flow, ["{{absent.x}}", "{{gone || }}", "{{steps.ghost.x}}"])
    assert texts == ["", "", ""]
    assert [event["message"].split()[0] for event in run.of("node_warning")] == ["{{absent.x}}", "{{steps.ghost.x}}"]


async def test_the_clock_and_chance_come_from_the_start_of_the_node(run_flow):
    names = ["now", "fifteen_minutes_ago", "today", "today_minus_1", "execution.id", *["generated_temp_password"] * 2]
    run, (now, before, today, yesterday, run_id, one, other) = await rendered(run_flow, [f"{{{{{n}}}}}" for n in names])
    assert (now, today, run_id) == (run.of("node_start", "say")[0]["timestamp"], f"{now[:10]}T00:00:00.000", run.id)
    assert datetime.fromisoformat(now) - datetime.fromisoformat(before) == timedelta(minutes=15)
    assert datetime.fromisoformat(today) - datetime.fromisoformat(yesterday) == timedelta(days=1)
    assert re.fullmatch(r"\w{16}", one)
    assert one != other


@pytest.mark.parametrize("wrap", [lambda number: number, lambda number: {"n": [number]}], ids=["bare", "nested"])
async def test_numbers_print_as_javascript_prints_them(run_flow, wrap):
    random = Random(5)
    numbers = [
        3.0,
        -0.0,
        1e21,
        1e-6,
        1e-7,
        *(random.uniform(-9, 9) * 10.0 ** random.randint(-25, 25) for _ in range(200)),
    ]
    values = [wrap(number) for number in numbers]
    run = await run_flow(chain(node("js", "transform", transformType="map", expression="JSON.stringify(item)")), values)
    assert [as_text(value) for value in values] == run.output


async def test_a_value_in_a_written_list_cannot_add_members(run_flow):
    run = await run_flow(chain(node("list", "parse_json", input="[{{a}}, {{b}}]")), {"a": '1, "extra"', "b": 2})
    assert run.output["parsed"] == ['1, "extra"', 2]


async def test_repeating_a_large_value_is_refused_at_the_limit(run_flow):
    run = await run_flow(chain(node("say", "webhook_response", bodyTemplate="{{big}}" * 100_000)), {"big": "x" * 10**6})
    assert "the length of a filled-in template is 17,000,000" in run.error
