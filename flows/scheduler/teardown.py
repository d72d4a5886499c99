"""Takes a run's tree apart, so that reference counting frees it.

Scopes, activations and units refer to each other both ways. Python's cycle collector goes by the number of objects,
and a few of these can hold hundreds of megabytes, so they cannot be left to it. Only the downward references are
dropped: an ended activation still knows its scope and the units around it, and no longer its own units.
"""

from sealflow.flows.scheduler.state import Activation, Scope, Unit


class Teardown:
    """Breaks the reference cycles of one run's ended activations, and at last of the whole run."""

    def __init__(self) -> None:
        self.ended: list[Activation] = []
        """The activations that have ended since the last `sweep`."""
        self._scope_units: dict[Activation, list[Unit]] = {}
        """Every unit that opened scopes, also those that a retry has dropped from its activation since."""
        self._revivable: dict[Scope, set[Activation]] = {}
        """Ended activations that a retry around their scope may start again, with the units that they had."""

    def note_scopes(self, unit: Unit) -> None:
        self._scope_units.setdefault(unit.activation, []).append(unit)

    def sweep(self) -> None:
        """Take apart what has ended for good."""
        for activation in self.ended:
            if activation.scope.history is not None:
                self._revivable.setdefault(activation.scope, set()).add(activation)
            elif activation.units or self._scope_units or self._revivable:
                self._take_apart([activation, *self._revivable.pop(activation.scope, ())])
        self.ended.clear()

    def release(self, open_scopes: list[Scope]) -> None:
        self.sweep()
        activations = [activation for scope in open_scopes for activation in scope.active.values()]
        for scope in open_scopes:
            scope.active = {}
        for units in self._scope_units.values():
            for unit in units:
                unit.open_scopes = 0
        self._take_apart([*activations, *self._scope_units])

    def _take_apart(self, activations: list[Activation]) -> None:
        while activations:
            activation = activations.pop()
            activation.units, activation.suspended, activation.settled = {}, None, None
            if activation.rounds:
                activation.rounds.outer = None
            for unit in self._scope_units.pop(activation, ()):
                if not unit.open_scopes:
                    for scope in unit.scopes:
                        scope.history = None
                        activations += self._revivable.pop(scope, ())
                    unit.scopes, unit.to_resume = [], None
