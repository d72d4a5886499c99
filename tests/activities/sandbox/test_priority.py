import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from sealflow import load_flow
from tests.support.flows import chain, node
from tests.support.processes import children_of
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


def at_once(count, code):
    return chain(node("each", "loop", count=count, concurrency=count), node("it", "code", code=code, timeoutMs=600_000))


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
