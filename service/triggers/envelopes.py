"""What a run is told of a delivery beside its body: the query and the sender's own headers, less credentials."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from sealflow.activities.masking.credentials import credentials_in
from sealflow.service.triggers.bodies import grouped

_OF_THE_WAY = re.compile(
    r"host|connection|keep-alive|te|trailer|upgrade|expect|via|forwarded|referer|accept(-encoding)?|transfer-encoding"
    r"|content-(length|encoding)|x-real-ip|x-(forwarded|original|envoy|amzn-oidc|ms-client-principal|goog-iap)(-.*)?"
)
"""Headers that describe the connection, or that a proxy in front of the server adds."""
_CREDENTIAL_HEADER = re.compile(
    r"auth(?!or(?!i[sz]))|cookie|signature|hmac|secret|token|passw|credential|jwt|assertion|session|apikey"
    r"|(?<!idempotency)[-_](key|sig|hash|digest)$"
)
_CREDENTIAL_PARAMETER = re.compile(r"(?i)token|secret|password|auth|authorization|jwt|sig|signature|hmac")


def envelope(query: bytes, headers: Iterable[tuple[bytes, bytes]], *hidden: str | None) -> dict[str, Any]:
    """Return `query` and `headers`. Nothing is kept that holds one of the `hidden` texts, under whatever name."""

    def is_shown(name: str, value: str) -> bool:
        return not any(text and text in f"{name}={value}" for text in hidden) and not any(credentials_in({name: value}))

    asked = parse_qsl(_text(query), keep_blank_values=True, errors="backslashreplace")
    sent = ((_text(name).lower(), _text(value)) for name, value in headers)
    own = grouped(
        (name, value)
        for name, value in sent
        if not (_OF_THE_WAY.fullmatch(name) or _CREDENTIAL_HEADER.search(name)) and is_shown(name, value)
    )
    return {
        "query": grouped(pair for pair in asked if not _CREDENTIAL_PARAMETER.fullmatch(pair[0]) and is_shown(*pair)),
        "headers": {name: value if isinstance(value, str) else ", ".join(value) for name, value in own.items()},
    }


def _text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")
