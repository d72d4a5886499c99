"""The events and callbacks among what a run waits for. Nobody at the terminal can answer them."""

from collections.abc import Sequence

from sealflow.cli.output import say
from sealflow.cli.progress import awaited_text
from sealflow.service.replies.requests import AnyRequest
from sealflow.service.replies.triggers import Awaited


def requests_among(waiting: Sequence[Awaited]) -> list[AnyRequest]:
    return [one for one in waiting if one["kind"] == "approval" or one["kind"] == "input"]


def show_events(waiting: Sequence[Awaited]) -> None:
    for one in waiting:
        if one["kind"] == "event" or one["kind"] == "callback":
            say(f"{one['nodeId']}: waits for {awaited_text(one['event'], one['correlationKey'], one['expiresAt'])}")
