from random import Random

import pytest

from sealflow.flows.model import ENTRY, Edge, Flow, Graph, Node, Policy, Retry
from sealflow.flows.scheduler.effects import Rounds
from sealflow.flows.scheduler.router import Router
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation, Phase, Scope, Unit
from tests.support.stress.cycles import without_collector

STATE = (RunState, Scope, Activation, Unit, Router, Rounds)


def nested_graph(dice, depth=3):
    names = [f"n{depth}{index}" for index in range(dice.randint(1, 3))]
    nodes = [Node(name, "test", policy=Policy(retry=Retry(2) if dice.random() < 0.4 else None)) for name in names]
    for node in nodes:
        node.bodies = (nested_graph(dice, depth - 1),) if depth and dice.random() < 0.5 else ()
    edges = [Edge(dice.choice([ENTRY, *names[:index]]), name) for index, name in enumerate(names)]
    return Graph(tuple(nodes), tuple(edges), isolated=dice.random() < 0.5)


def begun(graph, **options):
    flow, state = Flow("test", graph), RunState(**options)
    state.flows[flow.digest] = flow
    state.apply({"seq": 0, "type": "execution_start", "flowDigest": flow.digest, "input": None})
    return state


def next_event(state, dice, failing):
    """One that the state allows: calls, loops, rounds, failures and retries. None when nothing is left to do."""
    for path, node_id in state.progress.skips:
        return {"type": "node_skipped", "path": path, "nodeId": node_id}
    if not (due := [*state.progress.running.get("", ()), *state.progress.ready.get("", ())]):
        return None
    activation = dice.choice(due)
    node, units, stops = activation.node, activation.units, activation.scope.halted
    if activation.phase is Phase.READY:
        event = {"type": "node_resume" if activation.started else "node_start"}
    elif not (units or stops) and node.bodies:
        order = {"count": 2, "concurrency": dice.randint(1, 2), "repeats": node.id.endswith("1"), "failFast": True}
        event = {"type": "scope_start", "unit": "work", **order}
    elif not (units or stops):
        event = {"type": "call_start", "unit": "work"}
    elif any(unit.open_scopes for unit in units.values()):
        event = {"type": "node_waiting", "units": ["work"]}
    elif units and not (node.bodies or units["work"].result):
        event = {"type": "call_complete", "unit": "work", "failed": dice.random() < failing}
    elif stops or units["work"].failed:
        retries = node.policy.retry and not stops and activation.failures - activation.failures_before < 2
        event = {"type": "node_retry" if retries else "node_error"}
    else:
        event = {"type": "node_complete", "output": state.count}
    return event | {"path": activation.scope.path, "nodeId": node.id}


def play(state, dice, steps, failing=0.2):
    events = []
    while len(events) < steps and (event := next_event(state, dice, failing)):
        events.append(event | {"seq": state.count})
        state.apply(events[-1])
    return events


@pytest.mark.parametrize("forgets_ended", [False, True])
@pytest.mark.slow
def test_a_state_that_is_released_at_any_point_is_freed_without_the_collector(forgets_ended):
    with without_collector(*STATE) as left:
        for seed in range(200):
            dice = Random(seed)
            state = begun(nested_graph(dice), forgets_ended=forgets_ended)
            play(state, dice, dice.choice([5, 30, 200, 2000]))
            state.release()
        del state
        assert not left()


@pytest.mark.slow
def test_forgetting_what_has_ended_changes_no_decision():
    retries = 0
    for seed in range(200):
        graph = nested_graph(Random(seed))
        keeping, forgetting = begun(graph), begun(graph, forgets_ended=True)
        events = play(keeping, Random(seed), 2000)
        assert play(forgetting, Random(seed), 2000) == events, seed
        assert forgetting.due_ending() == keeping.due_ending(), seed
        retries += sum(event["type"] == "node_retry" for event in events)
    assert retries > 500


@pytest.mark.parametrize("retry", [None, Retry(2)])
@pytest.mark.slow
def test_a_long_loop_frees_the_calls_of_each_item_as_it_goes(retry):
    body = Graph((Node("a", "test"), Node("b", "test")), (Edge(ENTRY, "a"), Edge("a", "b")))
    loop = Node("loop", "test", bodies=(body,), policy=Policy(retry=retry))
    with without_collector(Activation, Unit) as left:
        state = begun(Graph((loop,), (Edge(ENTRY, "loop"),)), forgets_ended=True)
        state.apply({"seq": 1, "type": "node_start", "nodeId": "loop"})
        state.apply({"seq": 2, "type": "scope_start", "nodeId": "loop", "unit": "work", "count": 500, "concurrency": 1})
        assert len(play(state, Random(0), 2000, failing=0)) == 2000
        assert left().total() <= 6
