"""Checks a large export's traces in other processes, a little ahead of the one that reads their events."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor

from sealflow.tracing.keys import Trusted
from sealflow.tracing.ledger.run_traces import HELD_BYTES, RunTrace
from sealflow.tracing.lines import InvalidTrace
from sealflow.tracing.verifier import Verified

_BATCH_BYTES = 1024 * 1024
_MOST_PROCESSES = 3
"""The reading process cannot keep up with more."""


def checked_in_pool(traces: Iterable[RunTrace], trusted: Trusted, tenant: str) -> Iterator[tuple[RunTrace, Verified]]:
    """Yield the traces in order, or raise InvalidTrace at the first that fails."""
    count, ahead = (
        min(os.cpu_count() or 1, _MOST_PROCESSES),
        deque[tuple[list[RunTrace], Future[list[Verified | None]]]](),
    )

    def oldest() -> Iterator[tuple[RunTrace, Verified]]:
        batch, results = ahead.popleft()
        for trace, verified in zip(batch, results.result(), strict=True):
            # One that was too large to send is checked here, and so is one that failed, which then raises its error.
            yield trace, verified or trace.check(trusted, tenant)

    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _end_with_parent) as pool:
        for batch in _batches(traces):
            sent = [trace if isinstance(trace.source, bytes) else None for trace in batch]
            ahead.append((batch, pool.submit(_check_all, sent, trusted, tenant)))
            if len(ahead) > 2 * count:
                yield from oldest()
        while ahead:
            yield from oldest()


def _batches(traces: Iterable[RunTrace]) -> Iterator[list[RunTrace]]:
    batch, size = [], 0
    for trace in traces:
        batch.append(trace)
        size += len(trace.source) if isinstance(trace.source, bytes) else HELD_BYTES
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _check_all(batch: list[RunTrace | None], trusted: Trusted, tenant: str) -> list[Verified | None]:
    def check(trace: RunTrace | None) -> Verified | None:
        try:
            return trace.check(trusted, tenant) if trace else None
        except InvalidTrace:
            return None

    return list(map(check, batch))


def _end_with_parent() -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
