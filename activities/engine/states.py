"""How the live engine works, and the states of its parts. Read this first.

A run is its journal. Any process may hold a copy of the run in memory, and several may at once. A copy is only a
cache: it can be dropped at any moment, and folded from the journal again.

    Engine            the copies that this process holds, by run
     └ LiveRun        one copy: it joins the parts below, and serves activities and decisions
        ├ RunWriter      the state, and the events that are not yet committed
        ├ NodeRunner     the tasks of the nodes that run here, and the steps that may start more
        ├ WorkflowView   what the run's Temporal workflow has been told, and its activities that are open here
        └ WriteRequests  requests between processes for write access to a busy journal

Each part alone changes its own fields. They all work on one event loop, and only `LiveRun` calls more than one.

Three rules make the copies safe.

1. The journal takes a commit only from a writer that has seen every earlier event. So there are no locks. A worker
   claims a node by appending `node_start` or `node_resume`, and a person decides by appending too. Of two that race,
   one commits. The other rebuilds its state from the journal and decides again.

2. An event changes the state at once, and is committed soon after, so that quick nodes share commits. Whatever
   others can see waits for `RunWriter.committed()`: an effect, a reply to a person, and a frontier for Temporal.

3. A rebuild drops every uncommitted event, except those of an attempt whose claim was committed and still stands.
   Such an attempt may have acted, so its result is appended again. All else follows from the state, and is redone.

The states of a writer:

                     append              timer, flush
    NEW ──> SETTLED ────────> PENDING ────────────────> COMMITTING ──┐
               ^                 ^                        │  │  ^    │ another process
               └─────────────────┴────── committed ───────┘  └──┘    │ appended first
               ^                 ^                           ^       v
               └─────────────────┴────── rebuilt ────────────┴── REBUILDING

Any of them leads to CLOSED: at shutdown, when the copy is dropped, on an integrity error, or on a fault of ours.

What is left of a node whose attempt ends without a result, by `NodeRunner`:

    the journal has a newer claim       nothing: whoever made that claim has the node
    its scope is stopping               `node_error`, with an unknown outcome if it is an effect
    it may be repeated                  `node_retry`, and then a new claim under the same idempotency key
    it is `atMostOnce`                  `node_error`, with an unknown outcome

A node that the journal shows as running, with no task here and no lease of another worker, is treated the same way.
That is the whole of a take-over.
"""

from enum import IntEnum, auto


class WriterState(IntEnum):
    NEW = auto()
    """The run is not yet accepted."""
    SETTLED = auto()
    """The state holds nothing that is not committed."""
    PENDING = auto()
    """There are events that nobody waits for. A timer will commit them."""
    COMMITTING = auto()
    """A commit is under way. Later events gather for the next."""
    REBUILDING = auto()
    """The commit was refused, and the journal is being read again."""
    CLOSED = auto()
    """Nothing more can be appended to this copy."""


NEW, SETTLED, PENDING, COMMITTING, REBUILDING, CLOSED = WriterState

WRITER_TRANSITIONS: dict[WriterState, tuple[WriterState, ...]] = {
    NEW: (SETTLED, CLOSED),
    SETTLED: (PENDING, CLOSED),
    PENDING: (COMMITTING, CLOSED),
    COMMITTING: (SETTLED, PENDING, COMMITTING, REBUILDING, CLOSED),
    REBUILDING: (SETTLED, PENDING, COMMITTING, CLOSED),
    CLOSED: (),
}
