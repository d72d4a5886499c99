"""Random flows of checks, wrappers and effects, under random faults and then forks, against a count at a real server.

Two rules must hold: no effect follows a check that did not pass, and trying again repeats nothing.
"""

from collections import Counter
from itertools import count
from random import Random

import pytest

from sealflow.tracing.comparison import NODE_RESULTS
from sealflow.tracing.lineage import owners_of
from tests.support.flows import chain, flow, node
from tests.support.stand_ins.bank import running_bank

RETRY = {"retryPolicy": {"maxRetries": 2, "delayMs": 1}}


class Drawing:
    """Draws a random flow, and works out which checks must have passed before each request."""

    def __init__(self, dice, bank, api):
        self.dice, self.bank, self.api = dice, bank, api
        self.ids = count()
        self.guards = {}
        """By the name of each request that can be made, less the run's prefix."""
        self.once, self.in_rounds = set(), set()

    async def document(self, depth, places, guards, in_rounds):
        nodes, edges = [], []
        _, passed = await self._sequence(nodes, edges, "start", "{{trigger.at}}", depth, places, guards, in_rounds)
        return flow(nodes, " ".join(edges)), passed

    async def _sequence(self, nodes, edges, last, at, depth, places, guards, in_rounds, may_end=True):
        """`places` are the values of `at`, and `guards` the checks before each. Returns an edge, and those after."""
        dice, handle = self.dice, ""
        for left in reversed(range(dice.randint(1, 3))):
            name = f"n{next(self.ids)}"
            wrappers = ["loop", "flow", "branches"] + ["rounds", "parallel"] * (may_end and not left)
            kind = dice.choice(["check", "effect", "effect"] + wrappers * bool(depth))
            policy = dice.choice([{}, RETRY, RETRY]) | dice.choice([{}, {}, {"timeoutMs": 250}])
            source, handle = f"{last}>{{}}{handle}", ""
            if kind != "branches":
                edges.append(source.format(name))
            if kind in ("check", "effect"):
                once = kind == "effect" and dice.random() < 0.5
                if kind == "effect" and dice.random() < 0.2:
                    policy = policy | {"errorRecovery": {"fallback": {"fallbackValue": 0, "continueOnFailure": True}}}
                nodes.append(self.bank.request(name, f"{at}.{kind}.{name}", atMostOnce=once, timeout=400, **policy))
                named = {place: f"{place}.{kind}.{name}" for place in places}
                self.guards |= {named[place]: guards[place] for place in places}
                self.once.update(named.values() if once else ())
                self.in_rounds.update(named.values() if in_rounds else ())
                if kind == "check":
                    guards = {place: guards[place] | {named[place]} for place in places}
            elif kind == "flow":
                called, guards = await self.document(depth - 1, places, guards, in_rounds)
                saved = await self.api.save(called)
                nodes.append(node(name, "workflow", workflowId=saved, inputMapping={"at": at}, maxDepth=9, **policy))
            elif kind == "loop":
                nodes.append(
                    node(name, "loop", count=2, itemVariable=name + "i", concurrency=dice.randint(1, 2), **policy)
                )
                inner = {f"{place}-{item}": guards[place] for place in places for item in (0, 1)}
                within = f"{at}-{{{{{name}i}}}}"
                _, inner = await self._sequence(nodes, edges, name, within, depth - 1, list(inner), inner, in_rounds)
                guards, handle = {place: inner[f"{place}-0"] | inner[f"{place}-1"] for place in places}, "@done"
            elif kind == "rounds":
                nodes.append(node(name, "retry_with_backoff", maxRetries=2, baseDelayMs=1, **policy))
                _, guards = await self._sequence(nodes, edges, name, at, depth - 1, places, guards, True)
            else:
                fan = name if kind == "parallel" else f"{name}fan"
                nodes.append(node(fan, "parallel", **policy) if kind == "parallel" else node(fan, "text"))
                edges += [source.format(fan)] * (kind == "branches")
                before, name = guards, f"{name}all"
                nodes.append(node(name, "merge"))
                for _ in range(2):
                    end, after = await self._sequence(
                        nodes, edges, fan, at, depth - 1, places, before, in_rounds, False
                    )
                    edges.append(end.format(name))
                    guards = {place: guards[place] | after[place] for place in places}
                if kind == "parallel":
                    _, guards = await self._sequence(nodes, edges, name, at, 0, places, guards, in_rounds)
            last = name
        return f"{last}>{{}}{handle}", guards


def assert_no_effect_follows_a_failed_check(drawing, bank):
    answers = {}
    for name, behaviour in bank.log:
        run, place = name[0], name[1:]
        unmet = {guard for guard in drawing.guards[place] if answers.get(run + guard) != "ok"}
        assert not unmet, f"{name} was sent without {unmet}"
        answers[name] = behaviour


def assert_nothing_is_repeated(drawing, bank, runs, asked_for):
    done = Counter(bank.done)
    outputs = (event["output"] for run in runs for event in run.of("node_complete") if not event.get("inherited"))
    finished = Counter({(one["data"]["name"], one["data"]["number"]): 1 for one in outputs if is_reply(one)})
    finished = Counter(name for name, _ in finished)
    for name, keys in bank.keys.items():
        assert len(set(keys)) == 1, f"{name} had several idempotency keys"
        if name[1:] in drawing.once:
            assert done[name] <= 1 + asked_for[name.rpartition(".")[2]], f"{name} was done again"
        if name[1:] in drawing.once or name[1:] not in drawing.in_rounds:
            assert finished[name] <= 1, f"{name} was repeated after it had finished"


def failures_of(run):
    """The nodes that failed, and failed all the nodes around them."""
    ends = (event for event in run.events if event["type"] in NODE_RESULTS)
    last = {(event.get("path", ""), event["nodeId"]): event["type"] for event in ends}
    failed = {place for place, kind in last.items() if kind == "node_error"}
    return {node_id for path, node_id in failed if failed.issuperset(owners_of(path))}


def finished_in(run):
    outputs = (event["output"] for event in run.of("node_complete"))
    return {output["data"]["name"] for output in outputs if is_reply(output)}


def never_failed(run, node_id):
    return not (run.of("node_error", node_id) or run.of("node_fallback", node_id))


def nodes_that_ran(run, drawn):
    return sorted({event["nodeId"] for event in run.of("node_start")} & drawn)


def is_reply(output):
    return isinstance(output, dict) and "statusText" in output


@pytest.mark.parametrize("seed", [*range(30), 246, 263, 288, 615])
async def test_no_effect_follows_a_failed_check_and_trying_again_repeats_nothing(seed, api, run_flow, forked):
    dice = Random(seed)
    async with running_bank() as bank:
        drawing = Drawing(dice, bank, api)
        document, _ = await drawing.document(3, [""], {"": frozenset()}, False)
        faults = ["ok"] * dice.choice([6, 15, 40]) + ["refuse"] * 4 + ["drop", "hang"]
        bank.behave = lambda name, tries: Random(f"{seed} {name} {tries}").choice(faults)

        runs, asked_for = [await run_flow(document, {"at": "a"})], Counter()
        drawn = {one["id"] for one in document["nodes"]}
        while runs[-1].status == "failed" and len(runs) < 4:
            node_id = dice.choice(sorted(failures_of(runs[-1]) & drawn))
            asked_for[node_id] += 1
            runs.append(await forked(runs[-1], node_id))
        assert_nothing_is_repeated(drawing, bank, runs, asked_for)

        # From any node and with any input, only a node that is named and never failed is done again.
        run, finished = runs[-1], set().union(*map(finished_in, runs))
        for number in range(2):
            node_id, sent = dice.choice(nodes_that_ran(run, drawn)), len(bank.log)
            if never_failed(run, node_id):
                finished = {name for name in finished if not name.endswith(f".{node_id}")}
            run = await forked(run, node_id, run_input=dice.choice([None, {"at": "a"}, {"at": "a", "note": number}]))
            repeated = {name for name, _ in bank.log[sent:] if name in finished and name[1:] in drawing.once}
            assert not repeated, f"a fork from {node_id} did them again"
            finished |= finished_in(run)

        await forked(run, dice.choice(nodes_that_ran(run, drawn)), run_input={"at": "b"})
        assert_no_effect_follows_a_failed_check(drawing, bank)


def edited(dice, rows, names, has_ids):
    """The rows after one change. Without ids a row is told by its position, so none is removed."""
    rows, at = list(rows), dice.randrange(len(rows))
    match dice.choice(["nothing", "iban", "iban", "insert", "shuffle"] + ["remove"] * has_ids):
        case "iban":
            rows[at] = rows[at] | {"iban": dice.randrange(3)}
        case "insert":
            rows.insert(dice.randint(0, len(rows)), new_row(names, has_ids))
        case "shuffle":
            dice.shuffle(rows)
        case "remove" if len(rows) > 1:
            del rows[at]
    return rows


def new_row(names, has_ids):
    name = f"row{next(names)}"
    return {"name": name, "iban": 0} | ({"id": name} if has_ids else {})


@pytest.mark.parametrize("seed", range(20))
async def test_however_a_batch_is_edited_and_forked_each_row_is_paid_once(seed, run_flow, forked, bank):
    dice, names, has_ids = Random(seed), count(), bool(seed % 2)
    each = node("each", "loop", iterateOver="{{trigger.rows}}", concurrency=dice.randint(1, 3))
    pay = bank.request("pay", "{{item.name}}", body={"iban": "{{item.iban}}"}, atMostOnce=True)
    again = [node("again", "retry_with_backoff", maxRetries=1, baseDelayMs=1)] * dice.randint(0, 1)
    bank.behave = lambda name, tries: Random(f"{seed} {name} {tries}").choice(
        ["ok", "refuse"] if name != "token" else ["ok"]
    )
    rows = [new_row(names, has_ids) for _ in range(3)]
    run, paid_to = await run_flow(chain(*again, bank.request("token"), each, pay), {"rows": rows}), {}
    for _ in range(5):
        paid_to = {row["name"]: row for row in rows if row["name"] in bank.done} | paid_to
        rows = edited(dice, rows, names, has_ids)
        node_id = dice.choice(["start", "token", "each"] + ["pay"] * 2 * (not never_failed(run, "pay")))
        run = await forked(run, node_id, run_input={"rows": rows})
        assert all(times == 1 for name, times in Counter(bank.done).items() if name != "token")

    # With the paid rows as they were paid, nothing stands in the way of the others.
    paid_to = {row["name"]: row for row in rows if row["name"] in bank.done} | paid_to
    rows = [paid_to.get(row["name"], row) for row in rows]
    bank.script()
    assert (await forked(run, "each", run_input={"rows": rows})).status == "completed"
    assert [bank.done.count(row["name"]) for row in rows] == [1] * len(rows)
