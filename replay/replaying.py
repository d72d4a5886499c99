"""Offline replay: does a verified trace follow the flow that it carries?

Every event goes through the engine's own scheduler, which refuses what the flow does not allow. Pure and waiting
nodes are computed again. Effects are never called: their arguments are checked, and their results taken as recorded.
Whoever holds the signing key can sign anything, so nothing in the trace or in its flows is assumed to be well formed.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import BinaryIO

from sealflow.activities.engine.executor import may_repeat
from sealflow.activities.functions.checking import disagreement_with, function_of, has_masked_values, is_masked
from sealflow.activities.functions.definitions import NODE_TYPE
from sealflow.activities.node_api.repeats import is_at_most_once, is_effect
from sealflow.activities.node_api.undoable import answers_for
from sealflow.activities.registry import Registry
from sealflow.activities.services import Resources
from sealflow.flows.errors import TooLarge
from sealflow.flows.labelling import due_labels
from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow, Node
from sealflow.flows.placeholders import coincidence_in
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.event_fields import split
from sealflow.flows.scheduler.run_state import OUTCOMES, SEMANTICS, InvalidTransition, RunState
from sealflow.flows.scheduler.state import Activation, Event, Phase, Unit
from sealflow.flows.scheduler.undos import effect_id
from sealflow.flows.values import decode, encode, epoch_of
from sealflow.replay.arguments import ArgumentCheck
from sealflow.replay.attempt import RESULTS, Diverged, ReplayHost, disagreement, reason_of
from sealflow.replay.offline import NotChecked, read_attached
from sealflow.replay.sign_offs import SignOffCheck
from sealflow.tracing.comparison import difference
from sealflow.tracing.lineage import Lineage
from sealflow.tracing.lines import MAX_LINE_BYTES
from sealflow.tracing.seal import SEAL_START
from sealflow.tracing.verifier import Verified, read_lines

__all__ = ["Diverged", "NotChecked", "Replayed", "replay"]

_ENDS_AN_ATTEMPT = RESULTS | {"node_waiting"}
_CLOCK_SKEW_SECONDS = 5
"""How far the clocks of two workers on one run may be apart."""


@dataclass
class Replayed:
    """How many node executions were checked, and how."""

    recomputed: int = 0
    recorded: int = 0
    """Taken as recorded: effects, and those in `unchecked`."""
    unchecked: Counter[str] = field(default_factory=Counter)
    """Counts, by reason, the executions that are taken as recorded although they are not effects."""
    inconclusive_reason: str | None = None
    """Describes the first unchecked execution that could hide a forgery. If there is one, the replay does not pass."""
    breaches: list[str] = field(default_factory=list)
    """What the run did that its release allowed and this one forbids. The trace is still valid."""


async def replay(
    trace: bytes | BinaryIO, verified: Verified, resources: Resources, limits: Limits | None = None
) -> Replayed:
    """Replay a trace. Raises Diverged at the first event that the flow would not have led to, or NotChecked."""
    resources.registry.check()
    run = _Replay(verified, resources, limits or resources.config.limits)
    try:
        for line in read_lines(trace):
            if b"\t" in line:
                run.host.has_coincidences |= coincidence_in(line) is not None
                await run.take(decode(line))
            elif not line.startswith(SEAL_START):
                run.attach(line)
        await run.finish()
    except (Diverged, NotChecked):
        raise
    except InvalidTransition as error:
        raise Diverged(run.state.count, f"is not allowed: {error}{run.what_is_due()}") from None
    except Exception as error:
        raise Diverged(run.state.count, f"is malformed: {type(error).__name__}: {error}") from error
    finally:
        run.state.release()
    return run.replayed


class _Replay:
    """Folds a trace event by event, and checks each against what the flow would have produced."""

    def __init__(self, verified: Verified, resources: Resources, limits: Limits) -> None:
        seal = verified.seal
        self.state = RunState(forgets_ended=True)
        self.replayed = Replayed()
        self.host = ReplayHost(self.state, seal.tenant_id, seal.execution_id, resources, limits)
        self._limits, self._registry = limits, resources.registry
        self._attachments: dict[str, bytes] = {}
        self._hidden = Lineage()
        self._sign_offs = SignOffCheck(self.state, resources.registry)
        self._arguments = ArgumentCheck(self.state, self.host, resources, limits)
        self._claims: dict[Activation, Event] = {}
        """The event that began each attempt that is under way, for nodes that are recomputed."""
        self._mark_unverified = self.host.mark_unverified
        self._woken_at: str | None = None
        self._fanned_out = 0
        self._unknown: dict[tuple[Activation, str], tuple[Unit, int]] = {}
        """For each at-most-once node with an unknown outcome, by enclosing activation and id: the unit and the seq."""

    def attach(self, line: bytes) -> None:
        self._attachments[Flow.digest_of(line)] = line

    async def take(self, event: Event) -> None:
        state, kind = self.state, event["type"]
        if kind == "execution_start" and event.get("semantics") not in range(1, SEMANTICS + 1):
            raise NotChecked(f"the run followed rules version {event.get('semantics')}, and these are {SEMANTICS}")
        if "flowDigest" in event:
            self._load_flow(event["flowDigest"])
        if self._woken_at:
            self._check_clock(self._woken_at, event)
        hidden = self._hidden.follow(event, chosen="redacted" in event)
        await self._arguments.take(event, is_hidden=hidden)
        if kind in _ENDS_AN_ATTEMPT:
            await self._end_attempt(state.activation(event), event, hidden)
        elif kind in ("node_start", "node_resume"):
            self._begin_attempt(state.activation(event), event)
        elif kind == "scope_start":
            self._bound_scopes(state.activation(event), event)
        elif kind == "execution_labelled" and "nodeId" not in event:
            self._check_labels(event)
        elif kind in OUTCOMES:
            self._check_ending(event, hidden)
        self._sign_offs.take(event)
        state.apply(event)
        if kind == "wait_end":
            self._woken_at = state.activation(event).units[event["unit"]].opened["wakeAt"]

    async def finish(self) -> None:
        """Check the units of attempts that are still under way, as an open trace can stop in the middle of one."""
        for activation, claim in self._claims.items():
            if not self._hidden.reaches(activation.scope.path, activation.node.id):
                await self._check_units(activation, claim)
        self.replayed.inconclusive_reason = self.host.inconclusive_reason

    def what_is_due(self) -> str:
        progress = self.state.progress
        due = [f"the skip of '{node_id}'" for _, node_id in progress.skips]
        for act, steps in (("start", progress.ready), ("result", progress.running)):
            due += [f"the {act} of '{activation.node.id}'" for nodes in steps.values() for activation in nodes]
        return f"; expected {' or '.join(due[:3])}" if due else ""

    # What must hold before the scheduler can be trusted with an event

    def _load_flow(self, digest: str) -> None:
        if digest in self.state.flows:
            return
        if digest not in self._attachments:
            raise NotChecked(f"the flow {digest} is not attached: export the trace with `sealflow runs trace`")
        self.state.flows[digest] = read_attached(self._attachments.pop(digest), self._limits)

    def _bound_scopes(self, activation: Activation, event: Event) -> None:
        """Limit the scopes that a trace opens.

        One short forged event could otherwise cause endless work, whereas real scopes are followed by events of their
        own.
        """
        flow = self.state.flows.get(event.get("flowDigest", ""))
        graphs = [flow.graph] if flow else activation.node.bodies
        runs_empty = not all(graph.edges for graph in graphs)
        at_once = event["count"] if runs_empty else min(event["count"], event["concurrency"])
        if type(event["count"]) is not int or event["count"] < 0:
            raise InvalidTransition("its count is wrong")
        self._fanned_out += at_once * max((len(graph.nodes) or 1 for graph in graphs), default=1)
        if (owed := self._fanned_out - event["seq"]) > Limits.node_executions:
            try:
                self._limits.check("node_executions", owed, f"the number of nodes that event {event['seq']} opens")
            except TooLarge as error:
                raise NotChecked(str(error)) from None

    def _check_clock(self, deadline: str, event: Event) -> None:
        self._woken_at = None
        if epoch_of(event["timestamp"]) < epoch_of(deadline) - _CLOCK_SKEW_SECONDS:
            raise Diverged(event["seq"] - 1, f"ends a wait until {deadline}, and the run goes on at an earlier time")

    # Nodes

    def _begin_attempt(self, activation: Activation, event: Event) -> None:
        if event["type"] == "node_start" and event.get("inputs") != (sources := self.state.sources(activation)):
            self._compare({"type": "node_start", "inputs": sources}, event, ["inputs"])
        if _is_recomputed(activation.node, self._registry):
            self._claims[activation] = event
        if self.state.progress.semantics == 1:
            self._note_repeat(activation, event)

    def _note_repeat(self, activation: Activation, start: Event) -> None:
        """Report a repeat of an at-most-once node under semantics 1. Later semantics refuse it in the scheduler."""
        for unit in activation.units_around():
            earlier, seq = self._unknown.get((unit.activation, activation.node.id), (unit, None))
            if earlier is not unit:
                self.replayed.breaches.append(
                    f"event {start['seq']} repeats the atMostOnce node '{activation.node.id}', "
                    f"whose outcome is unknown at event {seq}"
                )
                return

    async def _end_attempt(self, activation: Activation, event: Event, hidden: bool) -> None:
        if activation.phase is not Phase.RUNNING:
            raise InvalidTransition(f"node '{activation.node.id}' is not running")
        claim = self._claims.pop(activation, None)
        if activation.node.undo and event["type"] == "node_complete" and "inherited" not in event:
            self._check_undo(activation)
        if event.get("reason") == Reason.OUTCOME_UNKNOWN and is_at_most_once(activation.node, self._registry):
            around = activation.units_around()
            self._unknown.update({(unit.activation, activation.node.id): (unit, event["seq"]) for unit in around})
        inherited = self.state.inheritance.find(activation) if self.state.inheritance else None
        if "inherited" in event or inherited:
            await self._check_inherited(activation, inherited, event, hidden)
            claim = activation.started
        elif activation.effect and activation.effect.blocked_reason:
            claim = None
        if claim is None:
            _check_policy(activation, event)
            if activation.node.type == NODE_TYPE and event["type"] in ("node_complete", "node_error"):
                await self._run_function(activation, event, hidden)
                claim = activation.started
        elif hidden:
            _check_policy(activation, event)
            self._mark_unverified(activation, "depend on redacted events")
        elif event["type"] == "node_waiting" or _was_interrupted(activation, event, self._registry):
            await self._check_units(activation, claim)
            if event["type"] == "node_error" and (
                activation.scope.halted or is_effect(activation.node, self._registry)
            ):
                self._mark_unverified(activation, "were stopped")
            elif event["type"] == "node_error":
                inconclusive_reason = (
                    f"event {event['seq']} fails node '{activation.node.id}' for the loss of its worker"
                )
                self._mark_unverified(activation, "lost their worker", inconclusive_reason)
        else:
            await self._recompute(activation, claim, event)
        if event["type"] not in ("node_waiting", "node_retry"):
            self._count(activation, recomputed=claim is not None)

    def _check_undo(self, activation: Activation) -> None:
        """The scheduler makes sure that a registered effect is undone, and this that each effect is registered."""
        if self._hidden.has_chosen or not answers_for(self.state, activation):
            return
        key = activation.idempotency_key(self.state.start["nonce"], "")
        effect = self.state.progress.undos.by_id.get(effect_id(key))
        if not (effect and effect.confirmed):
            raise InvalidTransition(f"node '{activation.node.id}' has acted, and its undo is not registered")

    async def _check_inherited(
        self, activation: Activation, inherited: Event | None, found: Event, hidden: bool
    ) -> None:
        node, in_fork = activation.node, self.state.inheritance is not None
        repeated = activation.effect is not None and activation.effect.result is not None
        if not (inherited or repeated or (hidden and (in_fork or activation.scope.rounds))):
            raise InvalidTransition(f"node '{node.id}' has no result to inherit")
        is_old = self.state.progress.semantics == 1
        is_computed = not (hidden or is_effect(node, self._registry) or activation.units) and _is_recomputed(
            node, self._registry
        )
        if (
            inherited
            and is_computed
            and found["type"] == "node_complete"
            and self._registry.node_types[node.type].kind == "pure"
        ):
            here = await self.host.run_inherited(activation, inherited)
            cause = here is not None and disagreement(here, found, ["branch"] if is_old else ["branch", "output"])
            if cause and not self.host.timeout_differs(activation, found):
                cause = f"inherits a result that node '{node.id}' does not give for its input: {cause}"
                if not is_old:
                    raise Diverged(found["seq"], cause)
                self.replayed.breaches.append(f"event {found['seq']} {cause}")
        if inherited or in_fork:
            self._mark_unverified(activation, "were inherited from the run that this one forks or retries")

    async def _run_function(self, activation: Activation, ending: Event, hidden: bool) -> None:
        function = function_of(activation, self._registry)
        if function is None or hidden:
            reason = "depend on redacted events" if function else "ran a function that is not registered (see --app)"
            self._mark_unverified(activation, reason)
            return
        is_cut_short = _was_interrupted(activation, ending, self._registry) or activation.node.policy.timeout_ms
        compared = None if is_cut_short and ending["type"] == "node_error" else ending
        cause = await disagreement_with(function, activation, self.state.start, self._registry, self._limits, compared)
        if cause is None:
            return
        if has_masked_values(activation) or is_masked(ending):
            self._mark_unverified(activation, "computed with a masked value", cause)
        elif activation.held_for or self.state.code.get(function.code_name) != self._registry.digest(
            function.code_name
        ):
            self._mark_unverified(activation, "ran other code than this function's", cause)
        else:
            raise Diverged(ending["seq"], f"differs at node '{activation.node.id}': {cause}")

    async def _check_units(self, activation: Activation, claim: Event) -> None:
        if any(unit.opened["seq"] > activation.claim for unit in activation.units.values()):
            await self.host.run(activation, claim)

    async def _recompute(self, activation: Activation, claim: Event, found: Event) -> None:
        expected = await self.host.run(activation, claim, found)
        if expected is None:
            calls = self._registry.node_types[activation.node.type].calls
            if (
                calls
                and found["type"] == "node_complete"
                and not any(unit.scopes for unit in activation.units.values())
            ):
                raise InvalidTransition(f"node '{activation.node.id}' has not run the flow that it calls")
            _check_policy(activation, found)
            return
        names = None
        if activation.scope.halted and "error" in expected:
            # A failure in a scope that is stopping is not retried, and has no fallback.
            expected, names = expected | {"type": "node_error"}, ["reason"]
        if (cause := disagreement(expected, found, names)) is None:
            if self.host.is_reworded:
                self._mark_unverified(activation, "failed as they do here, in other words")
        elif self.host.timeout_differs(activation, found):
            _check_policy(activation, found)
            self.host.mark_timing_unverified(activation, found)
        elif Reason.LIMIT in (reason_of(expected), reason_of(found)):
            raise NotChecked(f"event {found['seq']} depends on a limit; set it as it was for the run: {cause}")
        else:
            raise Diverged(found["seq"], f"differs at node '{found['nodeId']}': {cause}")

    def _count(self, activation: Activation, *, recomputed: bool) -> None:
        if activation.node.type not in self._registry.node_types:
            unknown = f"the type '{activation.node.type}', which is not registered (see --app)"
            self._mark_unverified(activation, f"have {unknown}", f"node '{activation.node.id}' has {unknown}")
        elif not (is_effect(activation.node, self._registry) or _has_version(activation.node, self._registry)):
            node, now = activation.node, self._registry.node_types[activation.node.type].version
            self._mark_unverified(
                activation, f"ran as version {node.version} of the type '{node.type}', which is now at {now}"
            )
        if reason := self.host.unverified.pop(activation, None):
            self.replayed.unchecked[reason] += 1
        if recomputed and not reason:
            self.replayed.recomputed += 1
        else:
            self.replayed.recorded += 1

    def _check_labels(self, event: Event) -> None:
        # A label that is set leaves `unset_labels`, which an erased event cannot show.
        is_inherited = "parentSeq" in event and self.state.continuation and not self.state.executions
        if not (self._hidden.has_chosen or is_inherited):
            self._compare(dict(due_labels(self.state) or {"labels": {}}), event, ["inputs", "labels"])

    def _check_ending(self, event: Event, hidden: bool) -> None:
        if (due := self.state.due_ending()) is None:
            return  # The scheduler refuses it, and says why.
        if self.state.unset_labels and not self._hidden.has_chosen and due_labels(self.state):
            raise InvalidTransition("the run ends without a label that has its value")
        kind, public, private = split(due)
        too_large = (event["type"], event.get("reason")) == ("execution_error", Reason.LIMIT) and "inputs" not in event
        if not (too_large and (hidden or len(encode(private)) > MAX_LINE_BYTES // 2)):
            expected = {"type": kind, **public, **private}
            # The scheduler words one failure itself, and a release may word that otherwise.
            failures = self.state.progress.root.failures
            is_own = failures and failures[0].reason == Reason.NO_END and not self.state.stopping
            self._compare(expected, event, public if hidden or is_own else None)

    def _compare(self, expected: Event, found: Event, names: Iterable[str] | None) -> None:
        if cause := difference(expected, found, names):
            part = "ending" if found["type"] in OUTCOMES else "labels"
            where = f"node '{found['nodeId']}'" if "nodeId" in found else f"the run's {part}"
            raise Diverged(found["seq"], f"differs at {where}: {cause}")


def _has_version(node: Node, registry: Registry) -> bool:
    kind = registry.node_types[node.type]
    return bool(node.bypass) or node.version in (kind.version, *kind.earlier_versions)


def _is_recomputed(node: Node, registry: Registry) -> bool:
    """Whether replay recomputes the node. That includes a flow call, whose only effect is to fetch an attached flow."""
    if (kind := registry.node_types.get(node.type)) is None:
        return bool(node.bypass)
    return (not is_effect(node, registry) or kind.calls is not None) and _has_version(node, registry)


def _was_interrupted(activation: Activation, event: Event, registry: Registry) -> bool:
    """Whether the attempt ended for a reason that lies outside the node, and that the run's state allows."""
    match event["type"], event.get("reason"):
        case ("node_retry", Reason.WORKER_LOST) | ("node_error", Reason.RESULT_DROPPED):
            return True
        case "node_error", Reason.STOPPED:
            return activation.scope.halted
        case "node_error", Reason.OUTCOME_UNKNOWN:
            return activation.scope.halted or not may_repeat(activation, registry)
    return False


def _check_policy(activation: Activation, event: Event) -> None:
    """Check a result that is taken as recorded against the node's retry and fallback policy."""
    retry, fallback = activation.node.policy.retry, activation.node.policy.fallback
    retried = event["type"] == "node_retry" and event.get("reason") != Reason.WORKER_LOST
    if retried and activation.failures - activation.failures_before >= (retry.max_retries if retry else 0):
        raise InvalidTransition(f"the policy of node '{activation.node.id}' has no retry left")
    if event["type"] == "node_fallback" and not (fallback and fallback.continues):
        raise InvalidTransition(f"node '{activation.node.id}' has no fallback that stands in for it")
