from random import Random
from typing import NamedTuple

import pytest

from sealflow.flows.model import ENTRY, Edge, Flow, Graph, Node
from sealflow.flows.scheduler.run_state import SEMANTICS, InvalidTransition, RunState
from sealflow.flows.scheduler.topology import Topology
from tests.support.stress.naive import TokenGame, evaluate


class Outcome(NamedTuple):
    branch: str
    fails: bool
    items: int
    settle: bool


def decisions(seed):
    def decide(path, node_id, number):
        dice = Random(f"{seed} {path} {node_id} {number}")
        return Outcome(dice.choice("xy"), dice.random() < 0.08, dice.randrange(4), dice.random() < 0.5)

    return decide


def random_graph(dice, *, prefix="n", depth=0, cycles=False):
    ids = [f"{prefix}{index}" for index in range(dice.randint(1, 9 - 2 * depth))]
    pairs = [(dice.choice(ids[:index]), ids[index]) for index in range(1, len(ids))]
    for _ in range(dice.randrange(2 * len(ids))):
        source, target = dice.choice(ids), dice.choice(ids)
        if cycles or source < target:
            pairs.append((source, target))
    edges = [Edge(ENTRY, ids[0]), *(Edge(ENTRY, other) for other in ids[1:] if dice.random() < 0.1)]
    for source, target in pairs:
        on_error = not cycles and dice.random() < 0.15
        edges.append(Edge(source, target, None if on_error else dice.choice([None, "x", "y"]), on_error))
    dice.shuffle(edges)
    nodes = [Node(node_id, "test", settles=dice.random() < 0.3) for node_id in ids]
    for node in nodes:
        if not cycles:
            node.refusal, node.requires_all = dice.choice([None, "y"]), node.settles and dice.random() < 0.3
        if not cycles and depth < 2 and dice.random() < 0.2:
            node.bodies = (random_graph(dice, prefix=f"{node.id}_", depth=depth + 1),)
    return Graph(tuple(nodes), tuple(edges), isolated=dice.random() < 0.5, in_turn=not cycles and dice.random() < 0.5)


class Journal:
    """A list of events and the state that they fold to."""

    def __init__(self, graph, semantics=SEMANTICS):
        self.flow, self.events = Flow("test", graph), []
        self.crash()
        self.add("execution_start", semantics=semantics, flowDigest=self.flow.digest, input="input")

    def add(self, kind, activation=None, **fields):
        where = {"nodeId": activation.node.id, "path": activation.scope.path} if activation else {}
        event = {"seq": len(self.events), "type": kind, **where, **fields}
        self.state.apply(event)
        self.events.append(event)

    def crash(self):
        """Forget the state, and fold the events anew with the flow as it is stored."""
        self.state = RunState()
        self.state.flows[self.flow.digest] = Flow.from_attachment(self.flow.attachment)
        for event in self.events:
            self.state.apply(event)

    def active(self):
        progress = self.state.progress
        return [*progress.ready.get("", ()), *progress.running.get("", ())]

    def skip_all(self):
        skipped = list(self.state.progress.skips)
        for path, node_id in skipped:
            self.add("node_skipped", path=path, nodeId=node_id)
        return skipped


def shown(value):
    return ("failed" if "_failedBranch" in value else "report") if isinstance(value, dict) else value


def take_one_step(journal, dice, decide, log):
    activation = dice.choice(journal.active())
    key = activation.scope.path, activation.node.id
    outcome = decide(*key, 0)
    if activation.phase.value == "ready":
        if not activation.started:
            assert key not in log
            log[key] = [shown(arrival.value) for arrival in activation.arrivals]
        journal.add("node_resume" if activation.started else "node_start", activation)
    elif activation.node.bodies and not activation.scope.halted and "all" not in activation.units:
        order = {"count": outcome.items, "concurrency": dice.randint(1, 3) if outcome.settle else 1}
        journal.add(
            "scope_start", activation, unit="all", items=list(range(outcome.items)), settle=outcome.settle, **order
        )
    elif any(unit.open_scopes for unit in activation.units.values()):
        journal.add("node_waiting", activation, units=["all"])
    elif outcome.fails or any(unit.failed for unit in activation.units.values()):
        journal.add("node_error", activation, error="broke")
    else:
        journal.add("node_complete", activation, output="|".join(key), branch=outcome.branch)


@pytest.mark.parametrize("batch", range(4))
def test_any_completion_order_and_crash_point_gives_what_the_naive_model_does(batch):
    for seed in range(batch * 250, batch * 250 + 250):
        dice, decide = Random(seed), decisions(seed)
        graph, expected, log, semantics = random_graph(dice), {}, {}, seed % 2 + 1
        failed = evaluate(graph, "", "input", decide, expected, settles=semantics == 1)
        journal = Journal(graph, semantics)
        while journal.active():
            take_one_step(journal, dice, decide, log)
            for key in journal.skip_all():
                assert key not in log, seed
                log[key] = None
            if dice.random() < 0.03:
                journal.crash()
                for activation in list(journal.state.progress.running.get("", ())):
                    journal.add("node_retry", activation, reason="worker_lost")
        assert log == expected, seed
        assert journal.state.due_ending()["type"] == ("execution_error" if failed else "execution_complete"), seed


@pytest.mark.parametrize("batch", range(4))
def test_with_cycles_the_same_nodes_are_ready_as_in_the_naive_model(batch):
    for seed in range(batch * 150, batch * 150 + 150):
        dice, decide = Random(seed), decisions(seed)
        graph = random_graph(dice, cycles=True)
        journal, game = Journal(graph), TokenGame(graph, list(Topology(graph).by_id))
        ran, skipped = set(), set()
        for step in range(40):
            active = {found.node.id: found for found in journal.active()}
            assert {name: [got.value for got in found.arrivals] for name, found in active.items()} == game.running, seed
            if not active:
                assert not any(game.queues.values()), seed
                assert ran | skipped == {node.id for node in graph.nodes}, seed
                break
            chosen = active[dice.choice(sorted(active))]
            branch = decide("", chosen.node.id, chosen.number).branch
            journal.add("node_start", chosen)
            journal.add("node_complete", chosen, output=step, branch=branch)
            game.finish(chosen.node.id, branch, step)
            ran.add(chosen.node.id)
            skipped |= {node_id for _, node_id in journal.skip_all()}
            assert not ran & skipped, seed
            if dice.random() < 0.03:
                journal.crash()


def test_stopping_at_any_point_gives_every_started_node_a_result_and_starts_no_other():
    for seed in range(400):
        dice, decide = Random(seed), decisions(seed)
        journal, log = Journal(random_graph(dice)), {}
        for _ in range(dice.randrange(30)):
            if journal.active():
                take_one_step(journal, dice, decide, log)
        journal.add("execution_stopping", reason="cancelled")
        started = set(log)
        while journal.active():
            take_one_step(journal, dice, decide, log)
        journal.skip_all()
        results = [event for event in journal.events if event["type"] in ("node_complete", "node_error")]
        assert set(log) == started, seed
        assert sorted((event["path"], event["nodeId"]) for event in results) == sorted(started), seed
        journal.add("execution_cancelled")


def graph_of(edges):
    drawn = [
        Edge(*pair.split(">"), branch or None) for pair, _, branch in (edge.partition("@") for edge in edges.split())
    ]
    return Graph(tuple(Node(name, "test") for name in dict.fromkeys(edge.target for edge in drawn)), tuple(drawn))


def complete(journal, node_id, branch=None):
    activation = journal.state.progress.root.active[node_id]
    journal.add("node_start", activation)
    journal.add("node_complete", activation, output=node_id, branch=branch)
    return sorted(journal.state.progress.root.active)


def test_a_join_waits_for_a_whole_inner_cycle():
    journal = Journal(graph_of(">head head>poll head>side poll>check check>poll@again check>join@done side>join"))
    complete(journal, "head")
    complete(journal, "side")
    for _ in range(3):
        assert complete(journal, "poll") == ["check"]
        assert complete(journal, "check", "again") == ["poll"]
    complete(journal, "poll")
    assert complete(journal, "check", "done") == ["join"]


def test_a_node_may_name_its_successor_but_only_one_that_exists():
    journal = Journal(Graph((Node("a", "test"), Node("b", "test")), (Edge(ENTRY, "a"),), jumps=True))
    assert complete(journal, "a", "b") == ["b"]
    assert complete(journal, "b", "b") == ["b"]
    with pytest.raises(InvalidTransition, match="no node 'c'"):
        complete(journal, "b", "c")


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("node_start", {"nodeId": "b"}),
        ("node_complete", {"nodeId": "a"}),
        ("node_resume", {"nodeId": "a"}),
        ("node_skipped", {"nodeId": "b"}),
        ("node_start", {"nodeId": "a", "nodeType": "other"}),
        ("execution_complete", {}),
        ("execution_resumed", {}),
    ],
)
def test_an_event_that_the_flow_does_not_allow_is_refused_and_changes_nothing(kind, fields):
    journal = Journal(graph_of(">a a>b"))
    with pytest.raises(InvalidTransition):
        journal.add(kind, **fields)
    assert journal.state.count == 1
    assert complete(journal, "a") == ["b"]
