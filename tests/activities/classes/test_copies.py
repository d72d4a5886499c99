import copy
import json
import pickle

import pytest

from sealflow.activities.classes import copies
from sealflow.activities.classes.copies import copy_lazily, copy_of
from sealflow.flows.values import encode
from sealflow.graph import NodeResult
from tests.activities.classes.test_flows import registered


def rows():
    return [{"n": number} for number in range(1000)]


@pytest.mark.parametrize(
    "reach",
    [
        lambda held: held[5],
        lambda held: held[-995],
        lambda held: held[3:9:2][1],
        lambda held: held.pop(5),
        lambda held: list(held)[5],
        lambda held: tuple(held)[5],
        lambda held: [*reversed(held)][-6],
        lambda held: ([] + held)[5],  # noqa: RUF005
        lambda held: (held + [])[5],  # noqa: RUF005
        lambda held: (2 * held)[5],
        lambda held: held.copy()[5],
        lambda held: copy.copy(held)[5],
        lambda held: sorted(held, key=lambda row: row["n"])[5],
        lambda held: held[0] and (held.insert(0, None) or held[6]),
        lambda held: pickle.loads(pickle.dumps(held))[5],
    ],
)
def test_a_member_of_a_lazy_list_is_a_copy_however_it_is_reached(reach):
    shared = {"rows": rows()}
    member = reach(copy_lazily(shared, copy_of)["rows"])
    assert member == {"n": 5}
    member["n"] = "spoilt"
    assert shared == {"rows": rows()}


def test_a_lazy_list_keeps_its_changes_and_acts_as_a_list():
    held = copy_lazily(rows(), copy_of)
    assert json.loads(json.dumps(held)) == held == rows()
    held[7]["n"] = "changed"
    assert [*held][7] == {"n": "changed"}
    with pytest.raises(IndexError):
        copy_lazily(rows(), copy_of)[1000]


async def test_a_node_that_reads_one_member_on_each_pass_copies_the_list_once(run_flow, monkeypatch):
    copied = []
    monkeypatch.setattr(copies, "encode", lambda value: copied.append(encode(value)) or copied[-1])

    def add(ctx):
        position, total = ctx.state.get("add", (0, 0))
        total += ctx.input_data["order"]["rows"][position]["n"]
        return NodeResult([position + 1, total], "add" if position < 99 else None)

    run = await run_flow(registered(add=add), {"order": {"rows": rows()}})
    assert run.output == {"add": [100, sum(range(100))]}
    assert len(encode(rows())) < sum(map(len, copied)) < 2 * len(encode(rows()))
