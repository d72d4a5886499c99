"""A run's reply while it is being written.

A speaker's tokens are passed on as they are committed, once no check can refuse them. The rest follows when the run
completes, and never if it fails.
"""

from collections.abc import AsyncIterator, Collection
from typing import NamedTuple

from sealflow.activities.models.refusals import is_substantive
from sealflow.activities.services import Services
from sealflow.flows.scheduler.codes import WAITS_FOR_A_PERSON
from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import decode
from sealflow.service.chat.speakers import Speaker, speakers_of
from sealflow.service.chat.turns import reply_in
from sealflow.store.runs.records import RunRecord

_APOLOGY_LENGTH = 16
"""This many characters are enough to tell whether an answer opens with an apology."""


class Piece(NamedTuple):
    text: str
    restarts: bool = False
    """Whether the text sent so far must be discarded, as the model was retried or went on to call a tool."""


class _Reply:
    """Folds a run's events into the pieces of its reply."""

    def __init__(self, speakers: dict[str, Speaker]) -> None:
        self._speakers = speakers
        self._passed: set[str] = set()
        self._sent: list[str] = []
        self._speaking: str | None = None
        """The first speaker to write, which stays the only one."""
        self._writing: tuple[object, object] | None = None
        """The call and the attempt that produced the speaker's last token."""
        self._held: list[str] | None = None
        """The tokens of that call, until they may be shown."""

    def add(self, event: Event) -> Piece | None:
        kind, node_id = event["type"], "" if "path" in event else event.get("nodeId", "")
        if kind == "node_stream" and node_id in self._speakers and self._speaking in (None, node_id):
            self._speaking = node_id
            return self._token(self._speakers[node_id], event)
        if kind == "execution_complete":
            return self._rest(reply_in(event.get("output")))
        if kind in ("node_complete", "node_skipped"):
            self._passed.add(node_id)
        elif kind in ("node_start", "node_retry", "node_resume"):
            self._passed.discard(node_id)
            if node_id == self._speaking:
                self._writing = None
        return None

    def _token(self, speaker: Speaker, event: Event) -> Piece | None:
        text = event.get("delta", "")
        if (writing := (event.get("call"), event.get("attempt"))) != self._writing:
            self._writing, self._held = writing, []
        if self._held is None:
            self._sent.append(text)
            return Piece(text)
        self._held.append(text)
        if not speaker.blocking_nodes <= self._passed:
            return None
        text = "".join(self._held)
        if speaker.rejects_apologies and not (
            len(text.lstrip()) >= _APOLOGY_LENGTH and is_substantive({"content": text})
        ):
            return None
        piece = Piece(speaker.opening + text, restarts=bool(self._sent))
        self._sent, self._held = [piece.text], None
        return piece

    def _rest(self, reply: str) -> Piece | None:
        so_far = "".join(self._sent)
        if reply.startswith(so_far):
            return Piece(reply[len(so_far) :])
        return None if reply and so_far.strip().endswith(reply) else Piece(reply, restarts=True)


async def reply_pieces(
    services: Services, run: RunRecord, until: Collection[str] = WAITS_FOR_A_PERSON
) -> AsyncIterator[Piece]:
    """Yield the pieces of a run's reply, until the run ends or has one of the statuses in `until`."""
    reply = _Reply(speakers_of(await services.flows.get(run.tenant, run.flow_digest)))
    async for _, lines in services.journal.follow(run, 0, until):
        for line in lines:
            if piece := reply.add(decode(line)):
                yield piece
