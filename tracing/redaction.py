"""Hides the private parts of chosen events, and of all that was derived from them. It needs no key.

It takes two passes: `survey` sees every event's line, and then `apply` sees them again.
"""

import unicodedata
from collections.abc import Collection
from typing import Any

from sealflow.tracing.comparison import Event
from sealflow.tracing.lineage import Lineage
from sealflow.tracing.lines import commitment
from sealflow.tracing.verifier import parse_event

_OUR_HEX = frozenset(("salt", "redacted", "nonce", "code", "digest", "scope"))
"""Private fields that hold only the engine's digests and random numbers, in which a short text turns up by chance."""


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


class Redaction:
    """Chooses nodes by id, and events by text in them, in any case. Without either, it chooses every event.

    For a fork, `inherited` holds the seqs of the events that were hidden in its parent.
    """

    def __init__(
        self, nodes: Collection[str] = (), texts: Collection[str] = (), inherited: Collection[int] = ()
    ) -> None:
        self._nodes = frozenset(nodes)
        self._texts = {_folded(text): text for text in texts}
        self._inherited = inherited
        self._chosen: set[int] = set()
        self._starts: dict[tuple[str, str], Event] = {}
        self._run_input: Any = None
        self._surveyed, self._applied = Lineage(), Lineage()
        self.unknown_nodes = set(nodes)
        self.unseen_texts = set(texts)
        self.public_texts: set[str] = set()
        """Texts that are also in a flow or a public part, where nothing can hide them."""
        self.hidden: set[int] = set()
        """The seqs of the events that are redacted after `apply`."""
        self.changed = 0
        """How many of those were not redacted before."""

    def for_fork(self) -> "Redaction":
        """The same choice in a fork of this run, with the copies of what `apply` has hidden here."""
        return Redaction(self._nodes, self._texts.values(), self.hidden)

    def survey(self, line: bytes) -> None:
        """Takes any line of a trace."""
        public, tab, private = line.partition(b"\t")
        fields = parse_event(public[:-1] + b"}" if tab else public)
        self.public_texts |= self._texts_in(list(fields.values()))
        if not tab:
            return
        values = parse_event(b"{" + private)
        found = self._texts_in([value for name, value in values.items() if name not in _OUR_HEX])
        self.unseen_texts -= found
        node_id = fields.get("nodeId") or fields.get("forNode")
        self.unknown_nodes.discard(node_id or "")
        place = fields.get("path", ""), fields.get("nodeId", "")
        if fields["type"] == "node_start":
            self._starts[place] = fields
        elif fields["seq"] == 0:
            self._run_input = values.get("input")
        start = self._starts.get(place, fields)
        if node_id in self._nodes and start.get("inputs") == [0] and _repeats(values.get("output"), self._run_input):
            self._chosen.add(0)
        copied = fields.get("parentSeq") in self._inherited
        if (found or copied or node_id in self._nodes) and not self._surveyed.follow(fields, chosen=False):
            # From its start: streamed pieces spell out a text that none of them holds, and the salt seeds its dice.
            self._chosen.add(start["seq"])
            self._surveyed.follow(fields, chosen=True)
        else:
            self._surveyed.follow(fields, chosen=False)
        if fields["type"] == "execution_forked" and 0 in self._inherited:
            self._chosen.add(0)

    def apply(self, line: bytes) -> bytes:
        public, _, private = line.partition(b"\t")
        fields = parse_event(public[:-1] + b"}")
        chosen = fields["seq"] in self._chosen or not (self._nodes or self._texts)
        covered = b'%b\t"redacted":"%b"}' % (public, commitment(private))
        reached = self._applied.follow(fields, chosen=chosen) and fields["type"] != "node_skipped"
        if not (reached or covered == line):
            return line
        self.hidden.add(fields["seq"])
        self.changed += covered != line
        return covered

    def _texts_in(self, pending: list[Any]) -> set[str]:
        found = set()
        while self._texts and pending:
            value = pending.pop()
            if isinstance(value, dict):
                pending += [*value, *value.values()]
            elif isinstance(value, list):
                pending += value
            elif value is not None:
                folded = _folded(str(value))
                found |= {text for wanted, text in self._texts.items() if wanted in folded}
        return found


def _repeats(output: Any, run_input: Any) -> bool:
    """Whether an entry node only passed on the run's input, in which case hiding the node alone would hide nothing."""
    if isinstance(output, dict) and isinstance(run_input, dict):
        return bool(run_input) and all(name in output and output[name] == value for name, value in run_input.items())
    return output is not None and output == run_input
