"""The formats of the unit keys that more than one module makes or reads.

Open runs and traces hold these keys, and a node finds its finished work by them. With another format, a run that
resumes after an upgrade would do that work again. So none may change.
"""

from collections.abc import Iterable

from sealflow.flows.scheduler.effect_tracker import ITEMS_UNIT

ITEMS = ITEMS_UNIT
"""The scopes of a loop, one for each item."""
FALLBACK = "fallback node"
"""The scope of a failed node's fallback."""
WHOLE_NODE = "tool"
"""Stands for the key of a call that is a node's whole work, in its sign-off."""
NODE = "node"
"""Stands for the key of a node's execution as a whole, in its approvals."""
SIGN_OFF = "sign-off"
"""Begins the key of the request for a call's approval."""


def sign_off(call: str) -> str:
    return f"{SIGN_OFF} {call}"


def policy_approval(call: str, number: int) -> str:
    """One of the requests that a tenant's policy has made for a call, from 1."""
    return f"{sign_off(call)} {number}"


def only_call(begun: Iterable[str]) -> str:
    """The call that is a node's whole work, and that may not be repeated.

    An earlier release numbered it by the node's failures, so an open run may have it under any number.
    """
    return next((key for key in begun if key.startswith("once ")), "once 0")


def inside(call: str, name: str) -> str:
    """A unit that is opened while a call runs. Outside any call, `call` is empty."""
    return f"{call} {name}".lstrip()


def agent_prefix(agent: str) -> str:
    """Begins the key of everything that an agent does."""
    return f"{agent}/"


def agent_turn(agent: str, number: int) -> str:
    return f"{agent_prefix(agent)}{number}"


def tool_call(turn: str, number: int) -> str:
    """One of the calls that a model asked for in a turn."""
    return f"{turn}.{number}"


def model_request(turn: str, number: int, failures: int = 0) -> str:
    """One try at a model's turn, from 1. With the node's `failures`, a retry of the node asks again."""
    return f"{turn}~{failures}#{number}" if failures else f"{turn}#{number}"
