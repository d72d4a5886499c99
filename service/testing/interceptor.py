"""Sees each call that a test's runs make. It records it, answers it with a stand-in, or crashes there."""

import asyncio
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, cast

from yarl import URL

from sealflow.activities.errors import NodeError
from sealflow.activities.interception import Kind
from sealflow.activities.model_messages import Prompt, transcript
from sealflow.activities.net.http import Request
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.user_code.current import CURRENT
from sealflow.flows.catalog import NodeType
from sealflow.service.testing.network import NetworkGuard
from sealflow.service.testing.stand_ins import Answer, Call, StandIn, as_parts, as_reply, request_arguments

MODEL = "model"


@dataclass
class Crash:
    """A crash that the test has asked for, at the `call`-th time that a run comes to this point."""

    moment: str
    step: str
    call: int


class Script:
    """What the test has set up, and what its runs have done. It outlives a crash."""

    def __init__(self, allow_hosts: Collection[str]) -> None:
        self.stand_ins: dict[tuple[Kind, str], StandIn] = {}
        self.crashes: list[Crash] = []
        self.calls: list[Call] = []
        self.faults: list[AssertionError] = []
        """Mistakes that fail the test, even if the flow handles the failure of the node."""
        self.network = NetworkGuard(allow_hosts, self.refuse)

    def refuse(self, cause: str) -> NodeError:
        self.faults.append(AssertionError(cause))
        return NodeError(cause, permanent=True)

    def crashes_at(self, moment: str, call: Call) -> bool:
        for crash in self.crashes:
            if crash.moment == moment and is_named(call, crash.step):
                crash.call -= 1
                if not crash.call:
                    self.crashes.remove(crash)
                    return True
        return False


def is_named(call: Call, name: str) -> bool:
    """A request is named by its URL, with or without its method and its query. `*` stands for any text."""
    if call.kind != "http":
        return call.name == name
    pattern = "(?:[A-Z]+ )?" + ".*".join(map(re.escape, name.split("*"))) + r"/?(?:\?.*)?"
    return bool(re.fullmatch(pattern, call.name))


class Interceptor:
    """That of one life of the worker, which ends when it has called `on_crash`."""

    def __init__(self, script: Script, on_crash: Callable[[], None]) -> None:
        self.has_crashed = False
        self.is_closing = False
        self._script = script
        self._on_crash = on_crash
        self._in_flight: dict[object, tuple[Attempt | None, Kind, asyncio.Task[Any]]] = {}

    @property
    def attempts(self) -> set[Attempt]:
        return {attempt for attempt, _, _ in self._in_flight.values() if attempt}

    @property
    def tasks(self) -> list[asyncio.Task[Any]]:
        """The tasks of the calls that are in flight, and of the nodes that have no such call to wait for."""
        calling = {attempt for attempt, kind, _ in self._in_flight.values() if kind != "node"}
        return [task for attempt, kind, task in self._in_flight.values() if kind != "node" or attempt not in calling]

    async def __call__(self, kind: Kind, target: Any, given: Any, real: Answer) -> Any:
        attempt = cast(Attempt | None, CURRENT.get((None, ""))[0])
        call, stand_in = getattr(self, f"_{kind}")(target, given, attempt)
        if attempt:
            told = attempt.call_context()
            call.run_id, call.node_id, call.idempotency_key = told.run_id, told.node_id, told.idempotency_key
        # A node that is named after its tool is one step, and not two.
        is_step = kind != "node" or stand_in or getattr(given, "tool", None) != call.name
        self._script.network.apply()
        self._in_flight[key := object()] = attempt, kind, cast(asyncio.Task[Any], asyncio.current_task())
        try:
            if self.has_crashed or (is_step and self._script.crashes_at("before", call)):
                if attempt and kind == "node" and not self.has_crashed:
                    # Such a node may commit only as it acts, and this crash is not meant to lose earlier results.
                    await attempt.host.committed()
                await self._die()
            if kind != "node" or stand_in:
                self._script.calls.append(call)
            result = await (self._checked(stand_in) if stand_in else real())
            if self.has_crashed or (is_step and self._script.crashes_at("after", call)):
                await self._die()
            return result
        finally:
            del self._in_flight[key]

    def crash(self) -> None:
        if not self.has_crashed:
            self.has_crashed = True
            self._on_crash()

    async def _die(self) -> NoReturn:
        self.crash()
        if not self.is_closing:
            await asyncio.Event().wait()
        raise asyncio.CancelledError

    async def _checked(self, stand_in: Answer) -> Any:
        try:
            return await stand_in()
        except AssertionError as error:
            self._script.faults.append(error)
            raise

    # Each of these describes a call, and gives what answers it in place of the real thing.

    def _tool(self, tool: Any, arguments: dict[str, Any], _attempt: Attempt) -> tuple[Call, Answer | None]:
        stand_in = self._script.stand_ins.get(("tool", tool.name))
        return Call("tool", tool.name, arguments), stand_in and partial(stand_in, **arguments)

    def _node(self, kind: NodeType, _settings: Any, attempt: Attempt) -> tuple[Call, Answer | None]:
        call = Call("node", attempt.activation.node.id, {})
        if not (stand_in := self._script.stand_ins.get(("node", call.name))):
            return call, None
        if kind.kind != "effect":
            raise self._script.refuse(f"node '{call.name}' is no effect, so it cannot be mocked: replay recomputes it")
        call.arguments["input"] = attempt.input
        return call, partial(stand_in, attempt.input)

    def _model(self, model: Any, prompt: Prompt, attempt: Attempt) -> tuple[Call, Answer | None]:
        text, node_id = transcript(prompt.messages), attempt.activation.node.id
        call = Call("model", MODEL, {"model": model.model, "prompt": text, "tools": [one.name for one in prompt.tools]})
        stand_ins = self._script.stand_ins
        if not (stand_in := stand_ins.get(("model", node_id)) or stand_ins.get(("model", ""))):
            if self._script.network.allowed:
                return call, None
            raise self._script.refuse(f"node '{node_id}' asks a model: give its answer with `mock_model`")

        async def answer() -> Any:
            return as_parts(await stand_in(text))

        return call, answer

    def _http(self, request: Request, url: URL, _attempt: Attempt | None) -> tuple[Call, Answer | None]:
        call = Call("http", f"{request.method.upper()} {url}", request_arguments(request, url))
        latest_first = reversed(self._script.stand_ins.items())
        found = (stand_in for (kind, name), stand_in in latest_first if kind == "http" and is_named(call, name))
        if not (stand_in := next(found, None)):
            if url.host in self._script.network.allowed:
                return call, None
            raise self._script.refuse(f"nothing answers {call.name}: use `mock_http`, or add its host to `allow_hosts`")

        async def answer() -> Any:
            return as_reply(await stand_in(call.arguments), url)

        return call, answer
