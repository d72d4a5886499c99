"""What helps to write a flow: the preflight, the picture, the schema and the reference."""

import json
import re

import jsonschema_rs
import pytest

from sealflow import load_flow
from sealflow.activities.registry import DEFAULT
from sealflow.flows.documents import parse_yaml
from sealflow.flows.inspection.mermaid import to_mermaid
from sealflow.flows.limits import Limits
from sealflow.flows.openagentic.manual import node_reference
from sealflow.flows.openagentic.schema import flow_schema
from tests.support.flows import chain, flow, node
from tests.support.processes import sealflow
from tests.support.shared import ROOT


@pytest.fixture(scope="module")
def validator():
    schema = flow_schema(DEFAULT.drawable_types())
    jsonschema_rs.meta.validate(schema)
    return jsonschema_rs.validator_for(schema, offline=True)


async def command(tmp_path, name, document):
    (tmp_path / "flow.json").write_text(json.dumps(document))
    return await sealflow(tmp_path / "data", name, tmp_path / "flow.json")


async def test_the_example_in_the_manual_gives_what_the_manual_says(run_flow, validator):
    page = (ROOT / "docs/reference/flows.md").read_text(encoding="utf-8")
    example = re.search(r"```yaml\n(.*?)```.*?--input '(.*?)'\n(.*?)\n", page, re.DOTALL)
    document = parse_yaml(example[1], "the example", Limits())
    validator.validate(document)
    assert (await run_flow(document, json.loads(example[2]))).output == json.loads(example[3])


async def test_validate_refuses_a_reference_to_no_node(tmp_path):
    done = await command(tmp_path, "validate", chain(node("say", "end", reply="{{steps.strat.x}}")))
    assert done.returncode == 2
    assert re.search(rb"error: node 'say'.*did you mean 'start'", done.stderr)


async def test_a_graph_shows_branches_error_edges_and_bodies(tmp_path):
    pick = node("pick", "selector", branches=[{"name": "yes", "conditions": [{"left": 1, "operator": "empty"}]}])
    nodes = [pick, node("each", "loop"), node("body", "text"), node("end", "text")]
    done = await command(tmp_path, "graph", flow(nodes, "start>pick pick>each@yes each>body each>end@error"))
    assert done.stdout.decode().splitlines() == [
        "flowchart TD",
        '    n1["start<br>trigger"]',
        '    n2{"pick<br>selector"}',
        '    n3[["each<br>loop"]]',
        '    subgraph n5 ["each"]',
        '        n6["body<br>text"]',
        "    end",
        "    n3 --> n6",
        '    n4["end<br>text"]',
        "    n1 --> n2",
        '    n2 -->|"yes"| n3',
        '    n3 -.->|"error"| n4',
    ]


def test_a_label_stays_text_in_a_graph():
    label = '"] --> x["<b>`a`</b> _b_ #35; %%{init}%% direction TB 变量 \x1b'
    line = to_mermaid(load_flow(chain(node("a", "text", label=label)))).splitlines()[2]
    written = re.fullmatch(r'    n2\["((?:[\w ]|#\d+;)+)<br>text"\]', line)[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), written) == label
    assert "direction TB" not in written


@pytest.mark.parametrize(
    ("drawn", "valid"),
    [
        (node("a", "rerank", query="q", topN=3, retryPolicy={"maxRetries": 1}, color="red"), True),
        (node("a", "rerank", query="q", topN="{{input.n}}"), True),
        (node("a", "tool", toolName="t"), True),
        (node("a", "parse_json", onError="null"), True),
        (node("a", "parse_json", onError="continue"), False),
        (node("a", "rerank", query="q", topN=0), False),
        (node("a", "rerank", query="q", retryPolicy={"maxRetries": -1}), False),
        (node("a", "rerank"), False),
        (node("a", "rernak"), False),
    ],
)
def test_the_schema_judges_settings_as_the_reader_does(validator, drawn, valid):
    assert validator.is_valid(chain(drawn)) == validator.is_valid({"definition": chain(drawn)}) == valid


def test_the_reference_has_every_type_with_its_nested_settings():
    page = node_reference(DEFAULT.drawable_types())
    assert re.findall(r"^### (.+)", page, re.MULTILINE) == [kind.name for kind in DEFAULT.drawable_types()]
    assert "| `topN` | integer ≥ 1 and ≤ 100 | `5` |" in page
    assert "| `branches[].conditions[].right` | any |" in page
