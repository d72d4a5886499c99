"""Checks the traces of a server that is a process of its own."""

from sealflow.activities.services import Resources
from sealflow.replay.replaying import replay
from sealflow.settings.config import Config
from sealflow.tracing import SigningKeys, verify
from tests.support.processes import SIGNING_SECRET
from tests.support.runs import events_in


async def audited_events(server, run_id):
    """The events of a sealed run, whose trace has been verified and replayed in full."""
    trace, resources = await server.api.trace(run_id), Resources(Config.load(server.data_dir.with_name("auditor"), {}))
    replayed = await replay(trace, verify(trace, SigningKeys(SIGNING_SECRET)), resources)
    assert not replayed.inconclusive_reason
    return events_in(trace)
