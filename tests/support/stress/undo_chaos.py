"""Kills a server while its runs fail, are undone and are retried in bulk, and checks what became of each effect."""

import asyncio
from collections import Counter
from contextlib import suppress
from itertools import groupby, product
from pathlib import Path
from random import Random

import aiohttp

from tests.support.auditors import audited_events
from tests.support.flows import call, chain, flow, node
from tests.support.processes import Server
from tests.support.runs import eventually
from tests.support.stress import undo_app
from tests.support.stress.chaos import effects_in

STEPS = ["a", "b0", "c0", "d0", "b1", "c1", "d1", "e"]
FATES = {
    "fail": ("failed", 8),
    "cancel": ("cancelled", None),
    "hold-retry": ("completed", 8),
    "hold-retry-fail": ("failed", 8),
    "hold-undo": ("cancelled", 7),
}
"""By an order's fate: how its last run ends, and how many effects it has had if no cancel cuts it short."""


def _effect(node_id, name):
    arguments = {"order": "{{trigger.order}}", "name": name}
    undo = {"tool": "saga_undo", "arguments": arguments | {"effect_key": "{{effectKey}}"}}
    return call(node_id, "saga_effect", arguments, compensate=undo)


def _check(name, **data):
    return call(name, "saga_check", {"order": "{{trigger.order}}", "fate": "{{trigger.fate}}", "name": name}, **data)


async def _save_flows(api):
    """The steps of `undo_app.saga` as a drawn flow, and that function."""
    item_flow = await api.save(chain(_effect("c", "c{{trigger.item}}"), _effect("d", "d{{trigger.item}}")), "item")
    nodes = [
        _effect("a", "a"),
        node("each", "loop", count=2, itemVariable="number"),
        _effect("b", "b{{number}}"),
        call("given", "saga_input", {"order": "{{trigger.order}}", "item": "{{number}}"}),
        node("item", "sub_workflow", workflowId=item_flow, timeout="1h"),
        _check("hold", onFailure="hold"),
        _effect("e", "e"),
        _check("fail"),
        node("stays", "condition", condition="{{trigger.fate}} == 'cancel'"),
        node("nap", "wait", duration="1d"),
    ]
    edges = "start>a a>each each>b b>given given>item"
    drawn = flow(nodes, f"{edges} each>hold@done hold>e e>fail fail>stays stays>nap@true")
    function = chain(node("saga", "function", function="saga"))
    return {"drawn": await api.save(drawn, "drawn"), "function": await api.save(function, "function")}


def check_order(fate, calls, ending, kills):
    """`calls` are those of an order in all its runs, and `ending` ends the last. Returns how many were repeats."""
    status, expected = FATES[fate]
    calls = [made for made in calls if made[0] != "failure"]
    # Only the call in flight at a kill is made again, so its repeat comes straight after it, under the same key.
    distinct = [made for made, _ in groupby(calls)]
    assert len(calls) - len(distinct) <= kills
    assert len({key for _, _, key, _ in distinct}) == len(distinct), "each effect and undo has a key of its own"
    done = {name: key for kind, name, key, _ in distinct if kind == "do"}
    undone = {name: key for kind, name, _, key in distinct if kind == "undo"}
    assert expected in (None, len(done))

    to_undo = 0 if status == "completed" else len(done)
    if fate == "cancel" and len(undone) == to_undo + 1:
        to_undo += 1  # The cancel came after an undo was registered, and before its effect began.
    story = [("do", name) for name in STEPS[: len(done)]] + [("undo", name) for name in reversed(STEPS[:to_undo])]
    assert [made[:2] for made in distinct] == story, "each effect is kept or undone once, the last first"
    assert not undone or done.items() <= undone.items(), "an undo is given the key of its effect"
    assert ending.get("effects") == ("undone" if undone else None)
    return len(calls) - len(distinct)


class _Round:
    """An order of each fate in each flow, and three kills: at a failure or a cancel, at an undo, and in bulk jobs."""

    def __init__(self, server, folder, dice, flows, number):
        self.server, self.api, self.folder, self.dice = server, server.api, folder, dice
        self.number = number
        self.orders = {f"{number}-{kind}-{fate}": (flows[kind], fate) for kind, fate in product(flows, FATES)}

    def calls(self, kind, orders):
        return sum(made[0] in orders and made[1] == kind for made in effects_in(self.folder))

    def of_fate(self, prefix):
        return [order for order, (_, fate) in self.orders.items() if fate.startswith(prefix)]

    async def kill_after(self, count, kind, fate):
        await eventually(lambda: self.calls(kind, self.of_fate(fate)) >= count, 120)
        await asyncio.sleep(self.dice.uniform(0, 0.06))
        await self.server.restart()

    async def cancel(self, order, effects):
        async def is_cancelled():
            with suppress(aiohttp.ClientError):
                # A 409 says that an earlier try was recorded, and only its reply was lost.
                return (await self.api.send("POST", f"/api/workflows/executions/{order}/cancel")).status in (200, 409)

        await eventually(lambda: self.calls("do", [order]) >= effects, 120)
        await eventually(is_cancelled, 120)

    async def ended(self, run_id):
        await eventually(lambda: self._has_ended(run_id), 120)
        return run_id

    async def _has_ended(self, run_id):
        return (await self.api.execution(run_id))["completed_at"]

    async def start_job(self, action):
        request = {"action": action, "filter": {"id": self.of_fate(f"hold-{action}")}, "rate": 5}
        return f"/api/bulk-jobs/{(await self.api.ok('POST', '/api/bulk-jobs', request))['job']['id']}"

    async def runs_of(self, job):
        async def has_completed():
            return (await self.api.ok("GET", job))["job"]["status"] == "completed"

        await eventually(has_completed, 120)
        items = (await self.api.ok("GET", f"{job}/runs"))["runs"]
        assert {item["outcome"] for item in items} == {"done"}, items
        return {item["execution_id"]: await self.ended(item["new_execution_id"]) for item in items}

    async def play(self):
        """Returns the id of the last run of each order."""
        dice = self.dice
        for order, (flow_id, fate) in self.orders.items():
            body = {"executionId": order, "input": {"order": order, "fate": fate}}
            await self.api.ok("POST", f"/api/workflows/{flow_id}/execute?async=true", body)
        async with asyncio.TaskGroup() as cancels:
            for order in self.of_fate("cancel"):
                cancels.create_task(self.cancel(order, dice.randint(1, len(STEPS))))
            if self.number % 2:
                await self.kill_after(dice.randint(1, 2), "undo", "cancel")
            else:
                await self.kill_after(dice.randint(1, 6), "failure", "hold")
            await self.kill_after(dice.randint(1, 2 * len(STEPS)), "undo", "fail")
        last = {order: await self.ended(order) for order in self.orders}

        effects = self.calls("do", self.of_fate("hold"))
        jobs = [await self.start_job(action) for action in ("retry", "undo")]
        await self.kill_after(effects + dice.randint(0, 3), "do", "hold")
        for job in jobs:
            last |= await self.runs_of(job)
        return last


async def kill_undos(folder, rounds, seed):
    """Plays each of `rounds`, and returns the numbers of kills, runs, effects, undos and repeated calls."""
    dice, totals = Random(seed), Counter()
    (folder / "effects").touch()
    async with Server(folder / "data", Path(undo_app.__file__), EFFECTS_FILE=str(folder / "effects")) as server:
        flows = await _save_flows(server.api)
        for number in rounds:
            played = _Round(server, folder, dice, flows, number)
            for order, last in (await played.play()).items():
                fate, calls = played.orders[order][1], [made[1:] for made in effects_in(folder) if made[0] == order]
                for run_id in dict.fromkeys([order, last]):
                    ending = (await audited_events(server, run_id))[-1]
                    totals["runs"] += 1
                try:
                    assert (await server.api.execution(last))["status"] == FATES[fate][0]
                    totals["repeats"] += check_order(fate, calls, ending, kills=3)
                except AssertionError as error:
                    raise AssertionError(f"order {order}: {error}: {calls}, {ending}") from error
                totals.update(kind for kind, *_ in set(calls))
            totals["kills"] += 3
        listed = await server.api.ok("GET", "/api/workflows/executions?limit=1000")
        assert len(listed["executions"]) == min(totals["runs"], 1000), "no run was retried twice"
    return totals
