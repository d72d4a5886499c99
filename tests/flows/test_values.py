import tracemalloc

import pytest

from sealflow.flows.errors import TooLarge
from sealflow.flows.limits import MIB, Limits
from sealflow.flows.scheduler.effects import digest_of
from sealflow.flows.values import as_text, encode, encode_within, freeze
from tests.support.flows import chain, node


def doubled(value, times):
    for _ in range(times):
        value = [value, value]
    return value


@pytest.mark.parametrize("length", [0, 470, 476, 477, 600, 99_990, 100_000, 100_010, 300_000])
def test_json_that_just_fits_is_whole_and_one_byte_more_is_refused(length):
    value = ["x" * length, 1.5]
    data = encode(value)
    assert encode_within(value, len(data)) == encode_within(value, MIB) == data
    assert encode_within(value, len(data) - 1) is None


def test_a_value_of_terabytes_is_refused():
    value = doubled("x" * 10_000, 40)
    with pytest.raises(TooLarge, match=r"the output is over the limit of 16,777,216 .SEALFLOW_MAX_VALUE_BYTES"):
        freeze(value, Limits(), "the output")
    with pytest.raises(TooLarge, match="written as text"):
        as_text(value)


@pytest.mark.slow
def test_a_value_that_is_too_long_to_write_out_still_has_a_digest_of_its_own():
    text = "x" * MIB
    assert digest_of({"a": [text] * 5000}) == digest_of({"a": [text] * 5000}) != digest_of({"a": [text] * 5001})


def mentions(template):
    return {f"k{number}": template for number in range(400)}


GROWING = {
    "texts": chain(node("x", "end", outputs=mentions("{{trigger.text}}"))),
    "lists": chain(node("x", "end", outputs=mentions("{{trigger.list}}"))),
    "new texts": chain(node("x", "end", outputs=mentions("a {{trigger.text}}"))),
    "a script's variables": chain(node("x", "script", code="return {}", inputVariables=mentions("{{trigger.list}}"))),
    "a prompt's variables": chain(
        node("x", "prompt_template", template="hi", variables=mentions("a {{trigger.text}}"))
    ),
    "doubling": chain(
        node(
            "x", "transform", operations=[{"op": "set", "target": name, "value": "{{input}}"} for name in mentions("")]
        )
    ),
    "doubling for a sandbox": chain(
        node(
            "x",
            "transform",
            operations=[
                *({"op": "set", "target": name, "value": "{{input}}"} for name in mentions("")),
                {"op": "set", "target": "sum", "value": "{{ 1 + 1 }}"},
            ],
        )
    ),
}


@pytest.mark.parametrize("case", GROWING)
@pytest.mark.slow
async def test_a_node_that_mentions_a_large_value_many_times_fails_before_it_has_taken_the_memory(run_flow, case):
    tracemalloc.start()
    try:
        run = await run_flow(GROWING[case], {"text": "x" * 2 * MIB, "list": ["x" * 2 * MIB]})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert run.status == "failed"
    assert "SEALFLOW_MAX_VALUE_BYTES" in run.error or "bytes in all" in run.error
    assert peak < 300 * MIB  # The least of these values would take 800 MiB.
