"""LangGraph's checkpointer over the journal. Each change is a record, and reads are served from their sum in memory."""

from collections.abc import Iterable, Sequence
from functools import partial
from threading import RLock
from typing import Any, NamedTuple, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, Checkpoint, CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME
from langgraph.types import Interrupt

from sealflow.activities.langgraph.deltas import applied, delta
from sealflow.activities.langgraph.records import Records
from sealflow.activities.langgraph.serializing import dump, load

_ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id")


class _Dumped(NamedTuple):
    value: Any


class _AsJson:
    """Leaves values as JSON in memory, where the versions of a channel share their items."""

    def dumps_typed(self, value: Any) -> tuple[str, Any]:
        return "json", value.value if isinstance(value, _Dumped) else dump(value, id)

    def loads_typed(self, data: tuple[str, Any]) -> Any:
        return load(data[1])


class _Asker(NamedTuple):
    """The task that called `interrupt()`, with the answers that it had by then."""

    config: RunnableConfig
    task_id: str
    answers: list[Any]


class Checkpoints(InMemorySaver):
    """The sum of a graph's records."""

    def __init__(self, records: Iterable[Any]) -> None:
        super().__init__(serde=_AsJson())
        self._latest: dict[tuple[str, ...], Any] = {}
        self._askers: dict[str, _Asker] = {}
        self.thread_id: str | None = None
        """The thread of the first checkpoint."""
        self.interrupts: list[Interrupt] = []
        """What the graph has stopped for, if it has done nothing since."""
        for record in records:
            self._apply(record)

    def latest_checkpoints(self) -> list[CheckpointTuple]:
        """The last checkpoint of the graph, and that of each run of a subgraph."""
        addresses = [[thread, namespace, ""] for thread, spaces in self.storage.items() for namespace in spaces]
        return [latest for at in addresses if (latest := self.get_tuple(_config_of(at)))]

    def _base(self, at: list[Any], kind: str, name: str) -> Any:
        """A subgraph's first value is compared with the last of its name anywhere, which is often its parent's."""
        return self._latest.get((kind, name, at[1]), self._latest.get((kind, name)))

    def _restored(self, at: list[Any], kind: str, changes: list[tuple[str, Any]]) -> list[tuple[str, _Dumped]]:
        values = [(name, _Dumped(applied(self._base(at, kind, name), change))) for name, change in changes]
        for name, dumped in values:
            self._latest[kind, name, at[1]] = self._latest[kind, name] = dumped.value
        return values

    def _apply(self, record: dict[str, Any]) -> None:
        self.interrupts = load(record["interrupts"]) if "interrupts" in record else []
        match record:
            case {"at": at, "frame": change, "values": changes}:
                frame = load(self._restored(at, "frame", [("", change)])[0][1].value)
                values = dict(self._restored(at, "values", [*changes.items()]))
                checkpoint = frame["checkpoint"] | {"channel_values": values}
                super().put(_config_of(at), checkpoint, frame["metadata"], frame["new"])
                self.thread_id = self.thread_id or at[0]
            case {"at": at, "task": [task_id, task_path], "writes": changes}:
                writes = self._restored(at, "writes", [pair for change in changes for pair in change.items()])
                super().put_writes(_config_of(at), writes, task_id, task_path)
                self._note_asker(_config_of(at), task_id, dict(writes))
            case {"deleted": thread_id}:
                super().delete_thread(thread_id)

    def _note_asker(self, config: RunnableConfig, task_id: str, writes: dict[str, _Dumped]) -> None:
        """The tasks around a subgraph write its interrupt too, but later."""
        if INTERRUPT in writes and isinstance(interrupts := load(writes[INTERRUPT].value), list):
            answers = load(writes[RESUME].value) if RESUME in writes else []
            for interrupt in interrupts:
                if isinstance(interrupt, Interrupt):
                    self._askers.setdefault(interrupt.id, _Asker(config, task_id, answers))


class JournalSaver(Checkpoints):
    """The checkpoints of one graph in one run."""

    def __init__(self, records: Records) -> None:
        self._records, self._lock = records, RLock()
        self._dump = partial(dump, conceal=partial(records.values.as_json, subject="a secret"))
        super().__init__(records.read())

    # What LangGraph calls

    def get_next_version(self, current: Any, channel: None) -> Any:
        return (current or 0) + 1

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._lock:
            return super().get_tuple(config)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        at, values = _address_in(config), checkpoint["channel_values"]
        frame = {"checkpoint": checkpoint | {"channel_values": {}}, "metadata": metadata, "new": new_versions}
        with self._lock:
            changed = {name: self._delta(at, "values", name, values[name]) for name in new_versions if name in values}
            self._add("checkpoint", {"at": at, "frame": self._delta(at, "frame", "", frame), "values": changed})
        return _config_of([*at[:2], checkpoint["id"]])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        at = _address_in(config)
        with self._lock:
            changed = [{name: self._delta(at, "writes", name, value)} for name, value in writes]
            self._add("writes", {"at": at, "task": [task_id, task_path], "writes": changed})

    def delete_thread(self, thread_id: str) -> None:
        """The journal keeps what it has. Erasing the run removes that."""
        self._add("delete_thread", {"deleted": thread_id})

    async def aput(self, *arguments: Any, **named: Any) -> RunnableConfig:
        config = self.put(*arguments, **named)
        await self._records.commit()
        return config

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self.put_writes(config, writes, task_id, task_path)
        await self._records.commit()

    async def adelete_thread(self, thread_id: str) -> None:
        self.delete_thread(thread_id)
        await self._records.commit()

    # Interrupts

    async def pause(self, interrupts: Sequence[Interrupt]) -> None:
        self._add("interrupts", {"interrupts": self._dump([*{one.id: one for one in interrupts}.values()])})
        await self._records.commit()

    async def resume(self, answers: Sequence[Any]) -> None:
        """Store an answer to each interrupt, where its task will find it.

        `Command(resume=...)` cannot be repeated after a crash: it would also answer the task's next question.
        """
        for interrupt, answer in zip(self.interrupts, answers, strict=True):
            asker = self._askers[interrupt.id]
            self.put_writes(asker.config, [(RESUME, [*asker.answers, answer])], asker.task_id)
        await self._records.commit()

    # Records

    def _delta(self, at: list[Any], kind: str, name: str, value: Any) -> Any:
        return delta(self._base(at, kind, name), self._dump(value))

    def _add(self, name: str, record: dict[str, Any]) -> None:
        with self._lock:
            self._apply(record)
            self._records.append(name, record)


def _address_in(config: RunnableConfig) -> list[Any]:
    return [config["configurable"].get(name) or "" for name in _ADDRESS]


def _config_of(address: list[Any]) -> RunnableConfig:
    return cast(RunnableConfig, {"configurable": dict(zip(_ADDRESS, address, strict=True))})
