from random import Random

import pytest

from sealflow.flows.checks.casts import Mismatch, can_feed, cast, fits
from tests.support.documents.agentspec import list_of

TEXT, WHOLE, NUMBER, FLAG = ({"type": name} for name in ("string", "integer", "number", "boolean"))


@pytest.mark.parametrize(
    ("value", "schema", "expected"),
    [
        (True, TEXT, "true"),
        (2.0, TEXT, "2.0"),
        ({"名": ["a", None]}, TEXT, '{"名": ["a", null]}'),
        (-2.7, WHOLE, -2),
        (10**30 + 1, NUMBER, 10**30 + 1),
        (True, NUMBER, 1),
        (0.0, FLAG, False),
        ([1, 2], list_of("string"), ["1", "2"]),
        ({"n": 1, "other": 2}, {"type": "object", "properties": {"n": TEXT}}, {"n": "1", "other": 2}),
        (5, {"anyOf": [TEXT, WHOLE]}, 5),
        (5.5, {"anyOf": [TEXT, WHOLE]}, 5),
        (None, {"type": ["string", "null"]}, None),
    ],
)
def test_a_value_takes_the_declared_type(value, schema, expected):
    assert repr(cast(value, schema)) == repr(expected)


@pytest.mark.parametrize(("value", "schema"), [("5", WHOLE), ("true", FLAG), (None, NUMBER), (1, list_of("integer"))])
def test_text_is_never_parsed_and_nothing_is_invented(value, schema):
    with pytest.raises(Mismatch):
        cast(value, schema)


def some_type(random, depth=0):
    kind = random.choice(
        ["string", "integer", "number", "boolean", "null", *(["array", "object", "any"] * (depth < 2))]
    )
    if kind == "any":
        return {"anyOf": [some_type(random, depth + 1) for _ in range(2)]}
    if kind == "object":
        return {"type": kind, "properties": {"a": some_type(random, depth + 1)}}
    return list_of(some_type(random, depth + 1)) if kind == "array" else {"type": kind}


def some_value(random, schema):
    if "anyOf" in schema:
        return some_value(random, random.choice(schema["anyOf"]))
    if schema["type"] == "object":
        return {"a": some_value(random, schema["properties"]["a"])}
    if schema["type"] == "array":
        return [some_value(random, schema["items"]) for _ in range(random.randrange(3))]
    return {"string": "7", "integer": 3, "number": -1.5, "boolean": True, "null": None}[schema["type"]]


def test_an_edge_that_validates_never_fails_to_cast():
    random, checked = Random(1), 0
    for _ in range(5000):
        source, target = some_type(random), some_type(random)
        if can_feed(source, target):
            result = cast(some_value(random, source), target)
            assert fits(result, target) and cast(result, target) == result
            checked += 1
    assert checked > 500
