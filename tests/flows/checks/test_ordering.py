from datetime import UTC, datetime, timedelta, timezone
from random import Random

import pytest

from sealflow.flows.checks.ordering import ORDERINGS, Unordered, in_order


@pytest.mark.parametrize(
    ("less", "greater"),
    [
        (9, "10"),
        ("9", "10"),
        (" -1.5 ", "+.5"),
        (999, "1e3"),
        (2**53, str(2**53 + 1)),
        ("0.1", "0.10000000000000000001"),
        ("apple", "banana"),
        ("2027-03", "2027-03-01"),
        ("2027-03-01T10:00:00+09:00", "2027-03-01T05:00:00Z"),
        ("2027-03-01T05:00:00Z", "2027-03-01T05:00:00.5Z"),
        ("2027-03-02T01:00:00+09:00", "2027-03-02"),
    ],
)
def test_values_are_in_order(less, greater):
    assert [in_order(name, less, greater) for name in ("lt", "lte", "gt", "gte")] == [True, True, False, False]


@pytest.mark.parametrize("pair", [(0.1, "0.1"), ("007", 7), ("2027-03-01T10:00+09:00", "2027-03-01 01:00:00")])
def test_two_spellings_of_a_value_are_level(pair):
    assert [in_order(name, *pair) for name in ("lt", "lte", "gt", "gte")] == [False, True, False, True]


@pytest.mark.parametrize("other", [None, "", " ", "50,000", "12 kg", "NaN", "0x10", "1_000", True, [5], {}])
@pytest.mark.parametrize("number", [1000, "1000"])
def test_a_number_has_no_order_with_what_is_not_one(number, other):
    for pair in ((number, other), (other, number)):
        with pytest.raises(Unordered, match="cannot compare"):
            in_order("gt", *pair)


def test_times_order_as_their_instants_whatever_their_offsets():
    dice, noon = Random(1), datetime(2027, 3, 1, 12, tzinfo=UTC)
    for _ in range(300):
        moments = [noon + timedelta(hours=dice.randint(-3, 3)) for _ in "lr"]
        zones = [timezone(timedelta(minutes=30 * dice.randint(-24, 28))) for _ in "lr"]
        written = [moment.astimezone(zone).isoformat() for moment, zone in zip(moments, zones, strict=True)]
        assert all(in_order(name, *written) == holds(*moments) for name, holds in ORDERINGS.items())
