"""No tenant can hold all of a pool, and waiters take turns."""

import asyncio
import threading

import pytest

from sealflow.supervision.fair_share import TENANT, FairShare, FairThreads


def take_all(pool, tenant):
    return len(list(iter(lambda: pool.try_acquire(tenant), False)))


@pytest.mark.parametrize(("total", "shares"), [(2, [1, 1, 0]), (4, [3, 1, 0]), (32, [24, 6, 1, 1, 0])])
def test_each_tenant_gets_most_of_what_is_left_and_never_all(total, shares):
    pool = FairShare(total)
    assert [take_all(pool, f"tenant{number}") for number in range(len(shares))] == shares


async def test_waiters_are_served_tenant_by_tenant():
    pool, served = FairShare(1), []

    async def use(tenant):
        async with pool.slot(tenant):
            served.append(tenant)
            await asyncio.sleep(0)

    await asyncio.gather(*map(use, "aaaabbc"))
    assert "".join(served) == "aabcaba"
    assert pool.idle


@pytest.mark.parametrize("steps", ["cancel", "cancel release", "release cancel"])
async def test_a_cancelled_waiter_leaves_its_slot_to_the_next(steps):
    pool = FairShare(1)
    await pool.acquire("a")
    cancelled, last = asyncio.create_task(pool.acquire("b")), asyncio.create_task(pool.acquire("c"))
    await asyncio.sleep(0)
    for step in steps.split():
        cancelled.cancel() if step == "cancel" else pool.release("a")
    await asyncio.wait([cancelled])
    if "release" not in steps:
        pool.release("a")
    await last
    pool.release("c")
    assert pool.idle


async def test_blocked_threads_of_one_tenant_leave_a_thread_for_another():
    loop, gate = asyncio.get_running_loop(), threading.Event()
    with FairThreads(4, "test") as threads:
        TENANT.set("greedy")
        blocked = [loop.run_in_executor(threads, gate.wait, 20) for _ in range(20)]
        TENANT.set("modest")
        assert await loop.run_in_executor(threads, abs, -1) == 1
        with pytest.raises(ZeroDivisionError):
            await loop.run_in_executor(threads, divmod, 1, 0)
        assert not any(call.done() for call in blocked)
        gate.set()
    assert await asyncio.gather(*blocked) == [True] * 20
