"""Writes a JSON value as the body that a content type calls for."""

from base64 import b64decode
from collections.abc import Iterator
from email.message import Message
from hashlib import sha256
from typing import Any
from urllib.parse import urlencode

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.files import is_inline, media_type
from sealflow.flows.values import as_text, encode

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_LINES = ("ndjson", "jsonl", "jsonlines", "json-lines")
_IN_A_NAME = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})
"""How browsers escape the name of a field or a file."""


def kind_of(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_lines(kind: str) -> bool:
    return kind.endswith(_LINES)


def encode_value(value: Any, content_type: str) -> tuple[bytes, str]:
    """The body, and its content type, to which a multipart body adds its boundary."""
    kind = kind_of(content_type)
    if kind in (FORM, MULTIPART) and not isinstance(value, dict):
        raise NodeError(f"a body of the type {kind} must be an object of fields, or text", permanent=True)
    if kind == FORM:
        fields = [
            (encode_text(name, content_type), encode_text(as_text(one), content_type)) for name, one in pairs(value)
        ]
        return urlencode(fields).encode(), content_type
    if kind == MULTIPART:
        return _multipart(value)
    if is_lines(kind):
        return b"".join(encode(item) + b"\n" for item in (value if isinstance(value, list) else [value])), content_type
    if kind.endswith("xml"):
        raise NodeError(f"a body of the type {kind} must be text: write the XML, with templates in it", permanent=True)
    return encode_text(encode(value).decode(), content_type), content_type


def encode_text(text: str, content_type: str) -> bytes:
    """Text in the charset that its content type names."""
    header = Message()
    header["Content-Type"] = content_type
    charset = header.get_content_charset() or "utf-8"
    try:
        return text.encode(charset)
    except (LookupError, UnicodeError) as error:
        cause = f"the body cannot be written in {charset}, which its Content-Type names: {error}"
        raise NodeError(cause, permanent=True) from None


def pairs(value: Any, name: str = "", *, with_files: bool = False) -> Iterator[tuple[str, Any]]:
    """A list repeats its name, an object's members are `name[member]`, and null is left out."""
    if isinstance(value, dict) and not (name and with_files and is_inline(value)):
        for member, inner in value.items():
            yield from pairs(inner, f"{name}[{member}]" if name else member, with_files=with_files)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            is_record = isinstance(item, dict) and not (with_files and is_inline(item))
            yield from pairs(item, f"{name}[{index}]" if is_record else name, with_files=with_files)
    elif value is not None:
        yield name, value


def _content_of(file: dict[str, Any]) -> bytes:
    """The bytes of a file that is written out."""
    try:
        return b64decode(file["base64"], validate=True) if "base64" in file else bytes(file["text"].encode())
    except ValueError as error:
        raise NodeError(f"the file '{file['name']}' is not in base64: {error}", permanent=True) from None


def _multipart(fields: dict[str, Any]) -> tuple[bytes, str]:
    parts = [_part(name, value) for name, value in pairs(fields, with_files=True)]
    # No content can hold its own digest, and every try sends the same bytes.
    boundary = sha256(b"".join(parts)).hexdigest().encode()
    body = b"".join(b"--%b\r\n%b\r\n" % (boundary, part) for part in parts) + b"--%b--\r\n" % boundary
    return body, f"{MULTIPART}; boundary={boundary.decode()}"


def _part(name: str, value: Any) -> bytes:
    head = f'Content-Disposition: form-data; name="{name.translate(_IN_A_NAME)}"'
    if not isinstance(value, dict):
        return f"{head}\r\n\r\n{as_text(value)}".encode()
    kind = media_type(value["name"], value.get("mimeType")).translate(_IN_A_NAME)
    head += f'; filename="{value["name"].translate(_IN_A_NAME)}"\r\nContent-Type: {kind}\r\n\r\n'
    return head.encode() + _content_of(value)
