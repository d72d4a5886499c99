import pytest

from sealflow.activities.node_api.registry import node as node_type
from sealflow.activities.sandbox import bind, evaluate
from sealflow.flows.catalog import Settings
from tests.support.flows import chain, node


class Expression(Settings):
    """Outputs the value of an expression."""

    expression: str


@node_type("test_expression", kind="pure")
async def evaluate_expression(settings: Expression, context):
    return await evaluate(context, *bind(context, settings.expression), undefined="undefined")


HOSTILE = "\"'`/ + (() => { throw 1 })() + ${1} \\"
GIVEN = {"n": "-12.5", "yes": True, "month": "2024-01", "zip": "007", "id": 2**53 + 1, "text": HOSTILE, "list": [1]}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("[{{n}}, {{yes}}, {{month}}, {{list}}, {{absent}}];", [-12.5, True, "2024-01", "[1]", ""]),
        ("[{{id}}, input.id, `${input.id}`]", [2**53 + 1, 2**53 + 1, "9007199254740993"]),
        ("'a{{zip}}b'.length", 5),
        ("[{{text}}, '{{text}}', \"{{text}}\", `{{text}}`]", [HOSTILE] * 4),
        ("`${ {{n}} * 2 } in {{month}}`", "-25 in 2024-01"),
        ("/'/.test({{text}}) && /^{{text}}$/.test(input.text) // it's so", True),
        ("input.absent", "undefined"),
        ("[NaN, new Date(0), new Date(2024, 0, 1).getTimezoneOffset()]", [None, "1970-01-01T00:00:00.000Z", 0]),
        ("'😀'.slice(0, 1) + '\\\\ud800'", "\ufffd\\ud800"),
    ],
)
async def test_templates_enter_an_expression_as_values(run_flow, expression, expected):
    run = await run_flow(chain(node("e", "test_expression", expression=expression)), GIVEN)
    assert (run.error, run.output) == (None, expected)
