"""Offline replay runs a function again on the results in its trace."""

import pytest

from sealflow import flow, tool
from sealflow.activities.registry import INSTALLED, Registry
from sealflow.activities.services import Resources
from sealflow.replay.replaying import Diverged, replay
from sealflow.tracing import verify
from tests.support.stress.forgery import KEYS, sealed


@tool
async def replayed_price(item: str) -> int:
    return 10


@tool
async def replayed_charge(amount: int) -> None:
    pass


@flow
async def replayed_order() -> int:
    await replayed_charge(total := await replayed_price("book") * 2)
    return total


@pytest.mark.parametrize(
    ("real", "forged", "cause"),
    [
        (b'"result":10', b'"result":11', "asks for 'replayed_charge' with other arguments"),
        (b'{"amount":20}', b'{"amount":2}', "has other `arguments`"),
        (b'"output":20', b'"output":2', "output"),
    ],
)
async def test_a_signed_trace_that_the_function_would_not_give_is_refused(app, run_flow, real, forged, cause):
    run, resources = await run_flow(replayed_order), app.runtime.services.resources
    assert (await replay(run.trace, verify(run.trace, app.runtime.services.keys), resources)).recomputed == 1
    attachment, *lines, _seal = run.trace.replace(real, forged).splitlines()
    trace = sealed(lines, attachments=[attachment], run_id=run.id)
    with pytest.raises(Diverged, match=cause):
        await replay(trace, verify(trace, KEYS), resources)
    without_app = await replay(trace, verify(trace, KEYS), Resources(resources.config, Registry(INSTALLED)))
    assert list(without_app.unchecked) == ["ran a function that is not registered (see --app)"]
