"""Lists the effects of an export that a question asks for, each once.

Rows wait in a temporary database, as a later run may attempt an effect again or undo it, and there may be millions.
"""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any, Literal

from msgspec import Struct, convert, to_builtins

from sealflow.tracing.effects import UNRECORDED, Approval, Effect, is_masked
from sealflow.tracing.ledger.anchors import Anchors
from sealflow.tracing.ledger.checks import Check, ExportedRun, Finding
from sealflow.tracing.policies.conditions import Condition, Facts, InvalidPolicy, Undecided
from sealflow.tracing.policies.rules import Policy, Rule
from sealflow.tracing.policy_check import Prover

_TABLES = """
CREATE TABLE effects (identity BLOB PRIMARY KEY, at TEXT NOT NULL, key TEXT, row TEXT NOT NULL);
CREATE TABLE undos (key TEXT NOT NULL, at TEXT NOT NULL, outcome TEXT NOT NULL, run TEXT NOT NULL);
CREATE INDEX undos_by_key ON undos (key);
"""
_UNDO = "SELECT outcome, at, run FROM undos WHERE key = ? ORDER BY outcome = 'done' DESC, at DESC LIMIT 1"
_MOST_NAMES = 20
_TESTS_PRESENCE = re.compile(r"\b(?:has|in|size|all|exists|exists_one|filter|map)\b")


class Question(Struct, frozen=True, rename="camel", omit_defaults=True):
    """The selectors and the condition are those of a policy's rule. With none, it asks for every effect."""

    tool: tuple[str, ...] = ()
    host: tuple[str, ...] = ()
    model: tuple[str, ...] = ()
    node_type: tuple[str, ...] = ()
    where: str | None = None

    def __str__(self) -> str:
        selectors = {"tool": self.tool, "host": self.host, "model": self.model, "node type": self.node_type}
        chosen = " and ".join(f"{kind} {' or '.join(names)}" for kind, names in selectors.items() if names)
        return "".join(("every effect", chosen and f" with {chosen}", f" where {self.where}" if self.where else ""))


class ListedEffect(Struct, rename="camel"):
    """An effect, or a run or an effect of which it cannot be told whether the question asks for it."""

    run_id: str
    unreadable: str | None = None
    """Why that cannot be told."""
    at: str | None = None
    node: str | None = None
    event: int | None = None
    via: str | None = None
    target: str | None = None
    arguments: Any = None
    outcome: str | None = None
    """`done`, `failed`, `unknown`, or `open` if it had no result yet."""
    undo: str | None = None
    """The outcome of its undo, or `unreadable` if an undo of its run is erased."""
    undone_at: str | None = None
    undo_run_id: str | None = None
    approvers: list[str] = []
    """Who approved these very arguments, by the trace's word."""
    signed_by: list[str] = []
    """Those of them whose signature the approvers' own keys prove."""
    earlier_approvers: list[str] = []
    """Who approved an earlier step of the run. That is not bound to the arguments."""
    started_by: list[str] = []
    policy_version: int | None = None
    run_state: Literal["sealed", "open"] | None = None
    also_in: list[str] = []
    """Other runs, such as retries, that attempted it under the same idempotency key."""
    stamped_by: str | None = None
    """The latest time at which it can have been recorded, by the time-stamping authority's clock."""
    key: str | None = None


class Query(Check):
    def __init__(self, question: Question, prove: Prover | None = None) -> None:
        """Raises InvalidPolicy if the question cannot be read."""
        self.question, self._prove, self._anchors = question, prove, Anchors()
        self._selector = _selector_of(question)
        self._condition = Condition(question.where) if question.where is not None else None
        self._store = sqlite3.connect("")
        self._store.executescript(_TABLES)
        self.matched = self.unreadable = 0
        self._has_selected, self._passed_over = False, set[str]()

    def close(self) -> None:
        self._store.close()

    def begin(self, anchors: Anchors) -> None:
        self._anchors = anchors

    def run(self, run: ExportedRun) -> Iterable[Finding]:
        effects = run.effects(self.question.node_type if self._selector and self._selector.node_types else ())
        # An undo's first effect is the undo itself. Any others are calls within it.
        for undo in {effect.undoes: effect for effect in reversed(effects) if effect.undoes}.values():
            values = ascii(undo.undoes), str(undo.at), undo.outcome, run.id
            self._store.execute("INSERT INTO undos VALUES (?, ?, ?, ?)", values)
        has_erased_undo = _has_erased_undo(run, effects)
        for effect in effects:
            try:
                if not (self._selects(effect) and run.is_in_period(effect) and self._fulfils(effect)):
                    continue
                cause = None
            except Undecided as error:
                cause = str(error)
            row = self._row(run, effect, cause)
            row.undo = "unreadable" if has_erased_undo else None
            self._add(row)
        return ()

    def add_missing(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            self._add(ListedEffect(run_id, "the run's trace is not in the export"))

    def limits(self) -> Iterator[str]:
        """An empty answer to a misspelt name would otherwise pass for proof that nothing happened."""
        if self._passed_over and not self._has_selected:
            yield f"no effect here has the names that you asked for. Some have: {', '.join(sorted(self._passed_over))}"

    def _selects(self, effect: Effect) -> bool:
        if self._selector is None or effect.target.via == UNRECORDED:
            return True
        if self._selector.rules_for(effect.target, is_erased=effect.is_erased):
            self._has_selected = True
            return True
        if len(self._passed_over) < _MOST_NAMES:
            self._passed_over.add(str(effect.target.title))
        return False

    def _fulfils(self, effect: Effect) -> bool:
        if effect.target.via == UNRECORDED:
            raise Undecided("the release that began the run kept no record of its effects")
        if effect.is_erased:
            raise Undecided("it is erased")
        if (condition := self._condition) is None or condition.holds(Facts(effect.target, effect.readable_arguments)):
            return True
        # The condition was not given the hidden members, so one that asks what is there may have been misled.
        if _TESTS_PRESENCE.search(condition.text) and any(name in condition.text for name in _hidden_names(effect)):
            raise Undecided("a member that the condition looks for is masked or erased")
        return False

    def _row(self, run: ExportedRun, effect: Effect, unreadable: str | None) -> ListedEffect:
        entry = run.entry_of(effect.seq)
        return ListedEffect(
            run.id,
            unreadable,
            at=str(effect.at),
            node=effect.node,
            event=effect.seq,
            via=effect.target.via,
            target=str(effect.target.title),
            arguments=effect.arguments,
            outcome=effect.outcome,
            approvers=_names(effect.approvals),
            signed_by=self._signers(effect),
            earlier_approvers=_names(effect.gates),
            started_by=[*dict.fromkeys(map(str, effect.starters or ()))],
            policy_version=effect.policy_version if isinstance(effect.policy_version, int) else None,
            run_state="open" if run.is_open else "sealed",
            stamped_by=None if entry is None else self._anchors.stamped_by(entry),
            key=effect.key and str(effect.key),
        )

    def _signers(self, effect: Effect) -> list[str]:
        if not (prove := self._prove):
            return []
        voters = (prove(effect, one.request, vote) for one in effect.approvals if one.is_granted for vote in one.votes)
        return list(dict.fromkeys(voter.name for voter in voters if not isinstance(voter, str)))

    def _add(self, row: ListedEffect) -> None:
        same = (row.key, row.via, row.target, row.arguments) if row.key else (row.run_id, row.event)
        identity = sha256(json.dumps(same, sort_keys=True).encode()).digest()
        if known := self._store.execute("SELECT row FROM effects WHERE identity = ?", (identity,)).fetchone():
            row = _merged(*sorted((_parse(known[0]), row), key=lambda one: one.at or ""))
        elif row.unreadable:
            self.unreadable += 1
        else:
            self.matched += 1
        values = identity, row.at or "~", row.key and ascii(row.key), json.dumps(to_builtins(row))
        self._store.execute("INSERT OR REPLACE INTO effects VALUES (?, ?, ?, ?)", values)

    def rows(self) -> Iterator[ListedEffect]:
        """Oldest first. It may be called again."""
        for key, text in self._store.execute("SELECT key, row FROM effects ORDER BY at, rowid"):
            row = _parse(text)
            if undo := self._store.execute(_UNDO, (key,)).fetchone():
                row.undo, row.undone_at, row.undo_run_id = undo
            yield row


def _parse(text: str) -> ListedEffect:
    return convert(json.loads(text), ListedEffect)


def _selector_of(question: Question) -> Policy | None:
    if not any(selectors := (question.tool, question.host, question.model, question.node_type)):
        return None
    tool, host, model, node_type = (names or None for names in selectors)
    try:
        return Policy((Rule("question", tool, host, model, node_type, deny=True),))
    except InvalidPolicy as error:
        raise InvalidPolicy(str(error).partition(", ")[2]) from None


def _names(approvals: Iterable[Approval]) -> list[str]:
    """A vote whose name is erased still counts as one."""
    votes = (vote for approval in approvals if approval.is_granted for vote in approval.votes)
    names = ("(erased)" if "redacted" in vote else vote.get("by", {}).get("userId") or "(no name)" for vote in votes)
    return list(dict.fromkeys(map(str, names)))


def _hidden_names(effect: Effect) -> Iterator[str]:
    yield from (path[-1] if path else "arguments" for path in effect.missing)
    pending = [effect.arguments]
    while pending:
        for name, value in members.items() if isinstance(members := pending.pop(), dict) else ():
            if isinstance(value, dict):
                pending.append(value)
            elif is_masked(value):
                yield name


def _has_erased_undo(run: ExportedRun, effects: Sequence[Effect]) -> bool:
    if not (erased := [effect.seq for effect in effects if effect.is_erased]):
        return False
    return any(event.get("nodeType") == "undo" and event["seq"] < erased[-1] for event in run.events())


def _merged(first: ListedEffect, later: ListedEffect) -> ListedEffect:
    """The row of the attempt that took effect, or else of the last one."""
    row, other = (first, later) if first.outcome == "done" else (later, first)
    if (row.outcome, other.outcome) == ("failed", "unknown"):
        row.outcome = "unknown"
    row.undo = row.undo or other.undo
    row.also_in = [one for one in dict.fromkeys([*other.also_in, other.run_id, *row.also_in]) if one != row.run_id]
    row.earlier_approvers = list(dict.fromkeys(other.earlier_approvers + row.earlier_approvers))
    return row
