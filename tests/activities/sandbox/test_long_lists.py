import pytest

from sealflow.activities.sandbox import javascript
from tests.support.flows import flow, node

pytestmark = pytest.mark.slow
ROWS = [{"n": number} for number in range(2000)]


def looping(code, count):
    script = node("read", "code", code=code, inputVariables={"order": "{{trigger}}", "at": "{{item}}"})
    return flow([node("each", "loop", count=count), script, node("end", "end")], "start>each each>read each>end@done")


async def test_a_script_that_reads_one_member_on_each_pass_is_sent_the_list_once(run_flow, monkeypatch):
    sent = []

    def counting(encoder):
        return lambda *arguments: sent.append(encoder(*arguments)) or sent[-1]

    for name in ("encode", "encode_within"):
        monkeypatch.setattr(javascript, name, counting(getattr(javascript, name)))
    run = await run_flow(looping("return order.rows[at].n + order.rows.length", 8), {"rows": ROWS})
    assert run.output["iterations"] == list(range(2000, 2008))
    assert sum(len(data) > 1000 for data in sent) == 2  # The first pass, in the run and in its replay.


@pytest.mark.parametrize(
    "code",
    [
        "return [Array.isArray(rows), rows.at(-1), rows[2000], rows['01'], 5 in rows, rows.slice(3, 5)]",
        "rows[3].n = 'changed'; return [rows[3] === rows[3], rows.map((row) => row.n).slice(0, 5), rows[3]]",
        "rows.push(1); rows.reverse(); return [rows.length, rows[0], rows[1], Object.keys(rows).length]",
        "return [[...rows].length, [].concat(rows).length, order]",
    ],
)
async def test_a_list_that_is_fetched_as_it_is_read_acts_as_one_that_was_sent(run_flow, code):
    run = await run_flow(looping(f"const {{ rows }} = order; {code}", 2), {"rows": ROWS})
    sent, fetched = run.output["iterations"]
    assert fetched == sent


async def test_a_long_list_that_a_loop_does_not_copy_for_each_item_is_read_by_member(run_flow):
    script = node("read", "code", code="return input.rows[input.n].n + input.padding.length")
    document = flow(
        [node("each", "loop", iterateOver="{{trigger.items}}"), script, node("end", "end")],
        "start>each each>read each>end@done",
    )
    rows = [row | {"text": "x" * 1500} for row in ROWS]
    run = await run_flow(document, {"items": ROWS[:4], "rows": rows, "padding": "ab"})
    assert (run.output["iterations"], len(run.of("node_warning"))) == ([2, 3, 4, 5], 1)
