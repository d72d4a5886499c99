"""Redacts the private parts of chosen events, and of all events derived from them. No key is needed.

Redaction takes two passes: `survey` sees every event's line, and then `apply` sees them again.
"""

import unicodedata
from collections.abc import Collection
from typing import Any

from sealflow.tracing.comparison import NODE_RESULTS, Event
from sealflow.tracing.lineage import Lineage
from sealflow.tracing.lines import commitment
from sealflow.tracing.verifier import parse_event

_OUR_HEX = frozenset(
    (
        "salt",
        "redacted",
        "nonce",
        "keySalt",
        "effectKey",
        "requestDigest",
        "code",
        "digest",
        "scope",
        "argumentsDigest",
        "origin",
        "site",
        "itemDigests",
        "chance",
    )
)
"""These private fields hold only digests and random numbers, in which a short text could appear by chance."""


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
        self._streams: dict[tuple[str, str], dict[tuple[str, str], str]] = {}
        """The latest text of each stream, by node path and id, and then by event type and call."""
        self._run_input: Any = None
        self._surveyed, self._applied = Lineage(), Lineage()
        self.unknown_nodes = set(nodes)
        self.unseen_texts = set(texts)
        self.public_texts: set[str] = set()
        """Texts that are also in a flow or a public part, where nothing can hide them."""
        self.hidden: set[int] = set()
        """The seqs of the events that are redacted after `apply`."""
        self.changed = 0
        """The number of events that `apply` has newly redacted."""

    def for_fork(self) -> "Redaction":
        """Return the same redaction for a fork of this run, which also covers its copies of the events hidden here."""
        return Redaction(self._nodes, self._texts.values(), self.hidden)

    def is_in(self, value: Any) -> bool:
        return bool(self._texts_in([value]))

    def look_for(self, texts: Collection[str]) -> None:
        """Also choose events by these texts, such as the placeholders of values that hold one of its own."""
        self._texts |= {_folded(text): text for text in texts}

    def survey(self, line: bytes) -> None:
        """Scan one line of a trace, of any kind, in the first pass."""
        public, tab, private = line.partition(b"\t")
        fields = parse_event(public[:-1] + b"}" if tab else public)
        self.public_texts |= self._texts_in(list(fields.values()))
        if not tab:
            return
        values = parse_event(b"{" + private)
        found = self._texts_in([value for name, value in values.items() if name not in _OUR_HEX])
        place = fields.get("path", ""), fields.get("nodeId", "")
        found |= self._texts_across_pieces(place, fields, values)
        self.unseen_texts -= found
        node_id = fields.get("nodeId") or fields.get("forNode")
        self.unknown_nodes.discard(node_id or "")
        if fields["type"] == "node_start":
            self._starts[place] = fields
        elif fields["seq"] == 0:
            self._run_input = values.get("input")
        start = self._starts.get(place, fields)
        if node_id in self._nodes and start.get("inputs") == [0] and _repeats(values.get("output"), self._run_input):
            self._chosen.add(0)
        copied = fields.get("parentSeq") in self._inherited
        if (found or copied or node_id in self._nodes) and not self._surveyed.follow(fields, chosen=False):
            # Hide the node from its start event on: streamed pieces can spell out a text that none of them holds, and
            # the start's salt seeds the node's random numbers.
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

    def _texts_across_pieces(self, place: tuple[str, str], fields: Event, values: Event) -> set[str]:
        """Find texts that span streamed pieces. An interrupted stream has no event that holds its whole text."""
        if fields["type"] in NODE_RESULTS:
            self._streams.pop(place, None)
        if not (self._texts and (piece := _piece_in(fields["type"], values))):
            return set()
        streams, stream = self._streams.setdefault(place, {}), (fields["type"], str(fields.get("call")))
        text = streams.get(stream, "") + piece
        # Twice the length, as a stream may spell each letter and its accent apart.
        streams[stream] = text[-2 * max(map(len, self._texts)) :]
        return self._texts_in([text])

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


def _piece_in(kind: str, values: Event) -> str:
    if kind == "node_canonical" and isinstance(canonical := values.get("canonical"), dict):
        values = delta if isinstance(delta := canonical.get("delta"), dict) else {}
    elif kind != "node_stream":
        return ""
    return "".join(piece for name in ("delta", "text", "thinking") if isinstance(piece := values.get(name), str))


def _repeats(output: Any, run_input: Any) -> bool:
    """Whether an entry node only passed on the run's input, in which case hiding the node alone would hide nothing."""
    if isinstance(output, dict) and isinstance(run_input, dict):
        return bool(run_input) and all(name in output and output[name] == value for name, value in run_input.items())
    return output is not None and output == run_input
