"""Two APIs and three workers on Temporal and PostgreSQL, under load and under faults, and a checker of the result.

Every process has a data folder of its own, as it would on its own machine, so a dead worker is known only by
its lease. The checker trusts nothing but the traces, what viewers received, and the tools' own record.
"""

import asyncio
import json
import os
import re
import signal
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from random import Random

import aiohttp

from sealflow.activities.services import Resources
from sealflow.replay.replaying import replay
from sealflow.settings.config import Config
from sealflow.tracing import SigningKeys, verify
from sealflow.tracing.merkle import MerkleTree, entry_leaf
from tests.support.flows import call, flow, node
from tests.support.processes import SIGNING_SECRET, Server, WorkerProcess
from tests.support.runs import events_in, eventually
from tests.support.stand_ins.models import model_server
from tests.support.stress.backends import start_backends
from tests.support.stress.chaos import APP, check_effects, effects_in

_LEASE_SECONDS = 4
_AT_ONCE = 16


def cluster_flow(fuse):
    steps = [call(name, "effect", {"seconds": 0.02, "n": "{{input.n || 0}}"}) for name in "abcde"]
    nodes = [*steps, node("gate", "human_approval", approvers=["reviewer"], message="Go on?"), node("join", "merge")]
    nodes.append(node("ask", "llm_completion", prompt="Ready?"))
    return flow(nodes, "start>ask ask>a a>b b>gate gate>c a>d d>e c>join e>join", settings={"fuse": fuse})


EXPECTED = {"c": {"n": 1}, "e": {"n": 3}}


class Cluster:
    def __init__(self, folder, seed):
        self.folder, self.dice = folder, Random(seed)
        self.viewed = {}
        self.faults = []
        self.changes, self.last_change, self.checkpoints = [], 0, []

    async def start(self, stack):
        self.postgres, self.temporal, settings = await start_backends(stack, self.folder)
        self.config = Config.load(self.folder / "temporal")
        settings["SEALFLOW_LEASE_SECONDS"] = str(_LEASE_SECONDS)
        settings |= (await stack.enter_async_context(model_server("Ready"))).settings
        self.apis = [Server(self.folder / f"api{n}", APP, options=["--no-worker"], **settings) for n in range(2)]
        self.workers = [WorkerProcess(self.folder / f"worker{n}", "--app", APP, **settings) for n in range(3)]
        # All at once, so that they also race to apply the migrations.
        await asyncio.gather(*map(stack.enter_async_context, self.apis + self.workers))
        self.flows = [await self.apis[0].api.save(cluster_flow(fuse)) for fuse in (True, False)]
        await self.apis[0].api.ok("PUT", "/api/admin/settings", {"monthlyBudget": {"maxTokens": 10**9}})

    async def persist(self, method, path, body=None, **options):
        """As a client behind a load balancer would: try any API until one gives a definite answer."""

        async def answered():
            with suppress(aiohttp.ClientError):
                reply = (
                    await self.dice.choice(self.apis).api.acting(user="reviewer").send(method, path, body, **options)
                )
                assert reply.status != 500, (path, reply.body)
                if reply.status != 503:
                    return [reply]
            return await asyncio.sleep(0.2)

        return (await eventually(answered, 180))[0]

    async def one_run(self, number):
        path = f"/api/workflows/{self.flows[number % 2]}/execute?async=true"
        started = await self.persist("POST", path, {"input": {"n": 0}}, headers={"Idempotency-Key": f"run {number}"})
        run_id = started.json["executionId"]
        lines = self.viewed[run_id] = []
        while not lines or not lines[-1].startswith(b'{"type":"seal"'):
            headers = {"Last-Event-ID": str(len(lines) - 1)} if lines else {}
            api = self.dice.choice(self.apis).api
            with suppress(aiohttp.ClientError):
                async with api.open("GET", f"/api/workflows/executions/{run_id}/stream", headers=headers) as response:
                    async for line in response.content if response.status == 200 else _nothing():
                        if line.endswith(b"}\n"):
                            lines.append(line)
                            await self.react_to(json.loads(line))
            await asyncio.sleep(0.05)

    async def follow_feed(self):
        """Follow the status feed, through whichever API is up, until cancelled."""
        while True:
            api, headers = self.dice.choice(self.apis).api, {"Last-Event-ID": str(self.last_change)}
            with suppress(aiohttp.ClientError):
                async with api.open("GET", "/api/workflows/executions/feed", headers=headers) as response:
                    while message := await response.content.readuntil(b"\n\n"):
                        if found := re.fullmatch(rb"id: (\d+)\nevent: run_status\ndata: (.*)\n\n", message):
                            self.last_change = int(found[1])
                            self.changes.append(json.loads(found[2]))
            await asyncio.sleep(0.05)

    async def keep_taking_checkpoints(self):
        while True:
            self.checkpoints.append((await self.persist("GET", "/api/ledger/checkpoint")).json)
            await asyncio.sleep(0.3)

    async def check_feed_and_ledger(self):
        await eventually(lambda: sum(change["status"] == "completed" for change in self.changes) >= len(self.viewed))
        stored = self.postgres.sql("SELECT id, c.status FROM run_changes c JOIN runs r ON r.key = run ORDER BY c.key")
        assert [(change["id"], change["status"]) for change in self.changes] == stored
        self.checkpoints.append((await self.persist("GET", "/api/ledger/checkpoint")).json)
        entries = self.postgres.sql("SELECT leaf_index, sealed_run, entry FROM ledger ORDER BY leaf_index")
        assert sorted(run_id for _, run_id, _ in entries if run_id) == sorted(self.viewed)
        tree = MerkleTree()
        roots = {0: tree.root().hex()}
        for index, _, entry in entries:
            assert index == tree.count
            tree.add(entry_leaf(entry))
            roots[tree.count] = tree.root().hex()
        # No crash took back a place that a checkpoint had signed.
        assert all(one["root"] == roots[one["size"]] for one in self.checkpoints)

    async def react_to(self, event):
        if event["type"] == "approval_required":
            reply = await self.persist("POST", f"/api/workflows/approvals/{event['approvalId']}/approve")
            assert reply.status in (200, 409), reply.body

    async def restart(self, processes):
        victim = self.dice.choice(processes)
        victim.kill()
        await victim.start()

    async def freeze_worker(self):
        victim = self.dice.choice(self.workers).process
        victim.send_signal(signal.SIGSTOP)
        try:
            await asyncio.sleep(_LEASE_SECONDS + 4)
        finally:
            victim.send_signal(signal.SIGCONT)

    async def kill_temporal(self):
        os.kill(self.temporal._server.pid, signal.SIGKILL)
        await asyncio.sleep(1)

    async def kill_postgres(self):
        await asyncio.to_thread(self.postgres.kill)
        await eventually(lambda: asyncio.to_thread(self.postgres.answers))

    async def cause_faults(self):
        """One of each kind, in a random order."""
        faults = {
            "kill a worker": lambda: self.restart(self.workers),
            "kill an API": lambda: self.restart(self.apis),
            "freeze a worker": self.freeze_worker,
            "kill Temporal": self.kill_temporal,
            "kill PostgreSQL": self.kill_postgres,
            "cut connections": lambda: asyncio.to_thread(self.postgres.cut_connections),
        }
        for name in self.dice.sample(sorted(faults), len(faults)):
            await asyncio.sleep(self.dice.uniform(0.5, 2))
            await faults[name]()
            self.faults.append(name)

    async def check(self):
        """Returns how many calls were in flight at a fault, and so were repeated."""
        effects, repeats, resources = defaultdict(list), 0, Resources(self.config)
        for effect in effects_in(self.folder):
            effects[effect[0]].append(effect)
        assert self.postgres.sql("SELECT count(*) FROM runs") == [(len(self.viewed),)]
        model_calls = 0
        for run_id, viewed in self.viewed.items():
            trace = (await self.persist("GET", f"/api/workflows/executions/{run_id}/trace")).body
            await replay(trace, verify(trace, SigningKeys(SIGNING_SECRET)), resources, self.config.limits)
            assert b"".join(viewed) == trace.partition(b"\n")[2], run_id
            events = events_in(trace)
            assert events[-1].get("output") == EXPECTED, events[-1]
            assert [event["type"] for event in events].count("approval_received") == 1
            model_calls += [event["type"] for event in events].count("model_usage")
            repeats += check_effects(events, effects.pop(run_id))
        assert not effects
        assert self.postgres.sql("SELECT sum(calls) FROM tenant_usage_shards") == [(model_calls,)]
        await self.check_feed_and_ledger()
        await resources.close()
        return repeats


async def _nothing():
    for line in ():
        yield line


async def run_cluster(folder, runs, seed):
    """At least `runs` runs, and for as long as one round of faults takes. Returns the cluster and the repeats."""
    cluster, started, faults_over = Cluster(folder, seed), 0, False

    async def keep_running():
        nonlocal started
        while not faults_over:
            started += 1
            await cluster.one_run(started)

    async def keep_breaking():
        nonlocal faults_over
        while started < runs or not cluster.faults:
            await cluster.cause_faults()
        faults_over = True

    async with AsyncExitStack() as stack:
        await cluster.start(stack)
        async with asyncio.TaskGroup() as group:
            readers = [group.create_task(read()) for read in (cluster.follow_feed, cluster.keep_taking_checkpoints)]
            await asyncio.wait([group.create_task(work()) for work in [keep_breaking, *[keep_running] * _AT_ONCE]])
            repeats = await cluster.check()
            for reader in readers:
                reader.cancel()
        return cluster, repeats
