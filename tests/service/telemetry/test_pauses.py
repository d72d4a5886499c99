"""The log names the code that holds up the event loop."""

import time

from sealflow.service.telemetry import pauses
from sealflow.supervision.supervisor import Supervisor
from tests.support.runs import eventually


async def test_a_blocking_call_is_named_and_counted(caplog, monkeypatch):
    monkeypatch.setattr(pauses, "_LOOK_SECONDS", 0.01)
    monkeypatch.setattr(pauses, "_PAUSE_SECONDS", 0.04)
    counted = []

    def careless_tool():
        time.sleep(0.1)
        return "its event loop was in careless_tool (" in caplog.text

    with pauses.watching_pauses(Supervisor(), counted.append):
        await eventually(careless_tool)
    assert min(counted) >= 0.04
