"""Parses the body that a sender posted into a run's input."""

import zlib
from base64 import b64encode
from collections.abc import Iterable, Mapping
from email import message_from_bytes
from email.message import EmailMessage
from email.policy import HTTP
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from sealflow.activities.text_encodings import Undecodable, decode_sent
from sealflow.flows.documents import parse_json
from sealflow.flows.errors import Invalid, Problem
from sealflow.flows.limits import Limits
from sealflow.flows.values import LARGE_BYTES
from sealflow.supervision.large_values import aside_if

_FORM = "application/x-www-form-urlencoded"
_COMPRESSED = ("gzip", "x-gzip", "deflate")


async def read_delivery(body: bytes, headers: Mapping[str, str], limits: Limits) -> Any:
    """Read the body of a delivery or a callback, which may be large or compressed."""
    is_compressed = headers.get("content-encoding", "").strip().lower() in _COMPRESSED

    def read() -> Any:
        return read_body(_inflated(body, limits) if is_compressed else body, headers.get("content-type", ""), limits)

    return await aside_if(is_compressed or len(body) > LARGE_BYTES, read)


def _inflated(body: bytes, limits: Limits) -> bytes:
    # These window bits accept the headers of gzip and of zlib.
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        data = inflater.decompress(body, limits.webhook_bytes + 1)
        limits.check("webhook_bytes", len(data), "the size in bytes of the body so far, decompressed,")
        if body and (not inflater.eof or inflater.unused_data):
            raise zlib.error("it is not one whole stream")
    except zlib.error as error:
        cause, fix = f"the body cannot be decompressed: {error}", "send it as its Content-Encoding says"
        raise Invalid(Problem("UNREADABLE", cause, fix)) from None
    return data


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
        charset = message_from_bytes(head).get_content_charset()
        if media_type == _FORM:
            # Latin-1 keeps each byte, so that escaped and plain ones are then decoded together.
            written = parse_qsl(body.decode("latin-1"), keep_blank_values=True, encoding="latin-1")
            text = partial(decode_sent, charset=charset, media_type=media_type)
            pairs = [(text(name.encode("latin-1")), text(value.encode("latin-1"))) for name, value in written]
            return _form(pairs, limits)
        return decode_sent(body, charset, media_type)
    except (ValueError, LookupError) as error:
        fix = "send JSON, a form or text, and name its charset unless it is UTF-8"
        raise Invalid(Problem("UNREADABLE", f"the body cannot be read as text: {error}", fix)) from None


def _fields(message: EmailMessage) -> Iterable[tuple[str, Any]]:
    if not message.is_multipart() or message.defects:
        raise ValueError("its parts do not follow its boundary")
    for part in message.iter_parts():
        name, content = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
        if not (isinstance(name, str) and isinstance(content, bytes)):
            raise ValueError("one of its parts is not a named field")
        try:
            yield name, decode_sent(content, part.get_content_charset(), part.get_content_type())
        except Undecodable:
            if (filename := part.get_filename()) is None:
                raise
            yield name, {"name": filename, "mimeType": part.get_content_type(), "base64": b64encode(content).decode()}


def grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """An object of these members, in which a repeated name has a list."""
    values: dict[str, list[Any]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: repeated[0] if len(repeated) == 1 else repeated for name, repeated in values.items()}


def _form(pairs: Iterable[tuple[str, Any]], limits: Limits) -> Any:
    form = grouped(pairs)
    # GitHub and Slack wrap their JSON in a form with this one field.
    if len(form) == 1 and isinstance(payload := form.get("payload"), str) and payload.startswith("{"):
        return parse_json(payload, "the form's payload", limits)
    return form
