"""Shortens a chat that has outgrown its model's window."""

from dataclasses import replace

from sealflow.activities.model_messages import Earlier, Prompt, Said


def without_oldest_turns(prompt: Prompt) -> Prompt | None:
    """The prompt less the older half of its chat's earlier turns, or None if it has none to spare."""
    messages = list(prompt.messages)
    earlier = [index for index, message in enumerate(messages) if isinstance(message, Earlier)]
    if not earlier:
        return None
    # What is left must begin with the user, whose latest message may itself be the last of these.
    starts = [
        index
        for index, message in enumerate(messages[: earlier[-1] + 2])
        if index > earlier[0] and isinstance(message, Said) and message.role == "user"
    ]
    return replace(prompt, messages=messages[: earlier[0]] + messages[starts[len(starts) // 2] :]) if starts else None
