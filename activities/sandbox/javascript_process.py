"""The program of one JavaScript process: it answers jobs from its standard input until that closes.

It imports next to nothing, so that it starts in milliseconds. Its time limit counts processor time, so a busy
machine fails no script, and the kernel enforces it by ending the process, which no script can catch.
"""

import os
import struct
import sys

REQUEST = struct.Struct("<QdQQ")
"""The size of the JSON that follows, the seconds and the memory allowed, and the largest result."""
REPLY = struct.Struct("<QB")
"""The size of what follows, and its kind."""
VALUE, THREW, OUT_OF_MEMORY, TOO_LARGE, WANTS = range(5)


def _receive() -> tuple[str, float, int, int]:
    header = sys.stdin.buffer.read(REQUEST.size)
    if not header:
        os._exit(0)
    size, seconds, memory, largest = REQUEST.unpack(header)
    return sys.stdin.buffer.read(size).decode(), seconds, memory, largest


def _send(kind: int, data: bytes) -> None:
    sys.stdout.buffer.write(REPLY.pack(len(data), kind) + data)
    sys.stdout.buffer.flush()


def _fetch(place: str) -> str:
    _send(WANTS, place.encode())
    return _receive()[0]


def _in_order(comparison: str) -> str:
    """Compare two values. Returns JSON: true, false, or the reason why they cannot be compared."""
    import json

    import ordering  # type: ignore[import-not-found]

    try:
        return json.dumps(ordering.in_order(*json.loads(comparison)))
    except ValueError as error:
        return json.dumps(str(error))


def _source(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        return file.read()


def _serve() -> None:
    import signal

    # The parent decides when a script stops: it may be draining.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    sys.path += sys.argv[1:]
    import _quickjs  # type: ignore[import-not-found]

    scripts = ("realm.js", "locale.js", "ordering.js")
    realm, locale, ordering = (_quickjs.Context().compile(_source(name)) for name in scripts)
    while True:
        # Made before the job arrives, while the caller is busy with the last reply.
        engine = _quickjs.Context()
        engine.add_callable("fetchMember", _fetch)
        begin = engine.eval_bytecode(realm)
        job, seconds, memory, largest = _receive()
        if "toLocale" in job or "localeCompare" in job:
            engine.eval_bytecode(locale)
        if "$$order" in job:
            engine.add_callable("inOrder", _in_order)
            engine.eval_bytecode(ordering)
        engine.set_memory_limit(memory)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            finish = begin(job)
            while engine.execute_pending_job():
                pass
            outcome = finish().encode()
            kind, data = int(outcome[:1]), outcome[1:]
        except (_quickjs.JSException, MemoryError):
            # The realm catches whatever a script throws, unless it has no memory left to do so.
            kind, data = OUT_OF_MEMORY, b""
        signal.setitimer(signal.ITIMER_PROF, 0)
        if kind == VALUE and len(data) > largest:
            kind, data = TOO_LARGE, b"%d" % len(data)
        _send(kind, data)
        os.sched_yield()  # If the caller shares this core, it goes first.


if __name__ == "__main__":
    _serve()
