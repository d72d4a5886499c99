"""Runs whose function changes, or is dropped from memory, while they wait."""

import asyncio

import pytest

from sealflow import approval, ask, flow, patched, tool
from sealflow.activities.functions import running
from sealflow.activities.functions.checking import drift_in
from sealflow.activities.registry import DEFAULT
from tests.support.apps import App
from tests.support.runs import audited, events_in, eventually, sealed_run

calls = []


@pytest.fixture(autouse=True)
def no_calls():
    calls.clear()


@tool
async def changes_do(what: str) -> str:
    calls.append(what)
    return what


def deploy(body):
    @flow
    async def changing():
        return await body()

    return changing


async def original():
    await changes_do("reserve")
    await approval("Ship?")
    return await changes_do("ship")


async def other_arguments():
    await changes_do("reserve twice")


async def inserted():
    await changes_do("reserve")
    await changes_do("check")
    await approval("Ship?")


async def removed():
    await changes_do("reserve")


@pytest.mark.parametrize(
    ("body", "where"),
    [
        (
            other_arguments,
            "the step 'changes_do' at event 2, and there the function now asks for 'changes_do' with other",
        ),
        (inserted, "the step 'approval' at event 5, and there the function now asks for 'changes_do'"),
        (removed, "the step 'approval' at event 5, and there the function now returns"),
    ],
)
async def test_a_run_holds_on_drift_and_goes_on_once_the_code_is_right(app, body, where):
    run = await app.run(deploy(original))
    assert await drift_in(await app.trace(run.id), DEFAULT) is None
    deploy(body)
    assert where in await drift_in(await app.trace(run.id), DEFAULT)
    await app.approve(run.id)

    async def stalls():
        return [event for event in events_in(await app.trace(run.id)) if event["type"] == "execution_stalled"]

    assert where in (await eventually(stalls))[0]["needs"]
    assert ((await app.get(run.id)).status, calls) == ("waiting", ["reserve"])
    deploy(original)
    await app.restart()
    assert ((await audited(app, await app.wait(run.id))).output, calls) == ("ship", ["reserve", "ship"])


async def test_a_patch_is_taken_only_by_runs_that_have_not_got_past_it(app):
    async def with_patch():
        await changes_do("reserve")
        if patched("check"):
            await changes_do("check")
        await approval("Ship?")
        return patched("check")

    old = await app.run(deploy(original))
    new = await app.run(deploy(with_patch))
    await app.restart()
    for run in (old, new):
        await app.approve(run.id)
    assert [(await audited(app, await app.wait(run.id))).output for run in (old, new)] == [False, True]
    assert calls == ["reserve", "reserve", "check"]


async def test_parallel_steps_are_handed_back_in_the_order_in_which_they_finished(app):
    second_is_done = asyncio.Event()

    @tool
    async def changes_ordered(name: str) -> str:
        await second_is_done.wait() if name == "first" else second_is_done.set()
        return name

    @flow
    async def changes_order():
        tasks = [asyncio.create_task(changes_ordered(name)) for name in ("first", "second")]
        order = [await finished for finished in asyncio.as_completed(tasks)]
        await approval(" then ".join(order))
        return order

    run = await app.run(changes_order)
    await app.restart()
    await app.approve(run.id)
    assert (await sealed_run(app, run.id)).output == ["second", "first"]


@pytest.mark.parametrize(("most", "starts"), [(2, 2), (1, 3)])
async def test_a_waiting_function_is_replayed_only_after_eviction_which_starts_no_step(app, monkeypatch, most, starts):
    monkeypatch.setattr(running, "MOST_SUSPENDED", most)
    begun = []

    @flow
    async def changes_tidy(name: str):
        begun.append(name)
        try:
            await approval("Go on?")
        finally:
            await changes_do(f"tidy {name}")

    runs = [await app.run(changes_tidy, {"name": name}) for name in "ab"]
    assert calls == []
    for run in runs:
        await app.approve(run.id)
        await app.wait(run.id)
    assert (len(begun), calls) == (starts, ["tidy a", "tidy b"])


async def test_a_cancel_and_a_restart_start_no_step_from_a_finally_or_a_generator(app):
    async def held():
        try:
            yield
        finally:
            await changes_do("generator")

    @flow
    async def changes_stubborn():
        async for _ in held():
            try:
                await approval("Go on?")
            except BaseException:
                await changes_do("handler")

    run = await app.run(changes_stubborn)
    await app.cancel(run.id)
    assert (await sealed_run(app, run.id)).status == "cancelled"
    await app.restart()
    assert calls == []


async def test_answers_from_another_process_keep_their_place_among_the_results(app):
    @flow
    async def changes_busy():
        seen = []
        for number in range(5):
            decided = asyncio.create_task(approval(f"Stop {number}?"))
            while not decided.done():
                seen.append(await changes_do(f"{number}.{len(seen)}"))
        await ask("Done?")
        return seen

    run_id = await app.start(changes_busy)
    async with App(app.data_dir, app.settings) as other:
        for number in range(5):

            async def is_asked(message=f"Stop {number}?"):
                return message in [request.get("message") for request in (await other.get(run_id)).waiting_for]

            await eventually(is_asked)
            await other.approve(run_id)
    await app.wait(run_id)
    assert await drift_in(await app.trace(run_id), DEFAULT) is None
    await app.answer(run_id, "yes")
    assert (await sealed_run(app, run_id)).output == list(dict.fromkeys(calls))
