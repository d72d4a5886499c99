import pytest

from sealflow import NodeContext, NodeError, Settings, node
from sealflow.flows.scheduler.event_fields import UndeclaredEvent, split
from tests.support import flows

ADDRESS = {"nodeId": "pay", "nodeType": "tool"}


def test_the_declaration_says_which_part_a_field_goes_to():
    event = {"type": "node_error", "error": "card 4111 was declined", "attempts": 1, "reason": "timeout"}
    assert split(event, ADDRESS) == (
        "node_error",
        ADDRESS | {"attempts": 1, "reason": "timeout"},
        {"error": "card 4111 was declined"},
    )


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({"type": "node_warnign", "message": "x"}, "'node_warnign' is not declared"),
        ({"type": "node_warning", "mesage": "x"}, "has no field 'mesage'"),
        ({"type": "node_warning", "message": "x", "seq": 0}, "has no field 'seq'"),
        ({"type": "node_error", "error": "x", "reason": "card 4111"}, "cannot have the reason"),
        ({"type": "execution_admitted"}, "is not about a node"),
    ],
)
def test_what_is_not_declared_cannot_be_appended(event, cause):
    with pytest.raises(UndeclaredEvent, match=cause):
        split(event, ADDRESS)


class Declining(Settings):
    """Fails, with details that are named like the engine's fields."""


@node("events_declining", kind="pure")
async def declining(settings: Declining, context: NodeContext) -> None:
    raise NodeError("declined", reason="card 4111", nodeId="other", status=402)


async def test_a_failures_details_cannot_pose_as_fields_of_its_event(run_flow):
    run = await run_flow(flows.chain(flows.node("pay", "events_declining")))
    [failure] = run.of("node_error", "pay")
    assert "reason" not in failure
    assert (failure["status"], failure["details"]) == (402, {"nodeId": "other", "ownReason": "card 4111"})
