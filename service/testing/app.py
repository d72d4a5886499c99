"""`Sealflow` for tests: in memory, with stand-ins, and on a clock that the test moves."""

import asyncio
import copy
import inspect
import os
import secrets as random_secrets
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from contextvars import Context
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self

from sealflow.activities.registry.declarations import declared_by
from sealflow.activities.registry.tools import Tool
from sealflow.activities.services import Resources
from sealflow.flows.errors import NotFound, SealflowError, Unavailable, did_you_mean
from sealflow.flows.scheduler.codes import WAITS_FOR_A_PERSON
from sealflow.service.app import Run, Sealflow
from sealflow.service.testing.interceptor import Crash, Script, is_named
from sealflow.service.testing.session import Session
from sealflow.service.testing.stand_ins import Call, StandIn
from sealflow.service.testing.verifying import VerifiedRun, events_in, verified
from sealflow.settings.variables import secret_variable
from sealflow.tracing.clock import THIS_THREAD

P = ParamSpec("P")
_DECISIONS = ("approve", "reject", "answer")
"""These also take the `groups` of the person who decides, as an identity provider would claim them."""
_LEASE_SECONDS = "86400"
"""No other worker could take its runs over."""


def _on_its_loop(
    method: Callable[Concatenate["InMemorySealflow", P], Awaitable[Any]],
) -> Callable[Concatenate["InMemorySealflow", P], Any]:
    @wraps(method)
    def call(self: "InMemorySealflow", /, *arguments: P.args, **named: P.kwargs) -> Any:
        return self._submit(partial(method, self, *arguments, **named))

    return call


class InMemorySealflow:
    """A context manager that has the methods of `Sealflow`, and takes its options.

    Each method returns once nothing more can happen until the clock moves or someone acts. In async code it is awaited,
    and elsewhere it blocks. The engine runs on a thread of its own, and reads no setting from the environment.
    """

    def __init__(
        self,
        *,
        now: datetime | None = None,
        secrets: Mapping[str, str] | None = None,
        allow_hosts: Collection[str] = (),
        settings: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        allow_hosts = [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts
        self._settings = {
            **dict.fromkeys(os.environ.keys() - {"PATH"}, ""),
            "SEALFLOW_LEASE_SECONDS": _LEASE_SECONDS,
            "SEALFLOW_PUBLIC_URL": "http://sealflow.test",
            "SEALFLOW_ALLOW_HOSTS": ",".join(allow_hosts),
            **{secret_variable(name): value for name, value in (secrets or {}).items()},
            **(settings or {}),
        }
        self._options = options
        self._start = None if now is None else (now if now.tzinfo else now.replace(tzinfo=UTC)).timestamp()
        self._script = Script(allow_hosts)
        self._exits = ExitStack()
        self._running: Session | None = None

    def __enter__(self) -> Self:
        with ExitStack() as exits:
            folder = exits.enter_context(tempfile.TemporaryDirectory(prefix="sealflow-test-"))  # It holds only keys.
            new_app = partial(Sealflow, folder, resume_all=True, settings=self._settings, **self._options)
            session = Session(new_app, self._script, time.time() if self._start is None else self._start)
            ended: asyncio.Future[None] = session.loop.create_future()
            thread = threading.Thread(target=self._run_loop, args=(session, ended), name="sealflow-test", daemon=True)
            thread.start()
            exits.callback(thread.join)
            exits.callback(session.loop.call_soon_threadsafe, ended.set_result, None)
            self._running = session
            exits.callback(setattr, self, "_running", None)
            self._schedule(session.open).result()
            exits.callback(lambda: self._schedule(session.close).result())
            self._exits = exits.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._exits.close()
        if failure is None and (crashes := self._script.crashes):
            raise AssertionError(f"no run came to the crash {crashes[0].moment} '{crashes[0].step}'")

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *outcome: object) -> None:
        await asyncio.to_thread(self.__exit__, *outcome)

    # Stand-ins. Each takes outcomes that it gives in turn: values, exceptions to raise, or functions to call.

    def mock_tool(self, tool: Callable[..., Any] | str, *outcomes: Any) -> None:
        """Stand in for a tool. A function among the outcomes gets the tool's checked arguments, by name."""
        name, known = _name_of(tool), self._session.app.runtime.registry.tools
        if name not in known and not (callable(tool) and declared_by(tool, Tool)):
            # Otherwise a misspelt name would let the real tool run.
            fix = did_you_mean(name, known, "import the module that declares it")
            raise NotFound(f"there is no tool '{name}' to mock: {fix}")
        self._script.stand_ins["tool", name] = StandIn(outcomes)

    def mock_node(self, node_id: str, *outcomes: Any) -> None:
        """Stand in for a whole node that is an effect. A function gets the node's input."""
        self._script.stand_ins["node", node_id] = StandIn(outcomes)

    def mock_model(self, *outcomes: Any, node: str = "") -> None:
        """Stand in for every model, or for that of one node. A function gets the conversation as text."""
        self._script.stand_ins["model", node] = StandIn(outcomes)

    def mock_http(self, url: str, *outcomes: Any) -> None:
        """Answer the requests to a URL such as `POST https://bank.example/*`. A function gets the request."""
        self._script.stand_ins["http", url] = StandIn(outcomes)

    @property
    def calls(self) -> list[Call]:
        """Each call of a tool, a model, a URL or a mocked node so far, in order."""
        return list(self._script.calls)

    def calls_to(self, step: Callable[..., Any] | str) -> list[Call]:
        return [call for call in self._script.calls if is_named(call, _name_of(step))]

    def crash(
        self,
        *,
        before: Callable[..., Any] | str | None = None,
        after: Callable[..., Any] | str | None = None,
        call: int = 1,
    ) -> None:
        """Have the worker die at a step's next `call`-th call: before it, or after its effect and before its result.

        A new worker then goes on from the journal.
        """
        if (step := before or after) is None or (before and after) or call < 1:
            raise TypeError("give `crash` one step, as `before` or as `after`, and a `call` of at least 1")
        self._script.crashes.append(Crash("before" if before else "after", _name_of(step), call))

    @_on_its_loop
    async def restart(self) -> None:
        """Have the worker die now. A new one goes on from the journal."""
        self._session.interceptor.crash()
        await self._session.settle()

    # Runs and time

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=self._session.milliseconds)

    @_on_its_loop
    async def run(self, /, flow: Any, input: Any = None, **options: Any) -> Run:
        """Run a flow until it has ended, or waits for a person, an event or the clock."""
        run_id = await self._call("start", flow, input, **options)
        return await self._session.app.get(run_id)

    @_on_its_loop
    async def advance(self, duration: timedelta = timedelta(), /, **units: float) -> None:
        """Move the clock, as in `advance(days=3)`. Whatever is due on the way happens at its own time."""
        if (duration := duration + timedelta(**units)) < timedelta():
            raise ValueError("the clock cannot go back")
        await self._session.advance(round(duration / timedelta(milliseconds=1)))

    @_on_its_loop
    async def wait(self, run: Run | str) -> Run:
        """Move the clock until a run has ended, waits for a person, or waits for something that time cannot bring."""
        session, run_id = self._session, _id_of(run)
        await session.app.get(run_id)

        def is_over() -> bool:
            sql = "SELECT status, ended_at FROM runs WHERE tenant = ? AND id = ?"
            [(status, ended_at)] = session.app.runtime.services.database.query(sql, (session.app.caller.tenant, run_id))
            return bool(ended_at) or status in WAITS_FOR_A_PERSON

        await session.pass_time_until(is_over)
        return await session.app.get(run_id)

    @_on_its_loop
    async def verify(self, run: Run | str) -> VerifiedRun:
        """Verify and replay a run's trace, and return the run with its events."""
        app = self._session.app
        resources = Resources(app.runtime.config, app.runtime.registry)  # Replay must not meet the stand-ins.
        with self._session.real_time():
            try:
                return await verified(app, await app.get(_id_of(run)), resources)
            finally:
                await resources.close()

    @_on_its_loop
    async def events(self, run: Run | str) -> list[Any]:
        """A run's events so far."""
        return events_in(await self._session.app.trace(_id_of(run)))

    @_on_its_loop
    async def api(self, /, method: str, path: str, json: Any = None, **options: Any) -> Any:
        """Call the HTTP API as an administrator, with no port. Returns the reply's JSON, and raises for a refusal."""
        import httpx2

        from sealflow.service.api.application import build_application
        from sealflow.service.api.open_requests import OpenRequests

        app, key = self._session.app, random_secrets.token_hex()
        requests = OpenRequests(app.runtime.services.supervisor)
        transport = httpx2.ASGITransport(build_application(app.runtime, key, requests))
        headers = {"Authorization": f"Bearer {key}", "X-Tenant-Id": app.caller.tenant}
        headers |= {"X-User-Id": app.caller.user_id or ""}
        try:
            async with httpx2.AsyncClient(transport=transport, base_url="http://localhost", headers=headers) as client:
                reply = await self._to_its_end(client.request(method, path, json=json, **options))
        finally:
            requests.close()
        if reply.is_error:
            raise SealflowError(f"{method} {path} was answered with {reply.status_code}: {reply.text}")
        return reply.json() if "json" in reply.headers.get("content-type", "") else reply.text

    def __getattr__(self, name: str) -> Any:
        """Each other method is that of `Sealflow`. It also takes a `Run` for a run's id."""
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self._session.app, name)
        if inspect.iscoroutinefunction(member) or inspect.isasyncgenfunction(member):
            return lambda *arguments, **named: self._submit(partial(self._call, name, *arguments, **named))
        return member

    async def _call(self, name: str, /, *arguments: Any, **named: Any) -> Any:
        """Call a method of `Sealflow`. One that acts on a run and returns nothing gives the run as it is afterwards."""
        app = self._session.app
        if name in _DECISIONS and "groups" in named:
            app, user_id = copy.copy(app), named.pop("user_id", app.caller.user_id)
            app.caller = replace(app.caller, user_id=user_id, groups=tuple(named.pop("groups")))
        method, arguments = getattr(app, name), tuple(map(_id_of, arguments))
        called = method(*arguments, **named)
        result = await self._to_its_end(_listed(called) if inspect.isasyncgen(called) else called)
        if isinstance(result, Run):
            return await self._session.app.get(result.id)
        if result is None and (run_id := inspect.signature(method).bind(*arguments, **named).arguments.get("run_id")):
            return await self._session.app.get(run_id)
        return result

    async def _to_its_end(self, call: Coroutine[Any, Any, Any]) -> Any:
        session, task = self._session, asyncio.create_task(call)
        life = session.interceptor
        try:
            await session.settle()
            await session.pass_time_until(lambda: task.done() or life.has_crashed)
            if life.has_crashed and (not task.done() or task.cancelled() or task.exception()):
                raise Unavailable("this call was lost in the crash, as it would be with its process. Its runs go on")
            if not task.done():
                raise SealflowError("this call waits for a run that no passing of time can move: start the run instead")
            return task.result()
        finally:
            task.cancel()

    # The way to its thread

    @property
    def _session(self) -> Session:
        if self._running is None:
            raise SealflowError("this InMemorySealflow is not open: use it in a `with` block")
        return self._running

    def _run_loop(self, session: Session, ended: asyncio.Future[None]) -> None:
        async def until_ended() -> None:
            await ended
            session.loop.is_paused = False

        THIS_THREAD.read = session.now
        with asyncio.Runner(loop_factory=lambda: session.loop) as runner:
            runner.run(until_ended())

    def _schedule(self, work: Callable[[], Awaitable[Any]]) -> Future[Any]:
        session, faults = self._session, self._script.faults

        async def in_turn() -> Any:
            self._script.network.apply()
            async with session.turn():
                result = await work()
            if faults:
                first, faults[:] = faults[0], []
                raise first
            return result

        # In a context of its own, so that nothing of the test's reaches the engine.
        return Context().run(asyncio.run_coroutine_threadsafe, in_turn(), session.loop)

    def _submit(self, work: Callable[[], Awaitable[Any]]) -> Any:
        async def awaited() -> Any:
            return await asyncio.wrap_future(self._schedule(work))

        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            if loop is self._session.loop:
                raise SealflowError("a tool or a stand-in cannot call the test's sealflow, which is waiting for it")
            return awaited()
        scheduled = self._schedule(work)
        try:
            return scheduled.result()
        finally:
            scheduled.cancel()  # After an interrupt, so that closing does not wait for it.


async def _listed(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


def _id_of(run: Any) -> Any:
    return run.id if isinstance(run, Run | VerifiedRun) else run


def _name_of(step: Callable[..., Any] | str) -> str:
    return step if isinstance(step, str) else next((tool.name for tool in declared_by(step, Tool)), step.__name__)
