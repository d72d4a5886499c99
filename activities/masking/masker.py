"""What one attempt at a node hides, and how.

| Value | Is replaced by | Where |
|---|---|---|
| A long secret | `[redacted:NAME]`, for good | Anywhere |
| A short secret | A placeholder | In data, where it is a whole value, as it may be there by chance |
| A credential of the run | A placeholder | Anywhere; a short one as a whole value, unless this node has it |

In prose, on which no node acts, short values are replaced anywhere too.
"""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import msgspec
from pydantic import SecretStr

from sealflow.activities.errors import NodeError
from sealflow.activities.masking.credentials import Found, credentials_in, declared_in
from sealflow.activities.masking.needles import LEARNING, SHORTEST, Needles, Span, undecided_from
from sealflow.activities.masking.replacing import (
    LONG,
    MARK,
    MarkWhole,
    Rules,
    Scalar,
    marked,
    replaced,
    text_of,
    unmasked_spans,
)
from sealflow.activities.masking.resolving import Resolver
from sealflow.activities.masking.run_secrets import Entry, RunSecrets
from sealflow.flows.limits import Limits
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import NotJson, convert_model, decode, encode


class Masker:
    """Collects the secrets and credentials that one attempt knows, and replaces them in what it records."""

    def __init__(self, run: RunSecrets | None = None) -> None:
        """Without a `run` there are no placeholders, and all is masked for good."""
        self.run = run
        self._secrets: dict[str, str] = {}
        self._short: set[str] = set()
        self._granted: set[str] = set()
        self._bound_to_hosts: list[str] = []
        self._held: dict[str, str] = {}
        """The names of the credentials that this node has received or resolved, by their text."""
        self._short_held: set[str] = set()
        self.coincidences: dict[str, str] = {}
        """The names of the short secrets that this node has met in its data, by their text."""
        self._model_examples: set[Scalar] = set()
        self._needles: dict[str, Needles] = {}
        """The search groups.

        For secrets: `long`, `short`, `granted` and `revealed`. For credentials: `held`, `short held` and `tiny`.
        """

    @property
    def is_idle(self) -> bool:
        return not (self._needles or (self.run and self.run.names))

    # What it knows

    def add(self, name: str, value: str) -> None:
        """Mask this secret from now on."""
        with LEARNING:
            if len(value) >= SHORTEST and value not in self._secrets:
                self._secrets[value] = name
                self._seek("long" if len(value) >= LONG else "short", value)
                if len(value) < LONG:
                    self._short.add(value)

    def add_granted(self, name: str, value: str, *, bound_to_hosts: bool) -> None:
        """Mask a secret that this node has asked for."""
        self.add(name, value)
        if value in self._short:
            self._granted.add(value)
            self._seek("granted", value)
        if bound_to_hosts:
            self._bound_to_hosts.append(value)

    def _seek(self, group: str, value: str) -> None:
        with LEARNING:
            if group not in self._needles:
                self._needles[group] = Needles()
            self._needles[group].add(value)

    def hold(self, found: Iterable[Found]) -> None:
        """Mask credentials that this node has been given."""
        for name, value in found:
            with LEARNING:
                self._hold(name, text_of(value))

    def _hold(self, name: str, text: str) -> None:
        # A placeholder would take a secret past its access lists.
        is_secret = text in self._secrets or any(secret in text for secret in self._bound_to_hosts)
        if text.strip() and text not in self._held and not is_secret:
            self._held[text] = name
            self._seek("held" if len(text) >= LONG else "short held" if len(text) >= SHORTEST else "tiny", text)
            if len(text) < LONG:
                self._short_held.add(text)

    def notice(self, value: Any) -> None:
        """Find credentials in a value by their names, and mask them from now on."""
        self.hold(found for found in credentials_in(value) if found[1] not in self._model_examples)

    def note_reply(self, text: str) -> None:
        """A model issues no credentials. What looks like one in its reply is an example, and stays as it is."""
        self._model_examples.update(value for _, value in credentials_in(text))

    def declare(self, value: Any, paths: Iterable[str]) -> list[str]:
        """Hold what is at these paths of a Python value. Returns those at which it has nothing."""
        value = decode(encode(self.plain(value)))
        found = {path: list(declared_in(value, path.split("."))) for path in paths}
        self.hold(chain.from_iterable(found.values()))
        return [path for path in found if not found[path]]

    def plain(self, value: Any) -> Any:
        """A Python value in JSON's types, in which each `SecretStr` is a placeholder."""

        def convert(member: Any) -> Any:
            if not isinstance(member, SecretStr):
                return convert_model(member)
            self.hold([("value", text := member.get_secret_value())])
            return self._mark(text, text) if text in self._held else text

        try:
            return msgspec.to_builtins(value, enc_hook=convert)
        except (TypeError, ValueError, RecursionError) as error:
            raise NotJson(f"its result is not JSON: {error}") from None

    # Masking

    def _sought(self, *groups: str, short_credentials: bool = False) -> list[Needles]:
        """The needles of these groups and of the long credentials, which are sought everywhere."""
        sought = [self._needles[group] for group in ("held", *groups) if group in self._needles]
        if self.run:
            sought += filter(None, (self.run.long_needles, self.run.short_needles if short_credentials else None))
        return sought

    def _mark(self, value: str, spelling: Scalar) -> str:
        """Each spelling of a credential has a placeholder of its own, so that an effect gets back what was there."""
        name = (self.run and self.run.names.get(value)) or self._held.get(value)
        if self.run is None or name is None or (value in self._secrets and value not in self.run.names):
            return f"{MARK}{self._secrets.get(value, name)}]"
        return self.run.placeholder("credential", name, spelling)

    def _mark_whole(self, value: Scalar, name: str) -> str | None:
        text = text_of(value)
        if len(text) < SHORTEST and self._held.get(text) not in (name, ""):
            return None
        if self.run and text in self._secrets and text not in self.run.names:
            return self.run.placeholder("coincidence", self._secrets[text], value)
        return self._mark(text, value)

    def _mark_argument(self, value: Scalar, name: str) -> str | None:
        text = text_of(value)
        is_deliberate = text in self._granted or text in self._held
        return self._mark(text, value) if is_deliberate else self._mark_whole(value, name)

    def _mark_stored(self, value: Scalar, name: str) -> str | None:
        text = text_of(value)
        if text in self._granted and text in self.coincidences:
            cause = f"a value that it is to keep or show equals the secret '{self.coincidences[text]}', which it uses"
            fix = f"make that secret {LONG} characters or longer"
            raise NodeError(f"{cause}: {fix}", permanent=True, reason=Reason.SHORT_SECRET)
        return self._mark(text, value) if text in self._granted else self._mark_whole(value, name)

    def _masked(
        self,
        value: Any,
        sought: list[Needles],
        secrets: set[str],
        mark_whole: MarkWhole,
        mark: Callable[[str, Scalar], str] | None = None,
    ) -> Any:
        short = [secrets, self._short_held, self.run.short if self.run else ()]
        return replaced(value, Rules(sought, mark or self._mark, short, mark_whole, [self._short_held]))

    def data(self, value: Any) -> Any:
        """Mask a JSON value that later nodes get."""
        return self._masked(value, self._sought("long", "short held"), self._short, self._mark_whole)

    def stored(self, value: Any) -> Any:
        """Mask a JSON value that outlives the run. No placeholder resolves there, so a coincidence is left as it is."""
        return self._masked(value, self._sought("long", "short held"), self._granted, self._mark_stored)

    def arguments(self, value: Any) -> Any:
        """Mask a call's arguments for display. A short secret that the node put into them is not a coincidence."""
        sought = self._sought("long", "short held", "tiny", "granted", "revealed")
        return self._masked(value, sought, self._short, self._mark_argument, self._mark_in_argument)

    def _mark_in_argument(self, value: str, spelling: Scalar) -> str:
        """What the journal had only as a placeholder must not show in the text that the node has made of it."""
        if self.run and value in self.coincidences and value not in self._granted and value not in self._held:
            return self.run.placeholder("coincidence", self.coincidences[value], spelling)
        return self._mark(value, spelling)

    def prompt(self, value: Any, *, tiny: bool) -> Any:
        """Mask what a model is to read. A secret is in there only if the flow has put it there.

        With `tiny`, a credential of under four characters is replaced wherever it is a word.
        """
        sought = self._sought("short held", "tiny") if tiny else self._sought("short held")
        return replaced(value, Rules(sought, self._mark, [self._short_held], self._mark_whole))

    def prose(self, value: Any) -> Any:
        """Mask an error, or other text on which no node acts."""
        return replaced(
            value, Rules(self._sought("long", "short held", "tiny", "short", short_credentials=True), self._mark)
        )

    def fixed(self, value: Any) -> Any:
        """Mask fields that the engine reads back. Short values are left, as they may equal the engine's own words."""
        return replaced(value, Rules(self._sought("long"), self._mark))

    def split(self, text: str, before: str = "", *, last: bool = False) -> tuple[str, str]:
        """For text that arrives in pieces: what is safe to record now, masked, and what to hold for the next piece.

        `before` is the end of what came earlier, unmasked. In base64, a value's first bits may already be there.
        """
        if not before and (whole := [value for value in self._short if value.startswith(text)]):
            if not last:
                return "", text
            if text in whole:
                return self.data(text), ""
        if not (text and (sought := self._sought("long", "short held"))):
            return text, ""
        data, sent = (before + text).encode(), len(before.encode())
        cut = len(data) if last else max(sent, undecided_from(data, sought))
        while sent < cut < len(data) and data[cut] & 0xC0 == 0x80:  # The cut is inside a UTF-8 character.
            cut -= 1
        spans = [span for span in unmasked_spans(data, sought) if span.end > sent]
        cut = next((max(sent, start) for start, end, _ in spans if start < cut < end), cut)
        ready = [Span(max(start - sent, 0), end - sent, value) for start, end, value in spans if end <= cut]
        return marked(data[sent:cut], ready, self._mark), data[cut:].decode()

    # Resolving

    def resolved(self, value: Any, limits: Limits, *, credentials: bool = True) -> Any:
        """A JSON value with what its placeholders stand for. Without `credentials`, only coincidences are put back."""
        if not (run := self.run) or not run.entries:
            return value

        def value_of(placeholder: str) -> Any:
            entry = run.find(placeholder)
            if entry and entry.kind == "credential" and credentials:
                self.hold([(entry.name, entry.value)])
                return self.resolved(entry.value, limits)  # A sensitive reply of a model may hold placeholders.
            if entry and entry.kind == "coincidence":
                return self._reveal(entry)
            return None

        return Resolver(value_of, limits).resolved(value)

    def _reveal(self, coincidence: Entry) -> Any:
        text = text_of(coincidence.value)
        self.coincidences[text] = coincidence.name
        self.add(coincidence.name, text)
        self._seek("revealed", text)
        return coincidence.value
