"""Every event that a run can have, with its fields. Nothing else can be appended, and so nothing else is signed.

A field is public unless it is `Private`. Public fields hold only the engine's ids, counts and times, and names that
the flow declares: they are neither masked nor redacted, and control flow depends on them alone. Whatever a person, a
tool or a model wrote is private.

An event is a plain dict, both as it is written and as it is read back. docs/reference/events.md and the dashboard's
types are generated from these classes and their docstrings.
"""

from sealflow.flows.scheduler.events.calls import CallEvent
from sealflow.flows.scheduler.events.forks import ForkEvent
from sealflow.flows.scheduler.events.nodes import NodeEvent
from sealflow.flows.scheduler.events.people import PeopleEvent
from sealflow.flows.scheduler.events.runs import RunEvent
from sealflow.flows.scheduler.events.undo import UndoEvent
from sealflow.flows.scheduler.events.waits import WaitEvent

AnyEvent = RunEvent | ForkEvent | NodeEvent | CallEvent | WaitEvent | PeopleEvent | UndoEvent
