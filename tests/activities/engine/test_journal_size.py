import asyncio
import hashlib
import json
from collections import Counter

import pytest

from sealflow import Conflict, context, tool
from tests.support.flows import call, chain, node

made = Counter()
KIB = 1024


@tool
async def returns_much(kib: int, together: int) -> str:
    made[run := context().run_id] += 1
    while made[run] < together:
        await asyncio.sleep(0.01)
    return "x" * kib * KIB


def all_at_once(count, kib):
    each = node("each", "loop", count=count, concurrency=count)
    return chain(each, call("it", "returns_much", {"kib": kib, "together": count}, retryPolicy={"maxRetries": 2}))


async def test_results_past_the_limit_are_kept_as_digests_and_never_made_again(app, run_flow, forked):
    await app.restart(SEALFLOW_MAX_JOURNAL_BYTES=str(500 * KIB))
    run = await run_flow(all_at_once(20, 100))
    assert (run.status, made[run.id], len(run.trace) < 700 * KIB) == ("failed", 20, True)
    assert "SEALFLOW_MAX_JOURNAL_BYTES" in run.error
    dropped, result = run.of("node_error", "it"), json.dumps("x" * 100 * KIB).encode()
    assert len(dropped) + len(run.of("node_complete", "it")) == 20
    assert {(event["reason"], event["resultBytes"], event["resultDigest"]) for event in dropped} == {
        ("result_dropped", len(result), hashlib.sha256(result).hexdigest())
    }
    with pytest.raises(Conflict, match="would have to be repeated"):
        await forked(run, "it")


async def test_results_that_come_together_are_cut_into_commits_of_a_bounded_size(app, run_flow, monkeypatch):
    monkeypatch.setattr("sealflow.activities.engine.writer._COMMIT_BYTES", 250 * KIB)
    run = await run_flow(all_at_once(20, 100))
    commits = await app.runtime.services.database.read("SELECT lines FROM journal")
    assert (run.status, made[run.id]) == ("completed", 20)
    assert 100 * KIB < max(lines.rfind(b"\n") for (lines,) in commits) < 251 * KIB
