"""The engine's promises, held against seeded schedules of crashes, freezes, lost messages and races.

`SIMULATED_SCHEDULES=5000` tries more of them. A failure names its seed.
"""

import asyncio
import logging
import os
from collections import Counter
from io import BytesIO
from itertools import combinations, takewhile
from math import inf
from random import Random

import pytest

import sealflow
from sealflow.activities.engine import runner, workflow_view, writer
from sealflow.activities.services import Services
from sealflow.activities.user_code.current import CURRENT
from sealflow.flows.scheduler.progress import Progress
from sealflow.flows.values import decode
from sealflow.service.loading.reading import prepare
from sealflow.service.testing.database import InMemoryDatabase
from sealflow.settings.config import Config
from sealflow.tracing import verify
from sealflow.tracing.clock import THIS_THREAD
from tests.support.flows import call, flow, node
from tests.support.simulation.machine import Clock, Unforeseen
from tests.support.simulation.world import TENANT, World

pytestmark = pytest.mark.slow
SCHEDULES = int(os.environ.get("SIMULATED_SCHEDULES", 300))
WORLDS = []


@sealflow.tool
async def simulated_payment(declines_first: bool = False):
    world, attempt, told = WORLDS[-1], CURRENT.get()[0], sealflow.context()
    claim = world.committed(attempt.claim)
    is_claimed = claim is not None and claim.get("worker") == attempt.activation.worker
    world.effects.append((attempt.activation.location[:2], told.idempotency_key, is_claimed))
    declines = declines_first and told.attempt == 1
    if not declines:
        world.paid[told.idempotency_key] = attempt.activation.location[:2]
    await asyncio.sleep(world.random.choice((0, 0.01, 0.3, 1.5)))
    if declines:
        raise sealflow.NodeError("declined")
    return "paid"


@sealflow.tool
async def simulated_refund(effect_key: str, fails_first: bool):
    world = WORLDS[-1]
    keys = world.refunds.setdefault(effect_key, [])
    keys.append(sealflow.context().idempotency_key)
    fails = fails_first and len(keys) == 1
    await asyncio.sleep(world.random.choice((0, 0.01, 0.3)))
    if fails:
        raise sealflow.NodeError("the bank is closed", permanent=True)
    world.refunded.add(effect_key)


@sealflow.tool
async def simulated_refusal():
    raise sealflow.NodeError("refused", permanent=True)


def random_flow(random, undoes=False):
    """If it `undoes`, each payment has a refund, and most such flows fail at their end."""
    nodes, edges, last = [], [], "start"

    def refund():
        arguments = {"effect_key": "{{effectKey}}", "fails_first": undoes and random.random() < 0.2}
        return {"compensate": {"tool": "simulated_refund", "arguments": arguments}} if undoes else {}

    def pay(name):
        once = random.random() < 0.3
        return call(
            f"{name}-{'once' if once else 'pay'}",
            "simulated_payment",
            {"declines_first": False},
            atMostOnce=once,
            **refund(),
        )

    for stage in map(str, range(random.randint(2, 4))):
        kind = random.choice(("pay", "pay", "retry", "branches", "loop", "wait", "approval"))
        source, at, handle = last.partition("@")
        if kind == "branches":
            sides = [pay(f"{stage}a"), pay(f"{stage}b"), node(f"{stage}c", "wait", duration=0.4, unit="seconds")]
            nodes += [*sides, node(stage, "merge")]
            edges += [f"{source}>{side['id']}{at}{handle} {side['id']}>{stage}" for side in sides]
            last = stage
            continue
        added = {
            "pay": pay(stage),
            "retry": call(
                f"{stage}-retried",
                "simulated_payment",
                {"declines_first": True},
                retryPolicy={"maxRetries": 2},
                **refund(),
            ),
            "loop": node(stage, "loop", count=2, concurrency=2),
            "wait": node(stage, "wait", duration=random.choice((0.2, 3)), unit="seconds"),
            "approval": node(stage, "human_approval", message="Pay?", approvers=["ada", "bob"]),
        }[kind]
        nodes.append(added)
        edges.append(f"{source}>{added['id']}{at}{handle}")
        last = added["id"]
        if kind == "loop":
            nodes.append(body := pay(f"{stage}i"))
            edges.append(f"{stage}>{body['id']}")
            last += "@done"
    if undoes and random.random() < 0.8:
        source, at, handle = last.partition("@")
        nodes.append(call("refusal", "simulated_refusal", {}, onFailure="hold" if random.random() < 0.2 else "undo"))
        edges.append(f"{source}>refusal{at}{handle}")
    return flow(nodes, " ".join(edges), settings={"fuse": random.random() < 0.6})


class Simulation:
    def __init__(self, folder, monkeypatch):
        self.services = Services(Config.load(folder, {}), database=InMemoryDatabase())
        loop = asyncio.new_event_loop()
        documents = [random_flow(Random(seed), undoes=seed >= 40) for seed in range(70)]
        self.flows = [loop.run_until_complete(self._stored(document)) for document in documents]
        self.connection, self.clock = self.services.database._connection, Clock()
        loop.close()
        self._monkeypatch = monkeypatch
        # So small that commits are often cut, and several wait when one is refused.
        monkeypatch.setattr(writer, "_COMMIT_BYTES", 700)
        monkeypatch.setattr(THIS_THREAD, "read", self.clock.time)
        monkeypatch.setattr("sealflow.service.temporal.dispatcher.time", self.clock)
        monkeypatch.setattr("sealflow.store.governance.policies.time", self.clock)

    async def _stored(self, document):
        services = self.services
        return await services.flows.put(TENANT, prepare(document, "flow", services.limits, services.registry).flow)

    def run(self, seed):
        world = World(seed, self.services, self.connection, self.clock, calm=seed % 3 == 0)
        self._monkeypatch.setattr("sealflow.workflows.run_workflow.workflow", world.temporal)
        self._monkeypatch.setattr("sealflow.flows.backoff._RANDOM.random", world.random.random)
        WORLDS[:] = [world]
        flow = world.random.choice(self.flows)
        try:
            world.run(flow)
            check_promises(world, flow)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error
        finally:
            world.close()
        return world


def check_promises(world, flow):
    _, status, seal, fault = world.row
    assert not (world.errors or fault), f"nothing goes wrong inside: {world.errors or fault}"
    assert seal and world.is_over, f"an accepted run ends, and this one is {status}"
    lines = world.lines()
    events = [decode(line) for line in lines]
    verify(BytesIO(b"\n".join([flow.attachment, *lines, seal, b""])), [world.services.keys.public])
    assert all(event in events for event in world.acknowledged), "a decision that was acknowledged is in the journal"
    assert all(is_claimed for _, _, is_claimed in world.effects), "an effect begins only when its claim is on disk"

    def count(*kinds, **fields):
        found = (event for event in events if event["type"] in kinds and fields.items() <= event.items())
        return Counter((event.get("path", ""), event["nodeId"]) for event in found)

    done, claims = Counter(place for place, _, _ in world.effects), count("node_start", "node_resume")
    assert len({(place, key) for place, key, _ in world.effects}) == len(done), "an effect keeps its key"
    assert done <= claims, "each execution of an effect has a claim of its own"
    assert all(times == 1 for (_, name), times in done.items() if name.endswith("once")), "atMostOnce holds"
    finished = {place for place in count("node_complete") if place[1].endswith(("once", "pay", "retried"))}
    assert finished <= done.keys(), "a recorded result comes from an effect"
    # Once its undos have begun, a cancel no longer changes how a run ends.
    is_stopped = "execution_stopping" in takewhile("execution_undoing".__ne__, (event["type"] for event in events))
    in_doubt = count("node_error", reason="outcome_unknown")
    has_failed = in_doubt or count("node_error", nodeId="refusal")
    assert status == ("cancelled" if is_stopped else "failed" if has_failed else "completed"), f"it ends: {events[-1]}"
    if any(drawn.undo for drawn in flow.nodes_by_id.values()):
        check_undos(world, flow, events, status)
    if world.calm and not is_stopped:
        assert not (in_doubt or count("node_retry", reason="worker_lost")), "a race loses no finished work"
    world.seen.update({status: 1, "take-over": count("node_retry", reason="worker_lost").total()})


def check_undos(world, flow, events, status):
    def seqs(kind):
        return {(event.get("path", ""), event["nodeId"]): event["seq"] for event in events if event["type"] == kind}

    holds = ("", "refusal") in seqs("node_error") and flow.nodes_by_id["refusal"].policy.on_failure == "hold"
    if status == "completed" or holds:
        assert not world.refunds, "the effects of a run that completes or holds are kept"
        world.seen["held"] += holds
        return
    assert world.paid.keys() <= world.refunded == world.refunds.keys(), "each effect is undone"
    keys = [key for used in world.refunds.values() for key in set(used)]
    assert len({*keys, *world.refunds}) == 2 * len(world.refunds) == 2 * len(keys), "an undo has one key, its own"
    tries = sum(event["type"] in ("node_start", "node_resume") and ":undo" in event["nodeId"] for event in events)
    assert sum(map(len, world.refunds.values())) <= tries, "each execution of an undo has a claim of its own"
    finished = [event for event in events if event["type"] == "node_complete" and ":undo" in event["nodeId"]]
    assert len(finished) == len(world.refunds), "an undo finishes once"

    began, ended = seqs("node_start"), seqs("node_complete")
    places = [world.paid[key] for key in world.refunds if key in world.paid]
    in_reverse = all(ended.get(first, inf) > began[second] for first, second in combinations(places, 2))
    assert in_reverse, "an effect is undone before those that it followed"
    asked = any(event["type"] == "approval_received" and event["nodeId"] == "__undo__" for event in events)
    world.seen.update({f"undone and {status}": bool(places), "undo tried again by a person": asked})


@pytest.fixture
def simulation(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.ERROR)
    yield Simulation(tmp_path, monkeypatch)
    WORLDS.clear()


def test_the_promises_hold_in_every_schedule(simulation, caplog):
    seen = sum((simulation.run(seed).seen for seed in range(SCHEDULES)), Counter())
    assert all(record.exc_info and record.exc_info[0] is Unforeseen for record in caplog.records)
    faults = (
        "crash",
        "freeze",
        "lost write",
        "lost reply",
        "lost notice",
        "lost wake",
        "unforeseen error",
        "take-over",
    )
    undos = ("held", "undone and failed", "undone and cancelled", "undo tried again by a person")
    assert all(seen[name] for name in (*faults, *undos, "completed", "failed", "cancelled")), seen


def test_a_seed_fixes_its_schedule(simulation):
    def story(seed):
        events = map(decode, simulation.run(seed).lines())
        return [(event["type"], event.get("nodeId"), event.get("worker")) for event in events]

    assert [story(seed) for seed in range(10)] == [story(seed) for seed in range(10)]


def forget_results_in_a_rebuild(monkeypatch):
    restore = runner.NodeRunner.restore
    monkeypatch.setattr(runner.NodeRunner, "restore", lambda self, dropped, durable: restore(self, [], durable))


def act_before_the_claim_is_committed(monkeypatch):
    committed = writer.RunWriter.committed

    async def unless_in_a_node(self):
        if asyncio.current_task().get_coro().__qualname__ != "NodeRunner._attempt":
            await committed(self)

    monkeypatch.setattr(writer.RunWriter, "committed", unless_in_a_node)


def acknowledge_a_decision_that_lost_its_race(monkeypatch):
    monkeypatch.setattr(writer.RunWriter, "rebuilds", property(lambda _: 0, lambda *_: None), raising=False)


def trust_what_the_workflow_was_once_told(monkeypatch):
    monkeypatch.setattr(workflow_view.WorkflowView, "forget", lambda _: None)


def take_over_from_a_living_worker(monkeypatch):
    async def only_me(process):
        return {process.worker: process.queue}

    monkeypatch.setattr("tests.support.simulation.machine.Process.alive", only_me)


def undo_the_first_effect_first(monkeypatch):
    begin = Progress.begin_undoing

    def in_order(self, seq):
        begin(self, seq)
        self.undos.order.reverse()

    monkeypatch.setattr(Progress, "begin_undoing", in_order)


def forget_an_effect_in_doubt(monkeypatch):
    begin = Progress.begin_undoing

    def only_confirmed(self, seq):
        begin(self, seq)
        self.undos.order[:] = [effect for effect in self.undos.order if effect.confirmed]

    monkeypatch.setattr(Progress, "begin_undoing", only_confirmed)


@pytest.mark.parametrize(
    ("plant", "promise"),
    [
        (forget_results_in_a_rebuild, "a race loses no finished work|an accepted run ends"),
        (act_before_the_claim_is_committed, "an effect begins only when its claim is on disk"),
        (acknowledge_a_decision_that_lost_its_race, "a decision that was acknowledged is in the journal"),
        (trust_what_the_workflow_was_once_told, "an accepted run ends"),
        (take_over_from_a_living_worker, "a race loses no finished work"),
        (undo_the_first_effect_first, "an effect is undone before those that it followed"),
        (forget_an_effect_in_doubt, "each effect is undone"),
    ],
)
def test_it_catches_a_planted_fault(simulation, monkeypatch, plant, promise):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=promise):
        for seed in range(0, 900, 3):
            simulation.run(seed)
