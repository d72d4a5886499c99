"""Takes a conversation's turns in order.

A turn's `execution_start` holds the history and the variables that it begins with. So it replays offline, and the
next turn needs nothing but its journal.
"""

import asyncio
import uuid
from dataclasses import dataclass, field, replace
from typing import Any, cast
from weakref import WeakValueDictionary

from pydantic import Field

from sealflow.activities.engine.folding import Folded
from sealflow.flows.checks.inputs import schema_errors
from sealflow.flows.errors import Conflict
from sealflow.flows.model import Flow
from sealflow.flows.placeholders import refuse_coincidences
from sealflow.flows.scheduler.codes import RunStatus
from sealflow.flows.triggers.config import TRIAL
from sealflow.flows.values import as_text, encode
from sealflow.service.access.callers import Caller, check_identifier
from sealflow.service.audit.large_reads import turn_to_read
from sealflow.service.loading.versions import compiled
from sealflow.service.replies.chat import ChatTurn
from sealflow.service.runs.options import Options
from sealflow.service.runs.runtime import Runtime
from sealflow.service.saved_flows.starting import origin_of
from sealflow.store.removal.derived_runs import ErasedMeanwhile, Source
from sealflow.store.runs.conversations import Conversations, Turn, TurnTaken
from sealflow.store.runs.records import RunRecord
from sealflow.store.saved_flows.versions import SavedFlow

_HISTORY_TURNS = 20
_HISTORY_BYTES = 1024 * 1024
_queues: WeakValueDictionary[tuple[str, ...], asyncio.Lock] = WeakValueDictionary()
"""A lock per conversation, which keeps concurrent turns in order. The store settles races between processes."""


@dataclass(frozen=True)
class Memory:
    """What a turn hands to the next."""

    history: list[dict[str, str]] = field(default_factory=list)
    variables: dict[str, Any] = field(default_factory=dict)
    source: Source | None = None
    """The run from which the history and the variables were read."""


@dataclass(frozen=True)
class Exchange:
    """One turn's message and reply, and the memory that it hands to the next turn."""

    run: RunRecord
    message: str | None
    reply: str | None
    error: str | None
    memory: Memory


@dataclass(frozen=True)
class UserTurn:
    """What a user sends to begin a turn."""

    message: str
    inputs: dict[str, Any] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    """`user_name` and `user_real_name`, where the client knows them."""
    transcript: str | None = None
    opening: Memory = field(default_factory=Memory)
    """What a new conversation begins with."""
    run_id: str | None = None
    request_facts: dict[str, str] = field(default_factory=dict)


class Message(Options):
    message: str = Field(min_length=1)
    conversation_id: str | None = Field(None, description="Any id of your choosing. Without one, a new conversation.")
    input: dict[str, Any] = Field({}, description="Further inputs of Start.")
    user_name: str | None = Field(None, max_length=200)
    user_real_name: str | None = Field(None, max_length=200)

    def conversation(self) -> str:
        return check_identifier(self.conversation_id or str(uuid.uuid4()), "a conversation's id")

    def user_turn(self) -> UserTurn:
        names = self.model_dump(include={"user_name", "user_real_name"}, exclude_none=True)
        return UserTurn(self.message, self.input, names)


def reply_in(output: Any) -> str:
    """Return a run's output as a reply: End's `reply`, or else a model's text or the only text, or else all of it."""
    if isinstance(output, dict):
        names = list(output) if len(output) == 1 else ["reply", "content"]
        output = next((output[name] for name in names if isinstance(output.get(name), str)), output)
    return as_text(output)


class Chat:
    """One person's conversations with one flow. `end_user` tells apart the people behind one credential."""

    def __init__(
        self, runtime: Runtime, caller: Caller, saved_flow: SavedFlow, end_user: str | None, trial: bool
    ) -> None:
        if caller.is_operator and caller.user_id is None:
            caller, end_user = replace(caller, user_id=end_user), None
        self._runtime, self._caller, self.saved_flow, self._trial = runtime, caller, saved_flow, trial
        owner = encode([caller.user_id, end_user, trial]).decode()
        self.store = Conversations(runtime.services.database, caller.tenant, saved_flow.id, owner)

    async def exchange(self, turn: Turn) -> Exchange:
        """Read a turn from its journal. A turn that has not completed hands on the memory that it was given."""
        services = self._runtime.services
        run = await services.runs.get(self._caller.tenant, turn.run_id)
        if run.fault:
            return Exchange(run, None, None, run.fault, Memory())
        source = await Source.of(services.database, run)
        async with turn_to_read(services, run):
            state = (await Folded.load(services, run)).state
        state.release()
        start, ending, reply = state.start, state.ending or {}, None
        history, variables = start.get("history", []), start.get("variables", {})
        history_seqs, variable_seqs = {0}, {0}
        cause = start.get("triggerData", {})
        message, history = cause.get("message"), history if cause.get("input") else history[:-1]
        if state.status == "completed" and message is not None and "output" in ending:
            reply, root = reply_in(ending["output"]), state.progress.root
            history = [*history, {"role": "user", "content": message}, {"role": "assistant", "content": reply}]
            kept = {name: root.slots[name] for name in root.flow.chat_variables if name in root.slots}
            variables = {name: slot.value for name, slot in kept.items()}
            history_seqs, variable_seqs = {0, ending["seq"]}, {slot.seq for slot in kept.values()}
            variable_seqs |= state.progress.appended_to
        history, variables = [] if turn.context_cleared else history, {} if turn.variables_cleared else variables
        copied = {*(history_seqs if history else ()), *(variable_seqs if variables else ())}
        memory = Memory(history, variables, source._replace(seqs=copied))
        return Exchange(run, message, reply, ending.get("error"), memory)

    async def describe(self, turn: Turn) -> ChatTurn:
        exchange = await self.exchange(turn)
        return {
            "conversation_id": turn.conversation,
            "turn": turn.number,
            "execution_id": turn.run_id,
            "status": cast(RunStatus, exchange.run.status),
            "message": exchange.message,
            "reply": exchange.reply,
            "error": exchange.error,
            "started_at": exchange.run.started_at,
        }

    async def say(self, conversation: str, user_turn: UserTurn) -> tuple[Turn, RunRecord]:
        """Start the next turn, once the one before it has ended. The same `run_id` again joins that turn."""
        runs = self._runtime.services.runs
        async with _queues.setdefault((*self.store.key, conversation), asyncio.Lock()):
            while True:
                run = await runs.find(self._caller.tenant, user_turn.run_id) if user_turn.run_id else None
                try:
                    run = run or await self._start(conversation, user_turn)
                except TurnTaken:
                    continue
                except ErasedMeanwhile:
                    user_turn = replace(user_turn, opening=Memory())
                    continue
                if turn := await self.store.of_run(run.key):
                    return turn, run
                raise Conflict("that idempotency key belongs to a run outside these conversations: use another")

    async def _start(self, conversation: str, user_turn: UserTurn) -> RunRecord:
        runtime, memory = self._runtime, user_turn.opening
        if last := await self.store.last(conversation):
            before = await runtime.services.runs.get(self._caller.tenant, last.run_id)
            await runtime.adopt(before)
            if not (await runtime.wait(before)).ended_at:
                raise Conflict(f"the last turn, run '{before.id}', is {before.status}: answer it or cancel it first")
            # The conversation may have been cleared while that turn ran.
            memory = (await self.exchange(await self.store.of_run(before.key) or last)).memory
        flow, number = compiled(self.saved_flow, runtime.services), last.number + 1 if last else 1
        run_id, history = user_turn.run_id or str(uuid.uuid4()), _recent(memory.history)
        name, variables = _message_input(flow, user_turn.inputs), variables_for(flow, memory.variables)
        refuse_coincidences(encode([history, variables]), "the conversation", "clear it")
        origin = origin_of(
            self.saved_flow,
            TRIAL if self._trial else "chat",
            run_id,
            [
                self.store.add(conversation, number, run_id, user_turn.transcript),
                *([memory.source.link_derived_run(run_id)] if memory.source else ()),
            ],
            system={"conversation_id": conversation, **user_turn.names},
            triggerData={"conversationId": conversation, "turn": number, "message": user_turn.message, "input": name},
            history=history if name else [*history, {"role": "user", "content": user_turn.message}],
            variables=variables,
            **user_turn.request_facts,
        )
        return await runtime.start(
            self._caller, flow, user_turn.inputs | ({name: user_turn.message} if name else {}), origin
        )


def _message_input(flow: Flow, given: dict[str, Any]) -> str | None:
    """Return the name of the input that takes the message. With None, the message is appended to the history."""
    if not flow.closed:
        return "message"
    return next((declared.name for declared in flow.inputs if declared.required and declared.name not in given), None)


def variables_for(flow: Flow, kept: dict[str, Any]) -> dict[str, Any]:
    """Return the flow's chat variables. A value kept by an earlier version is used only if it still fits the type."""
    return {
        name: kept[name] if name in kept and not schema_errors(declared.schema, kept[name]) else declared.initial
        for name, declared in flow.chat_variables.items()
    }


def _recent(history: list[dict[str, str]]) -> list[dict[str, str]]:
    recent = history[-2 * _HISTORY_TURNS :]
    while len(recent) > 2 and len(encode(recent)) > _HISTORY_BYTES:
        recent = recent[2:]
    return recent
