"""Keeps one run from taking every sandbox, as a wide loop of runaway scripts otherwise would."""

import asyncio
from collections import defaultdict
from weakref import WeakKeyDictionary

from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.scheduler.run_state import RunState

_EACH_RUN = 8
_quotas: WeakKeyDictionary[RunState, defaultdict[str, asyncio.Semaphore]] = WeakKeyDictionary()


def run_quota(context: NodeContext, language: str) -> asyncio.Semaphore:
    """The semaphore that limits how many of this run's scripts in one language run at once."""
    state = attempt_of(context).host.state
    if state not in _quotas:
        _quotas[state] = defaultdict(lambda: asyncio.Semaphore(_EACH_RUN))
    return _quotas[state][language]
