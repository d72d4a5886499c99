"""A tool's parameters and result follow its annotations, as pydantic reads them."""

import enum
import pickle
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, TypedDict
from uuid import UUID

import msgspec
import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    PlainSerializer,
    SecretStr,
    computed_field,
    field_serializer,
)

from sealflow import NodeError
from sealflow.activities.registry.declarations import declare_tool
from sealflow.flows.limits import Limits
from sealflow.flows.values import NotJson, freeze


class Currency(enum.Enum):
    EUR = "eur"


@dataclass
class Money:
    amount: Decimal
    currency: Currency


def transfer(
    account: Annotated[str, AfterValidator(str.upper)],
    /,
    money: Money,
    on: date = Field(alias="valueDate"),  # noqa: B008
    days: int = Field(3, ge=1, le=30, description="Until it expires."),
    tags: list[str] = Field(default_factory=list),  # noqa: B008
    json: Annotated[bool, Field(validation_alias=AliasChoices("raw", "plain"))] = False,
    reference: str = Field(default_factory=lambda given: f"to {given['account']}"),
):
    """Transfers money.

    Args:
        account: Who gets it.
        on: When it arrives.
        days: The field's own description comes first.
    """
    return account, money, on, days, tags, json, reference


TRANSFER = declare_tool(transfer)
GIVEN = {"account": "de1", "money": {"amount": "1.10", "currency": "eur"}, "valueDate": "2027-01-04"}


def test_arguments_arrive_in_their_types_with_their_defaults():
    money = Money(Decimal("1.10"), Currency.EUR)
    got = TRANSFER.by_name(**TRANSFER.checked(GIVEN | {"plain": True}))
    assert got == ("DE1", money, date(2027, 1, 4), 3, [], True, "to DE1")


def test_bounds_hold_and_an_error_names_the_alias():
    with pytest.raises(NodeError, match=r"valueDate: Field required; days: Input should be less than or equal to 30"):
        TRANSFER.checked({"account": "a", "money": GIVEN["money"], "days": 31})


def test_the_schema_has_aliases_bounds_and_descriptions():
    properties = TRANSFER.schema["properties"]
    assert TRANSFER.schema["required"] == ["account", "money", "valueDate"]
    assert properties["account"] == {"title": "Account", "type": "string", "description": "Who gets it."}
    assert properties["valueDate"]["description"] == "When it arrives."
    days = {"default": 3, "minimum": 1, "maximum": 30, "description": "Until it expires."}
    assert properties["days"].items() >= days.items()


@pytest.mark.parametrize(
    "docstring",
    [
        "Args:\n    city: Where.",
        "Looks.\n\nParameters\n----------\ncity : str\n    Where.",
        "Looks.\n\n:param city: Where.",
    ],
)
def test_each_style_of_docstring_describes_parameters(docstring):
    def weather(city: str): ...

    weather.__doc__ = f"\n{docstring}"
    assert declare_tool(weather).schema["properties"]["city"]["description"] == "Where."


def test_a_parameter_with_an_alias_is_also_taken_by_its_own_name():
    offered = {"account": "a", "money": GIVEN["money"], "on": "2027-02-01", "other": 1}
    assert TRANSFER.checked(TRANSFER.known_arguments(offered))["on"] == date(2027, 2, 1)
    assert TRANSFER.checked(TRANSFER.known_arguments(offered | GIVEN))["on"] == date(2027, 1, 4)


async def halve(number: int, /) -> float:
    return number / 2


async def test_a_positional_only_tool_can_be_sent_to_another_process():
    assert await pickle.loads(pickle.dumps(declare_tool(halve).by_name))(number=3) == 1.5


class Payment(BaseModel):
    model_config = ConfigDict(extra="forbid")
    payment_id: UUID = Field(alias="paymentId")
    money: Money
    at: datetime
    took: timedelta
    receipt: bytes

    @computed_field
    def year(self) -> int:
        return self.at.year


class Refund(Payment):
    reason: str


class Link(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)
    web_address: HttpUrl = Field(alias="webAddress")
    file: Path
    expires: datetime

    @field_serializer("expires", when_used="json")
    def _as_seconds(self, moment):
        return int(moment.timestamp())


class Row(TypedDict):
    day: date


class Point(msgspec.Struct):
    x: int


class Login(BaseModel):
    token: SecretStr
    score: float = 0


NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
MONEY = Money(Decimal("1.10"), Currency.EUR)
PAID = {"paymentId": UUID(int=1), "money": MONEY, "at": NOON, "took": timedelta(minutes=90), "receipt": b"ok"}


def returning(annotation):
    def give(): ...

    give.__annotations__["return"] = annotation
    return declare_tool(give)


def recorded(value):
    return freeze(value, Limits(), "the result")[0]


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Payment, Payment(**PAID)),
        (list[Payment] | None, [Payment(**PAID | {"receipt": b"\xff\xfe"})]),
        (dict[date, Money], {NOON.date(): MONEY}),
        (tuple[Decimal, set[int], bytes], (Decimal("0.10"), {1}, b"\x00")),
        (Row, {"day": NOON.date()}),
        (Point, Point(1)),
        (Any, {"a": [1]}),
        (None, None),
    ],
)
def test_a_result_is_recorded_in_the_journals_forms_and_loads_back(annotation, value):
    tool = returning(annotation)
    assert recorded(tool.dump_result(value)) == recorded(value)
    assert tool.load_result(recorded(value)) == value


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(list[Payment], [Refund(**PAID, reason="late")]), (Payment, {"no": "payment"}), (Row, {"day": 1, "more": 2})],
)
def test_nothing_is_dropped_from_a_result_that_differs_from_its_annotation(annotation, value):
    assert recorded(returning(annotation).dump_result(value)) == recorded(value)


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (
            Link,
            Link(webAddress="https://example.com/a", file="/a", expires=NOON),
            {"webAddress": "https://example.com/a", "file": "/a", "expires": 1799064000},
        ),
        (list[Annotated[Decimal, PlainSerializer(float, when_used="json")]], [Decimal("1.5")], [1.5]),
        (Path, Path("/a"), "/a"),
    ],
)
def test_serializers_and_aliases_shape_a_result(annotation, value, expected):
    tool = returning(annotation)
    assert recorded(tool.dump_result(value)) == expected
    assert tool.load_result(expected) == value


def test_a_secret_is_left_for_the_masker_and_nan_is_still_refused():
    assert returning(Login).dump_result(Login(token="hunter2"))["token"].get_secret_value() == "hunter2"
    with pytest.raises(NotJson, match="nan"):
        recorded(returning(Login).dump_result(Login(token="a", score=float("nan")))["score"])


def test_a_recorded_result_of_another_shape_is_refused_by_name():
    with pytest.raises(NodeError, match="tool 'give' does not fit its return type: currency: Field required"):
        returning(Money).load_result({"amount": "1"})
