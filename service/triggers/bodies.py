"""Parses the body that a sender posted into a run's input."""

from collections.abc import Iterable
from email import message_from_bytes
from email.message import EmailMessage
from email.policy import HTTP
from typing import Any
from urllib.parse import parse_qsl

from sealflow.flows.documents import parse_json
from sealflow.flows.errors import Invalid, Problem
from sealflow.flows.limits import Limits

_FORM = "application/x-www-form-urlencoded"


def read_body(body: bytes, content_type: str, limits: Limits) -> Any:
    """Parse JSON as JSON, a form as an object, and anything else as text."""
    media_type = content_type.partition(";")[0].strip().lower()
    if not body.strip():
        return {}
    # curl labels what it sends as a form unless it is told otherwise, and other clients as bytes.
    unlabelled = media_type in ("", _FORM, "application/octet-stream")
    if media_type.endswith("json") or (unlabelled and body.lstrip()[:1] in b"{["):
        return parse_json(body, "the body", limits)
    head = f"Content-Type: {content_type}\r\n\r\n".encode("latin-1")
    try:
        if media_type == "multipart/form-data":
            return _form(_fields(message_from_bytes(head + body, policy=HTTP)), limits)
        charset = message_from_bytes(head).get_content_charset("utf-8")
        if media_type == _FORM:
            pairs = parse_qsl(body.decode(charset), keep_blank_values=True, encoding=charset, errors="strict")
            return _form(pairs, limits)
        return body.decode(charset)
    except (ValueError, LookupError) as error:
        fix = "send JSON, a form or text, and name its charset unless it is UTF-8"
        raise Invalid(Problem("UNREADABLE", f"the body cannot be read as text: {error}", fix)) from None


def _fields(message: EmailMessage) -> Iterable[tuple[str, str]]:
    if not message.is_multipart() or message.defects:
        raise ValueError("its parts do not follow its boundary")
    for part in message.iter_parts():
        name, content = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
        if not (isinstance(name, str) and isinstance(content, bytes)):
            raise ValueError("one of its parts is not a named field")
        yield name, content.decode(part.get_content_charset("utf-8"))


def _form(pairs: Iterable[tuple[str, str]], limits: Limits) -> Any:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    # GitHub and Slack wrap their JSON in a form with this one field.
    if list(values) == ["payload"] and len(values["payload"]) == 1 and values["payload"][0].startswith("{"):
        return parse_json(values["payload"][0], "the form's payload", limits)
    return {name: repeated[0] if len(repeated) == 1 else repeated for name, repeated in values.items()}
