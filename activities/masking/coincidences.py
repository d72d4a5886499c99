"""Lets a pure node compute with data that equals a short secret, although the journal has only its placeholder.

The node gets the value, and what it records is masked again. One that reads no such placeholder is left alone, as
replay must get the same result from it. Credentials stay placeholders.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from sealflow.activities.masking.masker import Masker
from sealflow.activities.masking.needles import Needles
from sealflow.activities.masking.replacing import Rules, Scalar, replaced, scalars_in, text_of
from sealflow.activities.masking.resolving import Resolver
from sealflow.activities.masking.run_secrets import Entry
from sealflow.flows.limits import Limits
from sealflow.flows.placeholders import coincidence_in
from sealflow.flows.scheduler.state import Activation


class CoincidenceMasker(Masker):
    """The masker of a pure node: it resolves only coincidences, and masks them again in what the node records."""

    def __init__(
        self, activation: Activation, find: Callable[[str], Entry | None], placeholder: Callable[[str, Scalar], str]
    ) -> None:
        """`find` gives what a placeholder stands for, and `placeholder` makes one of a secret's name and a value."""
        super().__init__()
        self._activation, self._find, self._placeholder = activation, find, placeholder

    @cached_property
    def _given(self) -> set[Any]:
        """The texts that the journal already has, as they are."""
        activation, scope = self._activation, self._activation.scope
        stored = (*activation.reads.values(), *activation.bound.values(), scope.flow_scope.input)
        return scalars_in(
            [scope.variables, *(one.value for one in stored), *(one.value for one in activation.arrivals)]
        )

    def resolved(self, value: Any, limits: Limits, *, credentials: bool = True) -> Any:
        return _CoincidenceResolver(self._value_of, limits).resolved(value)

    def _value_of(self, placeholder: str) -> Any:
        entry = self._find(placeholder) if coincidence_in(placeholder.encode()) else None
        return entry and self._reveal(entry)

    def _mark_whole(self, value: Scalar, name: str) -> str | None:
        secret = self.coincidences.get(text_of(value))
        return self._placeholder(secret, value) if secret else super()._mark_whole(value, name)

    def _mark_part(self, value: str, spelling: Scalar) -> str:
        return self._placeholder(self.coincidences[value], value) if spelling == value else str(spelling)

    def data(self, value: Any) -> Any:
        """Mask a value.

        A coincidence may be an echo of the secret, so it is also masked inside texts that the node made.
        """
        needles = Needles()
        for text in self.coincidences:
            needles.add(text)
        rules = Rules([needles], self._mark_part)

        def masked(member: Any) -> Any:
            if isinstance(member, dict):
                return {key: masked(one) for key, one in member.items()}
            if isinstance(member, list):
                return [masked(one) for one in member]
            has_value = isinstance(member, str) and any(text in member for text in self.coincidences)
            return replaced(member, rules) if has_value and member not in self._given else member

        return masked(super().data(value))


class _CoincidenceResolver(Resolver):
    def _text(self, text: str, depth: int) -> Any:
        return super()._text(text, depth) if coincidence_in(text.encode()) else text
