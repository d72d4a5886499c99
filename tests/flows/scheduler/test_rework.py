"""A rejection leads back to before parallel checks. Whatever ends first, their join sees one pass at a time."""

from random import Random

import pytest

from sealflow.flows.model import ENTRY, Edge, Graph, Node
from sealflow.flows.scheduler.detours import detours_of
from sealflow.flows.scheduler.router import Arrival, Router
from sealflow.flows.scheduler.topology import Topology

REWORK = "draft>gate gate>join@approved join>pay "
BACK = {"direct": "gate>draft@rejected ", "by a node": "gate>log@rejected log>draft "}
SIDES = {
    "one node": "draft>other other>join",
    "two nodes": "draft>first first>other other>join",
    "no node": "draft>join",
    "a check from outside": f"draft>other other>join {ENTRY}>outer outer>join",
}


def joins_of(edges, dice, *, requires_all, sequential):
    """For each run of the join: the pass that each of its values was made in, or None for one from outside."""
    parts = [edge.replace("@", ">").split(">") for edge in f"{ENTRY}>draft {edges}".split()]
    ids = dict.fromkeys(part[1] for part in parts)
    nodes = [Node(one, "test", refusal="rejected", requires_all=requires_all and one == "join") for one in ids]
    router = Router(Topology(Graph(tuple(nodes), tuple(Edge(*part) for part in parts))))
    running, passes, joins = router.enter(0, None, sequential=sequential).fired, 0, []
    while running:
        compiled, arrivals = running.pop(dice.randrange(len(running)))
        name = compiled.node.id
        passes += name == "draft"
        made_in = passes if name == "draft" else arrivals[0].value
        if name == "join":
            joins.append([arrival.value for arrival in arrivals])
        branch = None if name != "gate" else "rejected" if made_in < 3 else "approved"
        taken = [link for link in compiled.outgoing if link.edge.branch == branch]
        detours = detours_of(compiled, taken) if compiled.refuses_by(branch) else None
        running += router.finish(compiled, [Arrival(link, 0, made_in) for link in taken], detours).fired
    return joins


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("back", BACK)
@pytest.mark.parametrize("requires_all", [False, True])
def test_the_join_runs_once_and_on_the_pass_that_was_approved(side, back, requires_all):
    expected = [3, 3, None] if "outside" in side else [3, 3]
    for seed in range(200):
        edges = REWORK + BACK[back] + SIDES[side]
        assert joins_of(edges, Random(seed), requires_all=requires_all, sequential=seed % 2) == [expected], seed
