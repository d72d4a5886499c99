"""How code in a sandbox fails, in the same words for every language."""

from sealflow.activities.errors import NodeError
from sealflow.flows.limits import MIB, Limits
from sealflow.flows.scheduler.codes import Reason


class ScriptError(NodeError):
    """The code could not be parsed, or it threw."""


def out_of_time(seconds: float) -> NodeError:
    return NodeError(f"the code timed out after {seconds * 1000:g} ms", reason=Reason.TIMEOUT)


def out_of_memory(limits: Limits) -> NodeError:
    allowed = f"{limits.script_bytes / MIB:g} MiB (SEALFLOW_MAX_SCRIPT_BYTES)"
    return NodeError(f"the code ran out of memory: it may use {allowed}", permanent=True, reason=Reason.LIMIT)
