import asyncio
import threading

import pytest

from sealflow.flows.errors import Unavailable
from sealflow.supervision.supervisor import Supervisor
from sealflow.supervision.tasks import spawn
from tests.support.runs import eventually


@pytest.mark.parametrize(
    ("error", "has_traceback"),
    [(KeyError("a bug"), True), (Unavailable("an outage"), False), (asyncio.CancelledError("of another task"), True)],
)
@pytest.mark.parametrize("essential", [True, False])
@pytest.mark.slow
async def test_a_loop_that_raises_is_logged_once_shown_and_restarted(caplog, error, has_traceback, essential):
    supervisor, mended = Supervisor(), asyncio.Event()

    async def step():
        if not mended.is_set():
            raise error

    task = supervisor.repeat("brittle", step, 0.01, essential=essential)
    await eventually(lambda: supervisor.failures["brittle"] >= 3)
    assert supervisor.failing() == ["brittle"]
    assert supervisor.failing(essential_only=True) == (["brittle"] if essential else [])
    (record,) = (record for record in caplog.records if "'brittle' failed" in record.message)
    assert (str(error) in record.message, bool(record.exc_info)) == (True, has_traceback)
    mended.set()
    await eventually(lambda: not supervisor.failing())
    assert task.cancel()


async def test_a_loop_ends_when_it_is_cancelled_even_if_it_raises_something_else():
    supervisor, started = Supervisor(), asyncio.Event()

    async def work(healthy):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            raise ConnectionError("closed")

    task = supervisor.keep_running("listener", work)
    await started.wait()
    task.cancel()
    await eventually(task.cancelled)
    assert (supervisor.failing(), supervisor.failures["listener"]) == ([], 0)


async def test_a_loop_on_a_thread_is_restarted_too():
    supervisor, mended, until = Supervisor(), threading.Event(), threading.Event()

    def step():
        if not mended.is_set():
            raise KeyError("a bug")

    thread = supervisor.repeat_on_thread("renewal", step, 0.01, until)
    await eventually(lambda: supervisor.failures["renewal"] >= 3)
    assert supervisor.failing() == ["renewal"]
    mended.set()
    await eventually(lambda: not supervisor.failing())
    assert thread.is_alive()
    until.set()
    await eventually(lambda: not thread.is_alive())


async def test_the_error_of_a_task_that_is_held_and_never_awaited_is_logged(caplog):
    async def work():
        raise KeyError("a bug")

    task = spawn("forgotten", work())
    await eventually(lambda: "the background task 'forgotten' failed: 'a bug'" in caplog.text)
    assert task.done()
