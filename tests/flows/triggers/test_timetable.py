import random
from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from sealflow.flows.triggers.timetable import SchedulePlan

NEW_YORK = ZoneInfo("America/New_York")


def local_times(cron, after, count):
    plan = SchedulePlan(cron_expression=cron, timezone="America/New_York")
    after = datetime.fromisoformat(after)
    return [f"{moment.astimezone(NEW_YORK):%d %H:%M %Z}" for moment in islice(plan.times(after, after), count)]


@pytest.mark.parametrize("cron", ["30 2 * * *", "0 30 2 * * *"])
def test_a_time_that_the_clock_skips_moves_forward(cron):
    assert local_times(cron, "2027-03-13T00:00Z", 3) == ["13 02:30 EST", "14 03:00 EDT", "15 02:30 EDT"]


@pytest.mark.parametrize("cron", ["30 1 * * *", "0 30 1 * * *"])
def test_a_time_that_the_clock_repeats_fires_once(cron):
    assert local_times(cron, "2027-11-06T00:00Z", 3) == ["06 01:30 EDT", "07 01:30 EDT", "08 01:30 EST"]
    assert local_times(cron, "2027-11-07T01:10-05:00", 1) == ["08 01:30 EST"]


def test_an_hourly_line_goes_on_through_a_repeated_hour():
    assert local_times("@hourly", "2027-11-07T00:30-04:00", 3) == ["07 01:00 EDT", "07 01:00 EST", "07 02:00 EST"]


@pytest.mark.parametrize("seed", range(40))
def test_asking_from_any_moment_gives_the_same_ticks(seed):
    chance = random.Random(seed)
    timing = chance.choice(
        [{"cron": line} for line in ("30 1 * * *", "15,45 30 2 * * *", "*/20 * * * *", "0 1-3 * * *", "*/30 5 * * * *")]
        + [{"intervalSeconds": 5400}]
    )
    zone = chance.choice(["America/New_York", "Europe/Berlin", "UTC"])
    plan = SchedulePlan.model_validate(timing | {"timezone": zone})
    anchor = datetime(2027, *chance.choice([(3, 13), (3, 27), (10, 30), (11, 6)]), 20, tzinfo=UTC)
    ticks = list(islice(plan.times(anchor, anchor), 50))
    assert ticks == sorted(set(ticks))
    for index in range(49):
        between = ticks[index] + (ticks[index + 1] - ticks[index] - timedelta(seconds=1)) * chance.random()
        assert next(plan.times(ticks[index], anchor)) == next(plan.times(between, anchor)) == ticks[index + 1]
