"""All that Temporal is told about a run: ids, node names, counts and times, and never its data."""

from dataclasses import dataclass, field

LOCAL_SECONDS = 1.0
"""After this long, a local activity returns, and a regular one takes over."""


@dataclass(frozen=True)
class Frontier:
    """What a run needs next from its workflow: steps to start, a timer to set, or its outcome."""

    seq: int
    """How many events the journal had. The workflow keeps the newest frontier that it has seen."""
    steps: dict[str, str] = field(default_factory=dict)
    """The steps that have work, each with the node that its activity is named for."""
    wake_at: float | None = None
    """The run's next deadline, in seconds since the epoch."""
    outcome: str | None = None
    queues: dict[str, str] = field(default_factory=dict)
    """The Temporal task queue of each step that does not run on its workflow's."""


@dataclass(frozen=True)
class StepRequest:
    """What one activity is to do."""

    tenant: str
    run_id: str
    seq: int
    """The highest `seq` that the workflow has seen. A shorter journal was rolled back."""
    step: str | None = None
    """The step to work on, or None to ask only for the frontier."""
    local_seconds: float | None = None
    """For a local activity: the seconds after which it returns, although the step goes on."""


def temporal_name(name: str) -> str:
    """A flow's or node's name, as a workflow or activity type that fits the server's columns of 255 bytes."""
    printable = name if name.isprintable() else "".join(filter(str.isprintable, name))
    return printable.lstrip("_").encode()[:100].decode(errors="ignore") or "flow"
