import pytest

from sealflow import Conflict, NodeContext, RegistrationError, Routed, Settings, load_flow, node
from tests.support import flows
from tests.support.flows import chain, flow


class Choosing(Settings):
    """Chooses the branch that it is told to."""

    branch: str | None = None


@node("own_choosing", kind="pure")
async def choosing(settings: Choosing, context: NodeContext) -> object:
    return context.branches if settings.branch is None else Routed(context.branches, settings.branch)


def forked_at(branch, edges):
    ends = [flows.node(name, "text", text=name) for name in ("pay", "hold", "log")]
    return flow([flows.node("it", "own_choosing", branch=branch), *ends], f"start>it {edges} it>log")


@pytest.mark.parametrize(
    ("branch", "ran"), [("held", {"hold", "log"}), ("hedl", {"log"}), (None, {"pay", "hold", "log"})]
)
async def test_routed_takes_the_edges_of_its_name_and_those_with_none(run_flow, branch, ran):
    run = await run_flow(forked_at(branch, "it>pay@settled it>hold@held"))
    assert {event["nodeId"] for event in run.of("node_complete")} == {"start", "it", *ran}
    assert run.output_of("it") == ["settled", "held", None]


async def test_a_choice_that_could_decide_nothing_fails(run_flow):
    run = await run_flow(forked_at("held", "it>pay it>hold"))
    assert "none of its edges has a name" in run.error and len(run.of("node_complete")) == 1


def test_a_list_of_branches_is_refused_when_it_is_declared():
    with pytest.raises(RegistrationError, match="must be a function"):
        node("own_listing", branches=["a", "b"], register=False)(choosing)


@node("own_reporting")
async def reporting(settings: Choosing, context: NodeContext) -> None:
    for done in range(3):
        context.progress("paid", {"done": done})
        await context.sleep(f"pause {done}", 0.01)


async def test_progress_is_not_told_again_after_each_wait(run_flow):
    run = await run_flow(chain(flows.node("it", "own_reporting")))
    assert [event["payload"]["done"] for event in run.of("node_progress")] == [0, 1, 2]


async def test_an_id_joins_only_the_same_flow_and_input(app):
    one, other = (load_flow(chain(flows.node("it", "text", text="hi")) | {"name": name}) for name in "ab")
    first = await app.run(one, {"cents": 100}, id="k")
    assert await app.run(one, {"cents": 100}, id="k") == first == await app.run(one, id="k")
    for asked in ((one, {"cents": 90_000}), (other, {"cents": 100})):
        with pytest.raises(Conflict, match="use another id"):
            await app.run(*asked, id="k")
