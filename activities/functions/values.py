"""What passes between a function and its journal. The function has real values where the journal has placeholders."""

import re
from dataclasses import fields, is_dataclass
from typing import Any

import msgspec
from pydantic import BaseModel, SecretStr
from pydantic_core import to_jsonable_python

from sealflow.activities.masking import MARK, Masker
from sealflow.activities.masking.credentials import Found
from sealflow.activities.masking.replacing import LONG, text_of
from sealflow.activities.node_api.attempt import Attempt
from sealflow.flows.limits import Limits
from sealflow.flows.placeholders import PLACEHOLDER, placeholders_in
from sealflow.flows.values import NotJson, decode, encode, freeze

_MARKED_PLACEHOLDER = re.compile(rf"{re.escape(MARK)}({PLACEHOLDER.pattern})\]".encode())


class Values:
    """Resolves what one execution of a function is given, and masks the same values in its steps' identities.

    The node's own masker would not do for that. It knows all that the run has learnt, which is more on a replay.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._given = Masker()
        self._to_hold: list[Found] = []
        """Credentials that the masker of a later attempt would not find by itself."""
        self._attempt: Attempt | None = None

    def attach(self, attempt: Attempt | None) -> None:
        """Without an attempt, as in an offline replay, placeholders stay as they are."""
        self._attempt = attempt
        if attempt and attempt.masker:
            attempt.masker.hold(self._to_hold)

    def resolved(self, recorded: Any) -> Any:
        attempt = self._attempt
        if not (attempt and (secrets := attempt.host.secrets) and secrets.entries):
            return recorded
        recorded = secrets.result_of(recorded)
        for placeholder in sorted(placeholders_in(encode(recorded))):
            if entry := secrets.find(placeholder):
                self._given.hold([(placeholder, entry.value)])
                if entry.kind == "credential" and len(text_of(entry.value)) < LONG:
                    self._to_hold.append((entry.name, entry.value))
        return attempt.resolved(recorded)

    def masked(self, value: Any) -> Any:
        if self._given.is_idle:
            return value
        return decode(_MARKED_PLACEHOLDER.sub(rb"\1", encode(self._given.data(value))))

    def as_json(self, value: Any, subject: str) -> Any:
        """A copy in JSON's types, from which pydantic makes the value again. Raises NotJson or TooLarge."""
        try:
            plain = self._plain(value)
        except (TypeError, ValueError, RecursionError) as error:
            raise NotJson(f"{subject} is not JSON: {error}") from None
        return freeze(plain, self._limits, subject)[0]

    def _plain(self, value: Any) -> Any:
        if value is None or type(value) in (str, int, float, bool):
            return value
        if isinstance(value, dict):
            return {key: self._plain(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(self._plain, value), key=encode)  # A set's order differs between processes.
        if isinstance(value, SecretStr):
            return self._revealed(value.get_secret_value())
        if isinstance(value, BaseModel):
            return self._plain(value.model_dump(by_alias=True, round_trip=True))
        if is_dataclass(value):
            return {field.name: self._plain(getattr(value, field.name)) for field in fields(value)}
        return to_jsonable_python(value, fallback=msgspec.to_builtins)

    def _revealed(self, secret: str) -> str:
        found = ("value", secret)
        self._given.hold([found])
        if len(secret) < LONG:
            self._to_hold.append(found)
        if self._attempt and self._attempt.masker:
            self._attempt.masker.hold([found])
        return secret
