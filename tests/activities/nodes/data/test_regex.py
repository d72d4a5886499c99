import asyncio
from random import Random

import pytest

from sealflow import NodeContext, Settings
from sealflow import node as node_type
from sealflow.activities.nodes.data.patterns import find, find_in_sandbox
from tests.support.nodes import error_of, output_of

ATOMS = [
    "a",
    "B",
    "é",
    ".",
    r"\s",
    r"\S",
    r"\w",
    r"\d",
    "[^]",
    r"[\s\S]",
    r"[^\sa]",
    r"[\S]",
    r"[[a]",
    r"\u00e9",
    r"\.",
]


@node_type("test_both_engines")
async def both_engines(settings: Settings, context: NodeContext):
    return [[await find(context, *search), await find_in_sandbox(context, *search, 30)] for search in context.input]


def random_search(random):
    def piece():
        atom = random.choice(ATOMS) + random.choice(["", "", "+", "*", "?", "+?", "{2}"])
        return random.choice([atom, atom, f"({atom})", f"({atom}|b)", r"\b", "^", "$"])

    texts = ["".join(random.choices("aAbBéÉ1.[ \u00a0\v\n" + "\r" * (n % 2), k=n)) for n in range(14)]
    flags = "".join(flag for flag in "gims" if random.random() < 0.5)
    return ["".join(piece() for _ in range(random.randint(1, 3))), flags, texts[:: random.choice([1, 2])]]


async def test_re2_finds_what_javascript_finds(run_flow):
    random = Random(4)
    searches = [random_search(random) for _ in range(300)]
    results = await output_of(run_flow, "test_both_engines", searches)
    for search, (ours, theirs) in zip(searches, results, strict=True):
        assert ours == theirs, search


@pytest.mark.parametrize("pattern", [r"(\d)(x)?", r"(?<=\D)(\d)(x)?"], ids=["re2", "sandbox"])
async def test_a_replacement_expands_only_numbered_groups(run_flow, pattern):
    data = {"pattern": pattern, "flags": "g", "mode": "replace", "replacement": r"<$1$2 $& \1 $9>"}
    output = await output_of(run_flow, "regex", "😀1 界2x.", **data)
    assert output == {"result": r"😀<1 $& \1 $9> 界<2x $& \1 $9>.", "replacedCount": 2}


async def test_text_that_is_json_is_still_text(run_flow):
    output = await output_of(run_flow, "regex", {"t": '{"a": 1}'}, input="{{t}}", pattern=r'"(\w)"', mode="match")
    assert output == {"matches": [{"full": '"a"', "groups": ["a"]}], "count": 1}


@pytest.mark.slow
async def test_a_runaway_pattern_ends_and_holds_up_no_other_run(run_flow):
    text = "a" * 5000 + "!"
    runaways = asyncio.gather(
        error_of(run_flow, "regex", text, pattern=r"^(a+)+\1$", mode="test"),
        error_of(run_flow, "regex", "a" * 400_000, pattern="a*b|a", flags="g", mode="match"),
    )
    assert await output_of(run_flow, "regex", text, pattern="^(a+)+$", mode="test") == {"matches": False}
    assert not runaways.done()
    assert all("the regular expression timed out" in error for error in await runaways)


async def test_a_broken_pattern_is_named(run_flow):
    assert "/(a/ cannot be used" in await error_of(run_flow, "regex", "a", pattern="(a", mode="test")
