"""Two instances in one process, each with code of its own under the same names."""

import pytest

from sealflow import InvalidFlow, NodeContext, RegistrationError, Sealflow, Settings, load_flow, node, tool
from sealflow.activities.services import Resources
from sealflow.graph import BaseNode, FlowDefinition, NodeResult
from sealflow.replay.replaying import Diverged, replay
from sealflow.service.api.listening import listen
from sealflow.service.api.server import serving
from sealflow.service.runs.forks import fork
from sealflow.tracing import verify
from tests.support import flows
from tests.support.http import Client, new_session
from tests.support.processes import SETTINGS
from tests.support.registry import borrowed_names
from tests.support.runs import audited, eventually, run_to_end

QUOTE = flows.chain(flows.call("ask", "price"), flows.node("show", "label"))
PAID = []


class Label(Settings):
    """Labels a price."""


@tool(name="price", register=False)
def price_in_paris():
    return 5


@tool(name="price", at_most_once=True, register=False)
async def price_in_oslo():
    PAID.append("oslo")
    return 50


@node("label", kind="pure", register=False)
def in_euros(settings: Label, context: NodeContext):
    return f"{context.input} EUR"


@node("label", kind="pure", group="Nordic", register=False)
async def in_kroner(settings: Label, context: NodeContext):
    return f"{context.input} NOK"


@node("lookalike", group="Integrations", register=False)
async def lookalike(settings: Label, context: NodeContext):
    return len(await context.secret("BOUND"))


def only_in_paris():
    return "bonjour"


def plain_type(settings: Label, context: NodeContext):
    return "plain"


class Greet(BaseNode):
    def __init__(self, word):
        self.word = word

    def run(self, ctx):
        return NodeResult(output=self.word, next_node=None)


def greeting(word):
    return FlowDefinition(name="own_greeting", entry_node="it", nodes={"it": Greet(word)})


@pytest.fixture(scope="module")
async def paris(tmp_path_factory):
    own = {"tools": [price_in_paris, only_in_paris], "nodes": [in_euros, plain_type], "flows": [greeting("salut")]}
    async with Sealflow(tmp_path_factory.mktemp("paris") / "data", settings=SETTINGS, **own) as app:
        yield app


@pytest.fixture(scope="module")
async def oslo(tmp_path_factory):
    own = {"tools": [price_in_oslo], "nodes": [in_kroner, lookalike], "flows": [greeting("hei")]}
    async with Sealflow(tmp_path_factory.mktemp("oslo") / "data", settings=SETTINGS, **own) as app:
        yield app


async def test_each_runs_and_replays_its_own_code_with_its_own_options(paris, oslo):
    there, here = [await run_to_end(app, app.load_flow(QUOTE)) for app in (paris, oslo)]
    assert (there.output, here.output) == ("5 EUR", "50 NOK")
    assert [run.of("node_start", "ask")[0].get("atMostOnce") for run in (there, here)] == [None, True]
    assert [(await app.run("own_greeting")).output for app in (paris, oslo)] == [{"it": "salut"}, {"it": "hei"}]
    with pytest.raises(Diverged, match="NOK"):
        verified = verify(there.trace, paris.runtime.services.keys)
        await replay(there.trace, verified, Resources(oslo.runtime.config, oslo.runtime.registry))


async def test_a_fork_knows_its_own_types(oslo):
    PAID.clear()
    parent = await oslo.run(oslo.load_flow(QUOTE))
    child = await fork(oslo.runtime, oslo.caller, await oslo.runtime.services.runs.get("default", parent.id), "show")
    assert ((await audited(oslo, await oslo.wait(child.id))).output, PAID) == ("50 NOK", ["oslo"])


async def test_neither_has_what_the_other_or_the_decorators_have(paris, oslo):
    french = flows.chain(flows.call("say", "only_in_paris"), flows.node("end", "plain_type"))
    assert (await paris.run(paris.load_flow(french))).output == "plain"
    for load in (oslo.load_flow, load_flow):
        with pytest.raises(InvalidFlow, match="plain_type"):
            load(french)
    with pytest.raises(InvalidFlow, match="only_in_paris"):
        await oslo.run(load_flow(flows.chain(flows.call("say", "only_in_paris"))))
    with borrowed_names(), pytest.raises(InvalidFlow, match="by_decorator"):
        tool(name="by_decorator")(lambda: 1)
        await paris.run(load_flow(flows.chain(flows.call("say", "by_decorator"))))


async def test_a_flow_that_was_compiled_for_other_code_is_refused(paris, oslo):
    for source in (QUOTE, "own_greeting"):
        with pytest.raises(InvalidFlow, match="this Sealflow's own `load_flow`"):
            await oslo.run(paris.load_flow(source))
    assert (await oslo.run(paris.load_flow(flows.chain(flows.call("ask", "price"))))).output == 50


async def test_the_api_offers_and_runs_each_ones_own(paris, oslo):
    seen = []
    for app in (paris, oslo):
        async with serving(app.runtime, listen("127.0.0.1", 0)) as endpoint, new_session() as session:
            api = Client(session, endpoint.url)
            types = {kind["type"]: kind for kind in (await api.ok("GET", "/api/workflows/palette"))["types"]}
            tools = [one["name"] for one in (await api.ok("GET", "/api/tools"))["tools"] if one["source"] == "python"]
            saved = (await api.ok("POST", "/api/workflows", {"name": "quote", "definition": QUOTE}))["workflow"]
            run = await api.ok("POST", f"/api/workflows/{saved['id']}/execute?async=true", {})
            seen.append((types["label"]["group"], tools, (await app.wait(run["executionId"])).output))
    assert seen == [("Custom", ["price", "only_in_paris"], "5 EUR"), ("Nordic", ["price"], "50 NOK")]


async def test_a_group_does_not_earn_a_users_type_a_secret_that_is_bound_to_hosts(oslo):
    async with serving(oslo.runtime, listen("127.0.0.1", 0)) as endpoint, new_session() as session:
        secret = {"name": "BOUND", "value": "a-long-enough-value", "allowedHosts": ["bank.example"]}
        await Client(session, endpoint.url).ok("POST", "/api/admin/workflow-secrets", secret)
    run = await oslo.run(oslo.load_flow(flows.chain(flows.node("it", "lookalike"))))
    assert "cannot be held to its allowedHosts" in run.error


async def test_a_run_stalls_where_its_tool_is_lacking_though_the_process_has_it(tmp_path):
    gated = flows.chain(flows.node("gate", "human_approval"), flows.call("ask", "price", {}))
    async with Sealflow(tmp_path / "data", settings=SETTINGS, tools=[price_in_paris]) as app:
        run = await app.run(load_flow(gated))
    with borrowed_names():
        tool(name="price")(lambda: "the decorator's")
        async with Sealflow(tmp_path / "data", settings=SETTINGS, tools=[], resume_all=True) as app:
            await app.approve(run.id)

            async def stall():
                return b'"execution_stalled"' in await app.trace(run.id)

            await eventually(stall)
    async with Sealflow(tmp_path / "data", settings=SETTINGS, tools=[price_in_paris]) as app:
        assert (await app.wait(run.id)).output == 5


def test_a_name_twice_is_refused_before_anything_opens(tmp_path):
    for own in ({"tools": [price_in_paris, price_in_oslo]}, {"flows": [greeting("a"), greeting("b")]}):
        with pytest.raises(RegistrationError, match="are called"):
            Sealflow(tmp_path / "data", **own)
    assert not (tmp_path / "data").exists()
