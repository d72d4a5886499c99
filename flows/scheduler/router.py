"""Which node of one graph runs next. It moves values along edges and knows nothing of events.

The rules:

1. An edge queues the values sent down it, and a node runs once at a time.
2. A node runs when each forward edge into it holds a value or is ruled out, and takes one value from
   each. An empty edge is ruled out when nothing live can reach it, other than what also reaches an edge
   that holds a value: that belongs to a later pass. What reaches the empty edge in this pass, and the other only by
   going round a cycle, is still waited for.
3. A value on an edge that closes a cycle starts the next pass, once no node of that cycle is running. Where
   branches from the cycle meet outside it, it also waits for them and their join, so that two passes never meet.
4. A join does not run if a node failed where it could have fed an empty edge. One that `settles` does, and is
   told of the failure, while no more of the graph's entry edges lead to a failure than the router tolerates.
5. Nor does a join run behind a detour (see `detours.py`), unless the router tolerates that as it would a failure. One
   that `requires_all` runs only with a value on every forward edge. A join that does not run in one pass keeps for the
   next what has come from outside the cycle.
6. A node that never ran, and that nothing live can lead to, is skipped.

A join that must wait watches one node that holds it back, and is looked at again only when that node
ends or a value arrives. So the work for an event does not depend on how many nodes are waiting.
"""

from collections import deque
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from sealflow.flows.scheduler.detours import Detour
from sealflow.flows.scheduler.topology import CompiledNode, Link, Topology


class Arrival(NamedTuple):
    """A value on an edge, and the event that it came from."""

    link: Link
    seq: int
    value: Any


@dataclass(slots=True)
class Moves:
    """The nodes that one change makes ready, each with its input values, and those that it rules out."""

    fired: list[tuple[CompiledNode, list[Arrival]]] = field(default_factory=list)
    skipped: list[CompiledNode] = field(default_factory=list)


@dataclass(slots=True)
class _Inbox:
    """The values that are queued on the edges into one node."""

    forward: dict[Link, deque[Arrival]] = field(default_factory=dict)
    closing: dict[Link, deque[Arrival]] = field(default_factory=dict)
    reached: int = 0
    """The nodes upstream of the forward edges that hold a value."""
    passed: int = 0
    """The nodes in `reached` that lead to those edges without going round a cycle."""

    def note(self, link: Link) -> None:
        self.reached |= link.upstream
        self.passed |= link.before


class Router:
    """Decides which nodes of one scope run or are skipped, by the rules at the top of this file.

    Sets of nodes are bit masks: see `topology.py`. `_live` has the nodes that are running or hold a value, `_ran` those
    that have started, `_broken` those that failed unhandled, and `_dead` those that nothing can reach any more.
    """

    __slots__ = (
        "_awaits_pass", "_broken", "_dead", "_detours", "_entries", "_errors", "_inboxes", "_live", "_ran", "_running",
        "_tolerated", "_topology", "_waiting_heads", "_watchers",
    )  # fmt: skip

    def __init__(self, topology: Topology, tolerated: float = 0, *, awaits_pass: bool = True) -> None:
        """Semantics 1 tolerates every failure, and lacks `awaits_pass`: the last sentences of rules 2, 3 and 5."""
        self._awaits_pass = awaits_pass
        self._topology = topology
        self._tolerated = tolerated
        self._inboxes: dict[CompiledNode, _Inbox] = {}
        self._watchers: dict[int, set[CompiledNode]] = {}
        self._waiting_heads: tuple[CompiledNode, ...] = ()
        """The cycle heads that wait for side branches. What they wait for may change whenever a node ends."""
        self._entries: deque[Arrival] = deque()
        self._errors: dict[int, tuple[int, Any]] = {}
        self._detours: dict[CompiledNode, list[Detour]] = {}
        """The detours of each node that was diverted when it last ran in this pass."""
        self._live = self._running = self._ran = self._dead = self._broken = 0

    def enter(self, seq: int, value: Any, *, sequential: bool) -> Moves:
        """Send the graph's input down its entry edges."""
        arrivals = [Arrival(link, seq, value) for link in self._topology.entries]
        if not sequential:
            return self._move(arrivals, set(), [])
        self._entries.extend(arrivals)
        for arrival in arrivals:
            self._live |= arrival.link.upstream
        return self._move([], set(), [])

    def finish(self, compiled: CompiledNode, sent: list[Arrival], detours: list[Detour] | None = None) -> Moves:
        """A running node has ended, and sent these values. Only one that was diverted has a list of `detours`."""
        if detours is not None:
            self._detours[compiled] = detours
        elif self._detours:
            self._detours.pop(compiled, None)
        self._running ^= compiled.bit
        candidates = self._watchers.pop(compiled.rank, None) or set()
        if self._waiting_heads:
            candidates.update(self._waiting_heads)
            self._waiting_heads = ()
        if compiled in self._inboxes:
            candidates.add(compiled)
        else:
            self._live ^= compiled.bit
        untaken = [link.target for link in compiled.outgoing] if len(sent) < len(compiled.outgoing) else []
        return self._move(sent, candidates, untaken)

    def fail(self, compiled: CompiledNode, seq: int, error: Any, *, drop_entries: bool = False) -> Moves:
        """A running node has failed, and nothing handles that. `drop_entries` drops the remaining entry edges."""
        self._broken |= compiled.bit
        self._errors[compiled.rank] = seq, error
        dropped = []
        while drop_entries and self._entries:
            link = self._entries.popleft().link
            rank = link.upstream.bit_length() - 1
            self._live ^= link.upstream
            self._broken |= link.upstream
            self._errors[rank] = seq, error
            self._watchers.setdefault(compiled.rank, set()).update(self._watchers.pop(rank, ()))
            dropped.append(link.target)
        moves = self.finish(compiled, [])
        self._rule_out(dropped, moves)
        return moves

    def may_start(self, compiled: CompiledNode) -> bool:
        """Whether the node can still be started, apart from an execution that has been fired already."""
        is_in_cycle = any(link.target.bit & compiled.ancestors for link in compiled.outgoing)
        return compiled in self._inboxes or bool(
            self._live & (compiled.ancestors if is_in_cycle else compiled.ancestors & ~compiled.bit)
        )

    def diverted(self) -> list[CompiledNode]:
        """The nodes that were diverted, or none if the router tolerates them all."""
        reached = reduce(or_, (compiled.ancestors for compiled in self._detours), 0)
        return [*self._detours] if reached and not self._tolerates(reached) else []

    def _move(self, sent: list[Arrival], candidates: set[CompiledNode], maybe_skipped: list[CompiledNode]) -> Moves:
        moves = Moves()
        if len(sent) == 1 and not (candidates or maybe_skipped) and self._is_clear(sent[0].link):
            self._fire(sent[0].link.target, sent, moves)
            return moves
        while True:
            for arrival in sent:
                self._deliver(arrival)
                candidates.add(arrival.link.target)
            self._settle(candidates, maybe_skipped, moves)
            if self._running or not self._entries:
                break
            sent = [self._entries.popleft()]
            self._live ^= sent[0].link.upstream
            candidates = self._watchers.pop(sent[0].link.upstream.bit_length() - 1, set())
        self._rule_out(maybe_skipped, moves)
        return moves

    def _is_clear(self, link: Link) -> bool:
        """Whether a value on this edge needs no queue: the common case of a plain chain."""
        return not link.closes and len(link.target.incoming) == 1 and not self._live & link.target.bit

    def _deliver(self, arrival: Arrival) -> None:
        link = arrival.link
        inbox = self._inboxes.get(link.target) or self._inboxes.setdefault(link.target, _Inbox())
        (inbox.closing if link.closes else inbox.forward).setdefault(link, deque()).append(arrival)
        if not link.closes:
            inbox.note(link)
        self._live |= link.target.bit

    def _settle(self, candidates: set[CompiledNode], maybe_skipped: list[CompiledNode], moves: Moves) -> None:
        heads: set[CompiledNode] = set()
        while candidates:
            round_, candidates = sorted(candidates, key=_rank), set()
            for compiled in round_:
                while (inbox := self._inboxes.get(compiled)) and not self._running & compiled.bit:
                    if inbox.closing:
                        heads.add(compiled)
                        break
                    awaited = self._awaited(compiled, inbox)
                    if self._held_back(compiled, self._live & awaited):
                        break
                    may_run = self._may_run(compiled, inbox, awaited)
                    arrivals = self._take(compiled, inbox, inbox.forward, None if may_run else self._renewable(inbox))
                    if may_run:
                        self._fire(compiled, self._with_failures(compiled, arrivals, self._broken & awaited), moves)
                    elif compiled not in self._inboxes:
                        self._live ^= compiled.bit
                        maybe_skipped.append(compiled)
                        candidates |= self._watchers.pop(compiled.rank, set())
        # Last, and inner cycles first, so that a pass is over before the next begins.
        for compiled in sorted(heads, key=_rank, reverse=True):
            if self._held_back(compiled, self._running & compiled.cycle):
                continue
            if self._awaits_pass and self._held_back(compiled, self._unfinished_beside(compiled)):
                self._waiting_heads += (compiled,)
            else:
                inbox = self._inboxes[compiled]
                self._detours = {
                    source: left for source, left in self._detours.items() if not source.bit & compiled.cycle
                }
                self._fire(compiled, self._take(compiled, inbox, inbox.closing), moves)

    def _awaited(self, compiled: CompiledNode, inbox: _Inbox) -> int:
        """The nodes that could still fill an empty edge of a join, if they were live."""
        awaited = compiled.upstream & ~inbox.reached
        return awaited | compiled.before & ~inbox.passed if self._awaits_pass else awaited

    def _unfinished_beside(self, head: CompiledNode) -> int:
        """What runs in a cycle's side branches, and what a join there awaits while it holds a value of this pass.

        Only running nodes and entry edges count, as any other live node may itself be waiting for the cycle.
        """
        needed = side = self._topology.side_branches(head)
        if not side:
            return 0
        for compiled, inbox in self._inboxes.items():
            if compiled.bit & side and inbox.passed & head.bit:
                needed |= self._awaited(compiled, inbox)
        return needed & (self._running | sum(arrival.link.upstream for arrival in self._entries))

    def _renewable(self, inbox: _Inbox) -> list[Link]:
        """The edges that hold a value, and down which a later pass may send another."""
        return [link for link in inbox.forward if self._awaits_pass and link.upstream & self._live]

    def _may_run(self, compiled: CompiledNode, inbox: _Inbox, awaited: int) -> bool:
        if len(inbox.forward) == len(compiled.incoming):
            return True
        broken = self._broken & awaited
        if compiled.node.requires_all or (broken and not compiled.node.settles):
            return False
        diverted = 0
        for source, detours in self._detours.items():
            for link, taken in detours:
                is_awaited = link.target.bit & (compiled.bit | awaited) & self._topology.usual_upstream(compiled)
                if is_awaited and link not in inbox.forward and not taken & (compiled.bit | inbox.passed):
                    diverted |= source.ancestors
        return not (broken or diverted) or self._tolerates(diverted)

    def _tolerates(self, reached: int) -> bool:
        """Whether few enough entry edges lead to a failure or into `reached`, the ancestors of the diverted nodes."""
        entries, compiled_nodes = self._topology.entries, self._topology.compiled_nodes
        if self._tolerated >= len(entries):
            return True
        for rank in self._errors:
            reached |= compiled_nodes[rank].ancestors if rank < len(compiled_nodes) else 1 << rank
        return sum(bool(link.upstream & reached) for link in entries) <= self._tolerated

    def _held_back(self, compiled: CompiledNode, blockers: int) -> bool:
        if blockers:
            self._watchers.setdefault(blockers.bit_length() - 1, set()).add(compiled)
        return bool(blockers)

    def _take(
        self, compiled: CompiledNode, inbox: _Inbox, queues: dict[Link, deque[Arrival]], links: list[Link] | None = None
    ) -> list[Arrival]:
        """One value from each of `links`, or without any, from each queue."""
        arrivals = sorted((queues[link].popleft() for link in links or queues), key=_edge_order)
        for arrival in arrivals:
            if not queues[arrival.link]:
                del queues[arrival.link]
        inbox.reached = inbox.passed = 0
        for link in inbox.forward:
            inbox.note(link)
        if not (inbox.forward or inbox.closing):
            del self._inboxes[compiled]
        return arrivals

    def _with_failures(self, compiled: CompiledNode, arrivals: list[Arrival], broken: int) -> list[Arrival]:
        if not broken:
            return arrivals
        for link in compiled.incoming:
            if failed := broken & link.upstream:
                seq, error = self._errors[failed.bit_length() - 1]
                arrivals.append(Arrival(link, seq, {"error": error, "status": "error", "_failedBranch": True}))
        return sorted(arrivals, key=_edge_order)

    def _fire(self, compiled: CompiledNode, arrivals: list[Arrival], moves: Moves) -> None:
        self._live |= compiled.bit
        self._running |= compiled.bit
        self._ran |= compiled.bit
        moves.fired.append((compiled, arrivals))

    def _rule_out(self, maybe_skipped: list[CompiledNode], moves: Moves) -> None:
        while maybe_skipped:
            compiled = maybe_skipped.pop()
            if self._dead & compiled.bit or self._live & compiled.ancestors:
                continue
            self._dead |= compiled.bit
            if not self._ran & compiled.bit:
                moves.skipped.append(compiled)
            maybe_skipped.extend(link.target for link in compiled.outgoing)
        moves.skipped.sort(key=_rank)


def _rank(compiled: CompiledNode) -> int:
    return compiled.rank


def _edge_order(arrival: Arrival) -> int:
    return arrival.link.index
