import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from sealflow import load_flow
from tests.support.flows import chain, node
from tests.support.processes import children_of, descendants
from tests.support.runs import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="processor time is read from /proc")


def sandboxes():
    """The niceness of each. One in a session of its own would get an equal share of the processor, however nice."""
    found = []
    for pid in children_of(os.getpid()):
        with suppress(OSError):
            if b"javascript_process" in Path(f"/proc/{pid}/cmdline").read_bytes() and os.getsid(pid) == os.getsid(0):
                found.append(os.getpriority(os.PRIO_PROCESS, pid))
    return sorted(found)


def at_once(count, code, language="javascript"):
    return chain(
        node("each", "loop", count=count, concurrency=count),
        node("it", "code", code=code, language=language, timeoutMs=600_000),
    )


@pytest.mark.slow
async def test_all_but_one_of_a_tenants_long_scripts_give_way(app):
    run_id = await app.start(load_flow(at_once(3, "while (true) {}")))
    await eventually(lambda: sandboxes() == [os.nice(0), 19, 19])
    await app.cancel(run_id)


@pytest.mark.slow
async def test_no_later_script_inherits_a_lowered_priority(run_flow, monkeypatch):
    monkeypatch.setattr("sealflow.activities.sandbox.priority._LOWEST", os.nice(0) + 1)
    monkeypatch.setattr("sealflow.activities.sandbox.priority._with_a_long_script", {"default"})
    assert (await run_flow(at_once(1, "for (let n = 0; n < 3e7; n++) {} return 1"))).status == "completed"
    assert (await run_flow(at_once(1, "return 1"))).status == "completed"
    assert sandboxes() == [os.nice(0)]


def niceness_of(name):
    """For each process of this name, the niceness of its least nice thread."""
    found = []
    for pid in descendants(os.getpid()):
        with suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text().strip() == name:
                found.append(min(os.getpriority(os.PRIO_PROCESS, int(one)) for one in os.listdir(f"/proc/{pid}/task")))
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "code", "program"), [("python", "while True: pass", "monty"), ("bash", "yes >/dev/null", "yes")]
)
async def test_long_python_and_bash_scripts_give_way_too(app, language, code, program):
    run_id = await app.start(load_flow(at_once(3, code, language)))
    await eventually(lambda: niceness_of(program).count(19) == 2)
    await app.cancel(run_id)
    await eventually(lambda: 19 not in niceness_of(program))


@pytest.mark.slow
async def test_a_lowered_python_process_gives_its_result_and_is_not_used_again(run_flow, monkeypatch):
    monkeypatch.setattr("sealflow.activities.sandbox.priority._LOWEST", os.nice(0) + 1)
    monkeypatch.setattr("sealflow.activities.sandbox.priority._with_a_long_script", {"default"})
    for code in ("for n in range(8_000_000): pass\n1", "1"):
        assert (await run_flow(at_once(1, code, "python"))).status == "completed"
    await eventually(lambda: set(niceness_of("monty")) == {os.nice(0)})
