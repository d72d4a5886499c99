"""The input of an item in a long loop."""

from typing import Any


class Overlay(dict[str, Any]):
    """An item's input in a long loop. Its `inherited` members can be read by name, but a copy of it lacks them.

    They are the large members of the loop's own input, such as the list itself. Were they copied for each
    item, the work would grow with the square of the list.
    """

    def __init__(self, own: dict[str, Any], inherited: dict[str, Any]) -> None:
        super().__init__(own)
        self.inherited = {name: value for name, value in inherited.items() if name not in own}

    def __missing__(self, name: str) -> Any:
        return self.inherited[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self.inherited

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name, self.inherited.get(name, default))

    def with_own(self, own: dict[str, Any]) -> "Overlay":
        return Overlay(own, self.inherited)
