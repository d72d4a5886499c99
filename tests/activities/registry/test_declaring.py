"""Declaring and registering need no server."""

import functools
import importlib
import re
import runpy
import subprocess
import sys

import pytest

import sealflow
from sealflow import NodeContext, Provider, RegistrationError, Settings, load_flow, node, tool
from sealflow.activities.registry import DEFAULT, INSTALLED, Registry
from sealflow.graph import BaseNode, FlowDefinition, register_flow
from tests.support import flows
from tests.support.registry import borrowed_names
from tests.support.shared import ROOT

MODULE = """
from sealflow import Settings, node, tool
from sealflow.graph import BaseNode, FlowDefinition, register_flow

class Step(BaseNode):
    def run(self, ctx): ...

@tool
def declared_tool():
    return {0!r}

@node("declared_type")
def declared_type(settings: Settings, context):
    return {0!r}

register_flow(FlowDefinition(name="declared_flow", entry_node="it", nodes=dict(it=Step()), description={0!r}))
"""


@pytest.fixture(autouse=True)
def names():
    with borrowed_names():
        yield


class Step(BaseNode):
    def run(self, ctx): ...


def first(settings: Settings, context: NodeContext): ...


def second(settings: Settings, context: NodeContext): ...


@pytest.mark.parametrize(
    "declare", [tool(name="taken"), node("taken"), node("other", aliases=("taken",))], ids=["tool", "type", "alias"]
)
def test_a_second_of_one_name_is_refused_with_both_places_and_the_first_stays(declare):
    tool(name="taken")(first), node("taken")(first)
    with pytest.raises(RegistrationError, match="are called 'taken'") as refused:
        declare(second)
    for function in (first, second):
        assert f"{function.__name__} ({__file__}, line {function.__code__.co_firstlineno})" in str(refused.value)
    assert DEFAULT.tools["taken"].function is first
    assert "other" not in DEFAULT.node_types


def test_two_lambdas_and_two_flows_are_told_apart_by_their_lines():
    tool(name="anonymous")(lambda: 1)
    with pytest.raises(RegistrationError, match="two tools"):
        tool(name="anonymous")(lambda: 2)
    register_flow(FlowDefinition(name="taken", entry_node="a", nodes={"a": Step()}))
    with pytest.raises(RegistrationError, match="two flows are called 'taken'") as refused:
        register_flow(FlowDefinition(name="taken", entry_node="b", nodes={"b": Step()}))
    assert len(set(re.findall(r"test_declaring.py, line (\d+)", str(refused.value)))) == 2


def test_a_module_that_is_reloaded_or_run_as_a_script_replaces_its_own(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    file = tmp_path / "declaring_twice.py"
    file.write_text(MODULE.format("old"))
    module = importlib.import_module(file.stem)
    file.write_text("\n\n" + MODULE.format("edited"))
    importlib.reload(module)
    assert (
        DEFAULT.tools["declared_tool"].function() == DEFAULT.flows["declared_flow"].definition.description == "edited"
    )
    assert DEFAULT.node_types["declared_type"].run.__wrapped__ is module.declared_type
    script = runpy.run_path(str(file), run_name="__main__")
    assert DEFAULT.tools["declared_tool"].function is script["declared_tool"].__wrapped__
    del sys.modules[file.stem]


def test_a_notebooks_cell_can_be_run_again():
    notebook = {"__name__": "__main__"}
    for number, text in enumerate(("old", "edited")):
        exec(compile(MODULE.format(text), f"/tmp/ipykernel_1/{number}.py", "exec"), notebook)
    assert (
        DEFAULT.tools["declared_tool"].function() == DEFAULT.flows["declared_flow"].definition.description == "edited"
    )


def test_a_built_in_type_is_replaced_only_on_purpose_and_only_in_that_registry():
    with pytest.raises(RegistrationError, match=r"'text': sealflow's own and .*first.*replaces=True"):
        node("text")(first)
    unread = Registry(INSTALLED)
    unread.add_functions(nodes=[node("text", register=False)(first)])
    with pytest.raises(RegistrationError, match="replaces=True"):
        unread.check()

    node("text", version=7, replaces=True)(first)
    assert load_flow(flows.chain(flows.node("it", "text"))).graph.nodes[-1].version == 7
    assert Registry(INSTALLED).is_built_in("text") and not DEFAULT.is_built_in("text")


class Bank:
    def pay(self, cents: int):
        return self, cents

    @tool(mutating=True, register=False)
    def refund(self, cents: int):
        return self, cents


def test_options_follow_a_function_that_is_bound_or_wrapped():
    bank, registry = Bank(), Registry(INSTALLED)
    tool(name="declared_pay", at_most_once=True)(bank.pay)

    @tool(mutating=True, register=False)
    def inner():
        return "inner"

    outer = functools.wraps(inner)(lambda: f"around {inner()}")
    registry.add_functions(tools=[bank.pay, bank.refund, outer])
    pay, refund, wrapper = registry.tools.values()
    assert (pay.name, pay.at_most_once, refund.mutating, wrapper.mutating) == ("declared_pay", True, True, True)
    assert (refund.function(**refund.checked({"cents": 5})), wrapper.function()) == ((bank, 5), "around inner")
    assert "inner" not in DEFAULT.tools


def test_options_for_one_registry_leave_the_function_as_it_was():
    def pay(): ...

    careful, plain = Registry(INSTALLED), Registry(INSTALLED)
    careful.add_functions(tools=[tool(mutating=True, register=False)(pay)])
    plain.add_functions(tools=[pay])
    assert (careful.tools["pay"].mutating, plain.tools["pay"].mutating) == (True, False)
    assert careful.digest("pay") == plain.digest("pay")


def test_a_list_may_not_hold_one_method_of_two_objects():
    with pytest.raises(RegistrationError, match="two tools are called 'refund'"):
        Registry(INSTALLED).add_functions(tools=[Bank().refund, Bank().refund])


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda: node("it", at_most_onse=True), TypeError, "no option 'at_most_onse': did you mean 'at_most_once'"),
        (lambda: node("it", kind="Pure"), RegistrationError, "use one of pure, effect, wait"),
        (lambda: node("it", aliases="other"), RegistrationError, "write ('other',)"),
        (lambda: node(first), RegistrationError, '@node("name")'),
        (lambda: node("it")(lambda settings, context: 1), RegistrationError, "'it' has no settings model"),
        (lambda: Registry(INSTALLED).add_functions(tools=["refund"]), RegistrationError, "'refund' is not a function"),
        (lambda: Provider("Acme AI"), RegistrationError, "small letters"),
        (lambda: Provider("acme", key_variables="ACME_KEY"), RegistrationError, "must be a tuple"),
    ],
)
def test_a_wrong_declaration_names_its_fault(declare, error, message):
    with pytest.raises(error, match=re.escape(message)):
        declare()


def test_every_public_name_can_be_imported():
    assert {"Conflict", "Forbidden", "NotFound", "TooLarge", "Unavailable"} < set(sealflow.__all__)
    assert [getattr(sealflow, name).__name__ for name in sealflow.__all__] == sealflow.__all__


def test_declaring_imports_no_built_in_type_and_no_model_library():
    program = MODULE.format("") + "import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert not {"sealflow.activities.nodes", "pydantic_ai", "httpx2"} & set(loaded)
