"""Starlette tries every route in turn, which for our hundreds takes longer than a short run's nodes do."""

from functools import lru_cache

from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send


class ShortlistingRouter(Router):
    """Tries only the routes that have as many segments as the path, and may end as it does."""

    def __init__(self, routes: list[Route]) -> None:
        super().__init__(routes, redirect_slashes=False)
        self._all = routes
        self._endings = {_ending(route.path) for route in routes}
        self._shortlist = lru_cache(maxsize=1024)(self._router_for)

    def _router_for(self, depth: int, ending: str | None) -> Router:
        def may_match(path: str) -> bool:
            return ":path}" in path or (path.count("/") == depth and (_ending(path) == ending or "{" in _ending(path)))

        return Router([route for route in self._all if may_match(route.path)], redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ending = _ending(path := scope["path"])
        await self._shortlist(path.count("/"), ending if ending in self._endings else None)(scope, receive, send)


def _ending(path: str) -> str:
    return path.rpartition("/")[2]
