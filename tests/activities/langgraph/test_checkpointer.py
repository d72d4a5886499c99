"""The checkpointer by itself: LangGraph's own suite, and what its records are made of."""

import math
import os
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from random import Random

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.conformance import checkpointer_test, validate

from sealflow import NodeError, flow
from sealflow.activities.functions.steps import current_steps, durable_step
from sealflow.activities.langgraph.checkpointer import JournalSaver
from sealflow.activities.langgraph.deltas import applied, delta
from sealflow.activities.langgraph.records import Records
from sealflow.activities.langgraph.serializing import dump, load
from sealflow.flows.values import decode, encode

pytest_plugins = ["sealflow.pytest_plugin"]


class Colour(Enum):
    RED = "red"


def test_langgraphs_conformance_suite_passes_on_what_is_read_back_from_the_journal(sealflow_app):
    async def work(context, key):
        values, keys = current_steps("the test").values, (f"{key} {number}" for number in range(100))

        class Reread(JournalSaver):
            """Answers each read as a new process would."""

            def __init__(self, key):
                super().__init__(Records(context, key, values))
                self.key = key

            def get_tuple(self, config):
                return JournalSaver(Records(context, self.key, values)).get_tuple(config)

            def list(self, config, **named):
                return JournalSaver(Records(context, self.key, values)).list(config, **named)

        @checkpointer_test("sealflow")
        async def saver():
            yield Reread(next(keys))

        report = await validate(saver)
        return [report.passed_all_base(), [failure for one in report.results.values() for failure in one.failures]]

    @flow(register=False)
    async def conformance():
        return await durable_step("suite", None, work)

    assert sealflow_app.run(conformance).output == [True, []]


def test_values_come_back_from_json_in_their_types():
    value = {
        "objects": [HumanMessage("hi", id="1"), Colour.RED, Decimal("1.10"), datetime(2030, 1, 1, tzinfo=UTC), {1, 2}],
        "keys": {1: b"\xff", "$object": [0, 1], (1, 2): None},
        "numbers": [math.inf, 2**60, 0.5, True],
    }
    assert load(decode(encode(dump(value, id)))) == value


def test_a_forged_value_calls_and_imports_nothing(tmp_path):
    load({"$object": [0, [os.mkdir.__module__, "mkdir", str(tmp_path / "made")]]})
    assert not (tmp_path / "made").exists()
    with pytest.raises(NodeError, match="not loaded"):
        load({"$object": [0, ["no_such_module", "Thing", 1]]})


def test_a_delta_gives_the_new_value_exactly():
    dice = Random(1)

    def value(depth):
        match dice.randrange(4 if depth else 2):
            case 0:
                return dice.choice([0, 1, True, 1.0, None])
            case 1:
                return dice.choice(["", "a"]) + "long " * dice.choice([0, 20, 30])
            case 2:
                return [value(depth - 1) for _ in range(dice.randrange(5))]
        return {key: value(depth - 1) for key in dice.sample("abc", dice.randrange(4))}

    for _ in range(3000):
        old, new = value(3), value(3)
        assert encode(applied(old, decode(encode(delta(old, new))))) == encode(new)


def test_a_small_change_to_a_large_value_is_a_small_delta():
    items = [f"item {number}" for number in range(1000)]
    for old, new in [
        (items, ["new", *items[1:500], "changed", *items[501:], "new"]),
        ({"inner": items}, {"inner": [*items, "new"]}),
        (dict.fromkeys(items), dict.fromkeys([*items[1:], "new"])),
        ("".join(items), "".join([*items, "new"])),
    ]:
        assert len(encode(delta(old, new))) < 200
