"""Each format's delays, against its formula written out. Traces hold delays that were computed in this way."""

from itertools import islice, product
from random import Random

import pytest

from sealflow.activities.nodes.control.retry_with_backoff import RetryWithBackoff
from sealflow.flows.backoff import Backoff
from sealflow.flows.request_retries import RetryPolicy

CASES = list(product((0, 0.3, 7, 500), (500, 1234.5, 30_000), (1, 1.7, 2, 10), (0, 1, 2, 5, 17, 50), range(5)))


@pytest.mark.parametrize("jitter", [True, False])
def test_retry_with_backoff_draws_the_very_delays_that_its_traces_hold(jitter):
    for first, longest, factor, retries, seed in CASES:
        settings = RetryWithBackoff(baseDelayMs=first, maxDelayMs=longest, backoffFactor=factor, jitter=jitter)
        ours, theirs = Random(seed), Random(seed)
        recorded = min(first * float(factor) ** retries, longest) * (0.5 + theirs.random() / 2 if jitter else 1)
        assert settings.backoff().delay(retries, ours) == recorded
        assert ours.getstate() == theirs.getstate()


def test_a_nodes_retry_waits_its_delay_give_or_take_a_tenth():
    for first, longest, factor, retries, seed in [*CASES, (1, 9, 2.0, 5000, 0)]:
        expected = min(first * factor ** min(retries, 100), longest) * Random(seed).uniform(0.9, 1.1)
        assert Backoff(first, longest, factor, "tenth").delay(retries, Random(seed)) == expected


@pytest.mark.parametrize(
    ("jitter", "status", "formula"),
    [
        (None, None, "exact"),
        ("equal", None, "equal"),
        ("full", 429, "full"),
        ("decorrelated", None, "decorrelated"),
        ("full_and_equal_for_throttle", 429, "equal"),
        ("full_and_equal_for_throttle", 503, "full"),
        ("full_and_equal_for_throttle", None, "full"),
    ],
)
def test_requests_wait_as_agent_spec_says(jitter, status, formula):
    for first, longest, factor, retries, seed in CASES:
        policy = RetryPolicy(initial_retry_delay=first, max_retry_delay=longest, backoff_factor=factor, jitter=jitter)
        grown = first * float(factor) ** retries
        capped = min(grown, longest)
        expected = {
            "exact": capped,
            # These draws are never seeded, so the last bit of the product cannot matter to a replay.
            "equal": pytest.approx(Random(seed).uniform(capped / 2, capped), rel=1e-15),
            "full": min(Random(seed).uniform(0, grown), capped),
            "decorrelated": min(grown + Random(seed).random(), longest),
        }
        assert policy.delay(retries, status, Random(seed)) == expected[formula]


def test_delays_double_up_to_the_longest():
    assert list(islice(Backoff(0.05, 2).delays(), 8)) == [0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 2, 2]
    assert list(islice(Backoff(1).delays(), 11)) == [2**retries for retries in range(11)]
