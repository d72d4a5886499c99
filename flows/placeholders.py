"""What events and pure nodes hold in place of a secret value: `[secret:NAME:HEX]`.

NAME says what the value is, for a reader. HEX is a keyed digest, by which an effect of the same run finds the value.

A **coincidence** is data that equals a short secret. Only its HEX begins with `c`, so that replay, which has no
values, can tell the nodes that computed with one.
"""

import re

from sealflow.flows.errors import Conflict

OPENING = "[secret:"
PLACEHOLDER = re.compile(r"\[secret:([A-Za-z0-9_.-]{1,64}):([0-9a-f]{32})\]")
COINCIDENCE_DIGIT = "c"
_COINCIDENCE = re.compile(rf"\[secret:([A-Za-z0-9_.-]{{1,64}}):{COINCIDENCE_DIGIT}[0-9a-f]{{31}}\]".encode())
_IN_BYTES = re.compile(PLACEHOLDER.pattern.encode())
_CREDENTIAL = re.compile(
    rb"(?i)token|secret|password|jwt|session|cookie|auth(?!or\b)|credential|(?:api|access|private).?key"
)


def placeholders_in(data: bytes) -> set[str]:
    return {found[0].decode() for found in _IN_BYTES.finditer(data)}


def coincidence_in(data: bytes) -> str | None:
    """The secret's name in the first placeholder of a coincidence, if there is one."""
    return found[1].decode() if (found := _COINCIDENCE.search(data)) else None


def refuse_coincidences(data: bytes, subject: str, remedy: str) -> None:
    """For what a run begins with. The placeholder of another run would be taken there for the value itself."""
    if name := coincidence_in(data):
        cause = f"{subject} holds a value that an earlier run masked, as it equals the secret '{name}'"
        raise Conflict(f"{cause}: {remedy}, and make that secret 12 characters or longer")


def without_ids(data: bytes) -> bytes:
    """`data` without the HEX of its placeholders, which then stand for nothing."""
    return _IN_BYTES.sub(rb"[secret:\1]", data)


def without_credential_ids(data: bytes) -> bytes:
    """Remove the HEX from placeholders of credentials only.

    A renewed token then equals the one that it replaces, while an account number keeps its identity.
    """
    return _IN_BYTES.sub(lambda found: without_ids(found[0]) if _CREDENTIAL.search(found[1]) else found[0], data)
