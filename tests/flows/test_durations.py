import re
from datetime import timedelta

import pytest
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from sealflow.activities.nodes.calls.http_request import HttpRequest
from sealflow.activities.nodes.control.wait_for_event import WaitForEvent
from sealflow.activities.registry import DEFAULT
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import UNIT, in_unit
from sealflow.flows.triggers.timetable import SchedulePlan
from sealflow.service.api.application import declared_routes
from sealflow.service.api.routing import Model
from sealflow.service.runs.options import Options
from sealflow.settings.variables import limit_variables, setting_variables
from tests.support.flows import chain, node

LIKE_A_TIME = re.compile(
    r"(^|_)(timeout|seconds|ms|minutes|hours|days|delay|interval|ttl|duration|deadline|every|period|age)$", re.I
)


@pytest.mark.parametrize(
    ("unit", "given", "number"),
    [
        ("s", "90s", 90),
        ("s", "3d", 259_200),
        ("ms", " 1h 30m ", 5_400_000),
        ("ms", "1.1s", 1100),
        ("s", "250ms", 0.25),
        ("d", "2w12h", 14.5),
        ("ms", "90", 90),
        ("ms", 90, 90),
        ("s", timedelta(minutes=2), 120),
    ],
)
def test_a_duration_is_a_number_in_the_settings_own_unit(unit, given, number):
    assert in_unit(unit, given) == number


@pytest.mark.parametrize("given", ["", "soon", "3 days", "3M", "-5s", "1h30", "s", "1s" * 1000])
def test_other_text_is_refused_with_an_example(given):
    with pytest.raises(ValueError, match="is no duration: write one like 90s"):
        in_unit("s", given)


def test_limits_hold_for_what_a_duration_comes_to():
    assert SchedulePlan(interval_seconds="1h").interval_seconds == 3600
    for wrong in ("0s", "1500ms", "400d", "nan"):
        with pytest.raises(ValidationError):
            SchedulePlan(interval_seconds=wrong)


@pytest.mark.parametrize(
    ("model", "name", "right", "wrong"),
    [
        (HttpRequest, "timeout", [100, "90s", "1m 30s"], [99, 600_001, "soon"]),
        (WaitForEvent, "timeoutSeconds", [0.5, "3d", None], [0, "3 days"]),
        (SchedulePlan, "interval_seconds", [1, "1h"], [0, 1.5]),
    ],
)
def test_the_json_schema_has_the_limits_and_takes_durations(model, name, right, wrong):
    is_valid = Draft202012Validator(model.model_json_schema()["properties"][name]).is_valid
    assert [value for value in (*right, *wrong) if is_valid(value)] == right


def test_a_duration_is_stored_as_its_number_is():
    stored = [HttpRequest(url="u", timeout=given).model_dump_json() for given in ("90s", 90_000, "90000")]
    assert len(set(stored)) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"duration": "5ms", "unit": "days"},
        {"duration": "{{pause}}"},
        {"duration": "5ms", "unit": "{{unit}}"},
        {"duration": "5", "unit": "ms"},
    ],
)
async def test_a_wait_takes_a_duration_whatever_its_unit(run_flow, settings):
    run = await run_flow(chain(node("pause", "wait", **settings)), {"pause": "5ms", "unit": "days"})
    assert run.output == {"waited": True, "duration": 5}


async def test_a_template_gives_a_duration(run_flow):
    poll = node("poll", "wait_for", condition="true", timeoutSeconds="{{patience}}")
    assert (await run_flow(chain(poll), {"patience": "3d"})).output["satisfied"]
    assert "'soon' is no duration" in (await run_flow(chain(poll), {"patience": "soon"})).error


def descendants(model):
    for child in model.__subclasses__():
        yield child
        yield from descendants(child)


def test_every_setting_of_time_takes_a_duration():
    assert list(DEFAULT.node_types.values()) and declared_routes()  # These import the models.
    times = {}
    for model in {*descendants(Settings), *descendants(Model), *descendants(Options)}:
        names = [name for name in model.model_fields if LIKE_A_TIME.search(name)]
        if names and model.__module__.startswith("sealflow."):
            schema = model.model_json_schema(by_alias=False)
            schema = schema["$defs"][model.__name__] if "$ref" in schema else schema
            times |= {f"{model.__module__}.{model.__name__}.{name}": schema["properties"][name] for name in names}
    numbers = [
        name
        for name, setting in times.items()
        for option in setting.get("anyOf", [setting])
        if option.get("type") in ("number", "integer") or (UNIT in option and option.keys() & {"gt", "ge", "le"})
    ]
    assert len(times) > 30
    assert not numbers, "\n".join(sorted(numbers))


def test_every_variable_of_time_takes_a_duration():
    read = {
        name: kind.read("1d")
        for name, field, kind, _ in (*setting_variables(), *limit_variables())
        if LIKE_A_TIME.search(field)
    }
    assert read.pop("SEALFLOW_RETENTION_DAYS") == 1
    assert set(read.values()) == {86_400}
