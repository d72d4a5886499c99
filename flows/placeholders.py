"""What events and pure nodes hold in place of a secret value: `[secret:NAME:HEX]`.

NAME says what the value is, for a reader. HEX is a keyed digest, by which an effect of the same run finds the value.
"""

import re

OPENING = "[secret:"
PLACEHOLDER = re.compile(r"\[secret:([A-Za-z0-9_.-]{1,64}):([0-9a-f]{32})\]")
_IN_BYTES = re.compile(PLACEHOLDER.pattern.encode())
_CREDENTIAL = re.compile(
    rb"(?i)token|secret|password|jwt|session|cookie|auth(?!or\b)|credential|(?:api|access|private).?key"
)


def placeholders_in(data: bytes) -> set[str]:
    return {found[0].decode() for found in _IN_BYTES.finditer(data)}


def without_ids(data: bytes) -> bytes:
    """`data` without the HEX of its placeholders, which then stand for nothing."""
    return _IN_BYTES.sub(rb"[secret:\1]", data)


def without_credential_ids(data: bytes) -> bytes:
    """So that a fresh token equals the one that it replaces, while an account number keeps its identity."""
    return _IN_BYTES.sub(lambda found: without_ids(found[0]) if _CREDENTIAL.search(found[1]) else found[0], data)
