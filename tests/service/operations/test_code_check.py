"""`sealflow check`, against a server that has the deployed code and never sees the new."""

import json
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from sealflow import NodeContext, Settings, approval, load_flow, tool
from sealflow import flow as function_flow
from sealflow import node as node_type
from sealflow.activities.classes.definitions import add_flow
from sealflow.activities.engine.folding import Folded
from sealflow.activities.registry import BUILT_IN, INSTALLED, Registry
from sealflow.activities.registry.declarations import declare_tool
from sealflow.cli.main import build_parser
from sealflow.flows.errors import Forbidden
from sealflow.graph import FlowDefinition, HumanInputNode, NodeResult, ToolNode, register_flow
from sealflow.service.operations.code_check.remaining import OPEN_SCOPES_ONCE
from sealflow.service.operations.code_check.signatures import Comparison
from tests.support.flows import call, chain, flow, node
from tests.support.http import SERVICE_KEY
from tests.support.people import signed_in
from tests.support.processes import sealflow
from tests.support.runs import eventually

PARSER = build_parser()


@tool
def check_pay(claim: str, amount: float = 0) -> str:
    return claim


@tool(mutating=True)
def check_wire(amount: float) -> str:
    return "wired"


@tool
def check_unbook(claim: str): ...


@tool(undo=check_unbook)
def check_book(claim: str): ...


class Stamp(Settings):
    """Stamps."""


@node_type("check_stamp", kind="pure")
async def stamp(settings: Stamp, context: NodeContext) -> str:
    return "stamped"


def needs_currency(claim: str, currency: str, amount: float = 0): ...
def takes_cents(claim: str, amount: int = 0): ...
def lacks_amount(claim: str): ...
def has_a_note(claim: str, amount: float = 0, note: str = ""): ...


def ask(node_id="ask"):
    return node(node_id, "human_approval", message="Pay?")


def pay(node_id="pay", **data):
    return call(node_id, "check_pay", {"claim": "{{trigger.claim}}", "amount": "{{trigger.amount}}"}, **data)


CLAIM = {"claim": "4711", "amount": 2.5}


@pytest.fixture
def check(api, monkeypatch, capsysbinary):
    """`await check(name=function)` gives `{cause: {what it breaks}}` for new code that has only these tools."""

    async def check(*options, token=SERVICE_KEY, nodes=(), flows=(), functions=(), **tools):
        new = Registry(INSTALLED)
        for name, function in tools.items():
            new.add_tool(declare_tool(function, name))
        new.add_functions(nodes=nodes)
        for definition in flows:
            add_flow(definition, new)
        for function in functions:
            function_flow(function, register=False).register(new)
        arguments = PARSER.parse_args(["check", "--json", "--url", api.url, "--token", token, *options])
        capsysbinary.readouterr()
        with monkeypatch.context() as patched:
            patched.setattr("sealflow.activities.registry.DEFAULT", new)
            status = await arguments.action(arguments)
        found = {}
        for finding in json.loads(capsysbinary.readouterr().out):
            if finding["breaks"]:
                users = found.setdefault(f"{finding['node']}: {finding['cause']}", set())
                users.update(user.get("run") or user["savedFlow"] for user in finding["usedBy"])
        assert status == bool(found)
        return found

    return check


async def parked(api, document, run_input=CLAIM):
    """Starts an unsaved flow, and gives the run's id once it waits."""
    started = await api.ok("POST", "/api/workflows/test?async=true", {"definition": document, "input": run_input})

    async def waits():
        return (await api.execution(started["executionId"]))["waiting_for"]

    await eventually(waits)
    return started["executionId"]


async def test_each_kind_of_change_to_a_tool_names_what_it_breaks(api, check):
    await api.save(chain(ask(), pay()), "claims")
    broken = {"claims", await parked(api, chain(ask(), pay()))}
    await parked(api, chain(pay(), ask()))

    assert await check(check_pay=has_a_note) == {}
    assert await check() == {"pay: tool 'check_pay' is gone": broken}
    for function, cause in (
        (needs_currency, "requires 'currency', which the node does not pass"),
        (lacks_amount, "has no parameter 'amount', which the node passes"),
        (takes_cents, "has a different or narrower type for 'amount'"),
    ):
        assert await check(check_pay=function) == {f"pay: tool 'check_pay' {cause}": broken}


async def test_a_value_that_is_known_decides_whether_a_new_type_breaks(api, check):
    runs = {}
    for amount in (2, 2.5):
        runs[amount] = {
            await parked(api, chain(ask(), call("pay", "check_pay", {"claim": "c", "amount": amount}))),
            await parked(api, chain(call("pay", "check_pay", requiresConfirmation=True)), CLAIM | {"amount": amount}),
        }
    ((cause, broken),) = (await check(check_pay=takes_cents)).items()
    assert ("refuses its 'amount'" in cause, broken) == (True, runs[2.5])


async def test_a_node_without_arguments_is_judged_by_its_input_or_else_by_the_deployed_code(api, check):
    async def before_paying(run_input):
        # No worker has the queue, so the condition has its input and goes no further.
        gate = node("gate", "condition", condition="true", taskQueue="nobody")
        return await parked(
            api, flow([gate, call("pay", "check_pay"), ask()], "start>gate gate>pay@true start>ask"), run_input
        )

    lacking, complete = await before_paying(CLAIM), await before_paying(CLAIM | {"currency": "EUR"})
    undecided = await parked(api, chain(ask(), call("pay", "check_pay")))
    assert await check(check_pay=needs_currency) == {
        "pay: tool 'check_pay' requires 'currency', which the node does not pass": {lacking},
        "pay: tool 'check_pay' now requires 'currency'": {undecided},
    }
    assert await check(check_pay=lacks_amount) == {
        "pay: tool 'check_pay' has no parameter 'amount', which the node passes": {lacking, complete}
    }


async def test_only_nodes_that_can_still_run_count(api, check):
    each = node("each", "loop", iterateOver="{{trigger.items}}", concurrency=1)
    in_a_loop = flow([each, pay(), ask()], "start>each each>pay pay>ask")
    branches = flow([node("if", "condition", condition="false"), pay(), ask()], "start>if if>pay@true if>ask@false")
    broken = {
        await parked(api, in_a_loop, CLAIM | {"items": [1, 2]}),
        await parked(
            api,
            flow([pay(), ask(), node("end", "text", text="ok")], "start>pay pay>ask ask>pay@rejected ask>end@approved"),
        ),
    }
    await parked(api, in_a_loop, CLAIM | {"items": [1]})
    await parked(api, branches)
    ended = await parked(api, chain(ask(), pay()))
    await api.ok("POST", f"/api/workflows/executions/{ended}/cancel")
    await api.finished(ended)
    assert await check() == {"pay: tool 'check_pay' is gone": broken}


async def test_a_run_is_judged_by_the_version_of_a_called_flow_that_it_pinned(api, check):
    inner = await api.save(chain(pay()), "inner")
    await api.save(chain(node("call", "sub_workflow", workflowId="inner")), "middle")
    outer = chain(ask(), node("call", "sub_workflow", workflowId="middle"))
    earlier = await parked(api, outer)
    assert await check() == {"pay: tool 'check_pay' is gone": {earlier, "inner", "middle"}}

    await api.ok("PUT", f"/api/workflows/{inner}", {"definition": chain(node("say", "text", text="paid"))})
    await parked(api, outer)
    assert await check() == {"pay: tool 'check_pay' is gone": {earlier}}


async def test_the_undo_of_a_finished_node_can_still_run(api, check):
    undone = pay(compensate={"tool": "check_wire", "arguments": {"amount": 1}})
    run = await parked(api, chain(undone, ask()))
    await parked(
        api, flow([node("if", "condition", condition="false"), undone, ask()], "start>if if>pay@true if>ask@false")
    )
    ((cause, broken),) = (await check()).items()
    assert (cause.endswith("tool 'check_wire' is gone"), broken) == (True, {run})


async def test_a_tools_own_undo_is_judged_by_what_the_run_recorded_for_it(api, check):
    def needs_reason(claim: str, reason: str): ...

    run = await parked(api, chain(call("book", "check_book", {"claim": "4711"}), ask()))
    assert await check(check_unbook=lacks_amount) == {}
    assert await check(check_book=lacks_amount) == {"book: tool 'check_unbook', which would undo it, is gone": {run}}
    assert await check(check_book=lacks_amount, check_unbook=needs_reason) == {
        "book: tool 'check_unbook' requires 'reason', which the node does not pass": {run}
    }


async def test_an_agent_needs_only_that_its_tools_exist(api, check):
    run = await parked(api, chain(ask(), node("agent", "agent_single", task="Pay it.", tools=["check_pay"])))
    assert await check(check_pay=needs_currency) == {}
    assert await check() == {"agent: tool 'check_pay' is gone": {run}}


async def test_a_node_type_must_keep_the_version_and_the_settings_of_open_runs(api, check):
    document = chain(ask(), node("stamp", "check_stamp"))
    await api.save(document, "stamps")
    run = await parked(api, document)

    class Coloured(Settings):
        """Stamps in colour."""

        colour: str

    async def coloured(settings: Coloured, context: NodeContext): ...

    def changed(function=stamp, **options):
        return [node_type("check_stamp", kind="pure", register=False, **options)(function)]

    assert await check(nodes=changed(version=2, earlier_versions=(1,))) == {}
    assert await check(nodes=changed(version=2)) == {
        "stamp: node type 'check_stamp' no longer has version 1: list it in `earlier_versions`": {run}
    }
    for nodes in ((), changed(coloured)):
        assert set().union(*(await check(nodes=nodes)).values()) == {run, "stamps"}


class Asks(HumanInputNode):
    def get_input_schema(self, ctx):
        return {"type": "object"}

    def process_input(self, ctx, human_input):
        return NodeResult(next_node="pays")


class AsksAnew(Asks):
    def process_input(self, ctx, human_input):
        return NodeResult(next_node="added")


class Pays(ToolNode):
    def get_tool_calls(self, ctx):
        return [("check_pay", CLAIM)]

    def process_results(self, ctx, results):
        return NodeResult()


async def test_a_flow_of_classes_needs_its_nodes_their_tools_and_successors_that_the_run_has(app, check):
    def classes(**nodes):
        return FlowDefinition(name="check_classes", entry_node="asks", nodes=nodes)

    run = (await app.run(load_flow(register_flow(classes(asks=Asks(), pays=Pays()))), {})).id
    assert await check(flows=[classes(asks=Asks(), pays=Pays())], check_pay=has_a_note) == {}
    assert await check(flows=[classes(asks=Asks(), pays=Pays())]) == {"pays: tool 'check_pay' is gone": {run}}
    assert await check(flows=[classes(asks=AsksAnew(), added=Pays())], check_pay=has_a_note) == {
        "asks: its class goes on to 'added', which the flow lacked when the run began": {run},
        "pays: class node 'check_classes/pays' is gone": {run},
    }


async def test_an_open_run_of_a_function_is_replayed_on_the_new_code(app, check):
    def version(claim):
        async def check_function():
            await check_pay(claim)
            await approval("Close it?")

        return check_function

    run = (await app.run(function_flow(version("4711")))).id
    assert await check(functions=[version("4711")], check_pay=check_pay) == {}
    assert [*(await check(functions=[version("another")], check_pay=check_pay)).values()] == [{run}]
    assert await check(check_pay=check_pay) == {"check_function: @flow check_function is gone": {run}}


async def test_masked_secrets_do_not_excuse_the_drift_of_a_changed_function(app, check):
    @tool
    async def check_sign_in() -> dict:
        return {"access_token": "a-token-of-the-bank"}

    async def check_masked():
        await check_sign_in()
        await approval("Close it?")

    run = (await app.run(function_flow(check_masked))).id

    async def check_masked():
        await check_sign_in()

    assert [*(await check(functions=[check_masked], check_sign_in=check_sign_in)).values()] == [{run}]


async def test_the_service_key_covers_every_tenant_and_a_token_only_its_own(api, check):
    acme = api.acting(tenant="acme")
    ours, theirs = [await parked(client, chain(ask(), pay())) for client in (api, acme)]
    assert [*(await check()).values()] == [{ours, theirs}]
    assert [*(await check("--tenant", "default")).values()] == [{ours}]
    assert [*(await check(token=(await signed_in(acme, "ci", "admin")).token)).values()] == [{theirs}]
    with pytest.raises(Forbidden):
        await check(token=(await signed_in(acme, "ada", "editor")).token)


async def test_the_nodes_of_a_task_queue_are_checked_only_when_it_is_named(api, check):
    run = await parked(api, chain(ask(), pay(taskQueue="bank")))
    assert await check() == {}
    assert [*(await check("--queue", "bank")).values()] == [{run}]


async def test_only_the_runs_of_flows_that_are_in_doubt_are_read(api, check, monkeypatch):
    in_doubt = await parked(api, chain(ask(), call("wire", "check_wire", {"amount": 1})))
    await parked(api, chain(ask(), pay()))
    read = []

    class Counted(Folded):
        def __init__(self, services, record, secrets):
            read.append(record.id)
            super().__init__(services, record, secrets)

    monkeypatch.setattr("sealflow.service.operations.code_check.usage.Folded", Counted)
    assert await check(check_pay=has_a_note, check_wire=check_wire) == {}
    assert not read
    assert await check(check_pay=has_a_note)
    assert read == [in_doubt]


async def test_a_data_folder_is_checked_against_the_deployed_file(api, app, tmp_path):
    run = await parked(api, chain(ask(), pay()))
    for name, kind in (("old", "float"), ("new", "int")):
        code = f"from sealflow import tool\n\n@tool\ndef check_pay(claim: str, amount: {kind} = 0): ...\n"
        (tmp_path / f"{name}.py").write_text(code)
    apps = ("--app", tmp_path / "new.py", "--deployed", tmp_path / "old.py")
    done = await sealflow(app.data_dir, "check", *apps, **app.settings)
    cause = "tool 'check_pay' has a different or narrower type for 'amount'"
    assert (done.returncode, done.stdout.decode()) == (1, f"BREAKS: flow 'flow', node 'pay': {cause}\n  run {run}\n"), (
        done.stderr
    )
    assert b"1 of 1 open runs and 0 of 0 saved flows, in all tenants" in done.stderr


def test_the_types_that_open_their_scopes_once_exist():
    assert BUILT_IN.node_types.keys() >= OPEN_SCOPES_ONCE


class Tree(BaseModel):
    children: list["Tree"] = []


class NamedTree(BaseModel):
    name: str
    children: list["NamedTree"] = []


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (int, float),
        (int, str),
        (str, str | None),
        (date, str),
        (Literal["a"], Literal["a", "b"]),
        (Annotated[int, Field(le=5)], Annotated[int, Field(le=9)]),
        (Annotated[str, Field(min_length=2)], str),
        (list[int], list[float]),
        (dict[str, int], dict),
        (NamedTree, Tree),
        (NamedTree, Tree | None),
    ],
    ids=str,
)
def test_a_parameter_may_be_widened_and_not_narrowed(narrow, wide):
    def schema(kind):
        def function(value: kind): ...

        return declare_tool(function).schema

    assert Comparison(schema(narrow), schema(wide)).keeps_type("value") is True
    assert Comparison(schema(wide), schema(narrow)).keeps_type("value") is False
