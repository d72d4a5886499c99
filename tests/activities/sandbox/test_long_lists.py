import pytest

from sealflow.activities.sandbox import javascript, python
from tests.support.flows import flow, node

pytestmark = pytest.mark.slow
ROWS = [{"n": number} for number in range(2000)]


def looping(code, count, language="javascript"):
    script = node(
        "read", "code", code=code, language=language, inputVariables={"order": "{{trigger}}", "at": "{{item}}"}
    )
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


@pytest.mark.parametrize(
    ("code", "is_held"),
    [
        ("order['rows'][at * 0 + 7]['n'] + len(order['rows'])", True),
        ("def main(order):\n  rows = order.get('rows', [])\n  return [rows[n]['n'] for n in (0, -1, True)]", True),
        ("rows = order['rows']\nrows[3]['n'] = 'new'\n[rows[n] for n in range(1500)][::-499] + [rows[-1997]]", True),
        ("try:\n  order['rows'][2000]\nexcept IndexError as error:\n  found = str(error)\nfound", True),
        ("'nothing is read'", True),
        ("order['rows'][:2]", False),
        ("rows = order['rows']\nrows += [1]\nlen(order['rows'])", False),
        ("sorted([2, 1], key=lambda n: order['rows'][n]['n'])", False),
        ("name = 'rows'\norder[name][1]", False),
        ("def len(rows):\n  return rows[1]\nlen(order['rows'])", False),
        ("order['rows'][1] = 5\norder['rows'][1]", False),
    ],
)
async def test_python_is_sent_a_long_list_only_if_it_needs_it_whole(run_flow, monkeypatch, code, is_held):
    run_script, sizes = python._run, []

    def measuring(pool, context, script, seconds):
        sizes.append(len(repr(script.inputs)))
        return run_script(pool, context, script, seconds)

    monkeypatch.setattr(python, "_run", measuring)
    run = await run_flow(looping(code, 2, "python"), {"rows": ROWS})
    sent, fetched = run.output["iterations"]
    assert fetched == sent
    assert sum(size < 1000 for size in sizes) == 2 * is_held  # The second pass, in the run and in its replay.


async def test_a_python_error_on_a_later_pass_names_the_users_line(run_flow):
    run = await run_flow(looping("\n\norder['rows'][at * 5000]", 2, "python"), {"rows": ROWS})
    assert "IndexError: list index out of range (line 3)" in run.error
