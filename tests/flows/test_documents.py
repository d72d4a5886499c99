import json

import pytest

from sealflow.flows.documents import parse_json, parse_yaml
from sealflow.flows.errors import SealflowError
from sealflow.flows.limits import Limits

LIMITS = Limits()
VALUE = {"id": 9007199254740993, "huge": -(10**40), "名前": "Ünï 😀", "ratio": 0.1}


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_survive_however_an_editor_saved_them(parse, encoding):
    text = json.dumps(VALUE, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    assert parse(text.encode(encoding), "it", LIMITS) == VALUE


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
def test_a_long_id_with_a_decimal_point_keeps_its_digits(parse):
    assert repr(parse("[9007199254740993.0, 12.0]", "it", LIMITS)) == "[9007199254740993, 12.0]"


def test_plain_yaml_scalars_mean_what_they_do_in_json():
    texts = [
        "no",
        "NO",
        "on",
        "y",
        "2024-01-31",
        "2024-01-31T10:00:00Z",
        "12:30",
        "007",
        "0x1F",
        "1_000",
        "012e3",
        ".nan",
    ]
    document = f"[{', '.join(texts)}, true, null, 1.5, -3, {{no: 1, 2024-01-31: 2, 1: 3}}]"
    assert parse_yaml(document, "it", LIMITS) == [*texts, True, None, 1.5, -3, {"no": 1, "2024-01-31": 2, "1": 3}]


@pytest.mark.parametrize(
    "text",
    ["a: 1e3\nb: x\n---\n", "---\na: 1E3\n\t\nb: x\n...\n", "a: 1e+3\r\n \t\t\r\n\t# note\r\nb: x\r\n--- # end\r\n\t"],
)
def test_yaml_is_read_as_people_leave_it(text):
    assert parse_yaml(text.encode(), "it", LIMITS) == {"a": 1000, "b": "x"}


def test_a_line_of_tabs_within_a_text_is_kept():
    assert parse_yaml("a: |\n  x\n  \t\n  y", "it", LIMITS) == {"a": "x\n\t\ny"}


def test_merges_may_override_at_any_depth():
    document = "base: &a {x: 1, y: 1}\ndeep: {deeper: &b {<<: *a, x: 2}}\ntop: {<<: *b, y: 3}"
    assert parse_yaml(document, "it", LIMITS)["top"] == {"x": 2, "y": 3}


def bomb(member):
    return "l0: &l0 {a: lol}\n" + "".join(f"l{n + 1}: &l{n + 1} {member.replace('*', f'*l{n}')}\n" for n in range(40))


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (parse_yaml, bomb("[*, *, *, *]"), "with its aliases written out"),
        (parse_yaml, bomb("{<<: [*, *, *]}"), "with its aliases written out"),
        (parse_yaml, "&loop [*loop]", "contains itself"),
        (parse_yaml, "a: 1\nbody: {{input.x}}", "line 2 .* needs quotes"),
        (parse_yaml, "a: 1\nb: 2\na: 3", "'a' appears twice.*line 3"),
        (parse_yaml, "a: 1\n---\nb: 2", "single document"),
        (parse_yaml, "a: !!python/name:os.system", "not valid YAML"),
        (parse_yaml, "a: !!map text", "not valid YAML"),
        (parse_yaml, "a: !!bool maybe", "not valid YAML"),
        (parse_yaml, "a: !!binary aGk=", "not valid YAML"),
        (parse_yaml, "[" * 201 + "]" * 201, "SEALFLOW_MAX_JSON_DEPTH"),
        (parse_yaml, b"a: 1\nb: caf\xe9", "line 2 .* save or send it as UTF-8"),
        (parse_json, b'{"a": "caf\xe9"}', "line 1 .* save or send it as UTF-8"),
        (parse_yaml, b"---\n", "holds no value"),
        (parse_json, "[" * 100_000, "nested more than 200 deep"),
        (parse_json, '{"a": 1, "a": 2}', "'a' appears twice"),
        (parse_json, '{"a":\n1,}', "line 2"),
        (parse_json, '{"a": [1, ]}', "remove the comma"),
        (parse_json, '{"a": 1, // one\n}', "remove the comment"),
        (parse_json, "```json\n{}\n```", "code fence"),
        (parse_json, "{'a': 1}", "double quotes"),
        (parse_json, b" \n", "it is empty"),
        (parse_yaml, b"# nothing\n", "holds no value"),
        (parse_yaml, b"a:\n\tb: 1", "on line 2.* not tabs"),
        (parse_json, "[1e999]", "the number inf"),
        (parse_json, '"\\ud800"', "not JSON"),
    ],
    ids=lambda value: str(getattr(value, "__name__", value))[:20],
)
def test_what_would_be_misread_or_blow_up_is_refused_with_the_cause(parse, text, cause):
    with pytest.raises(SealflowError, match=cause):
        parse(text, "it", LIMITS)
