"""Turns bytes into text by the web's rules, and never into a replacement character."""

from contextlib import suppress

from w3lib.encoding import html_body_declared_encoding, read_bom, resolve_encoding, to_unicode

_REPLACEMENT = "\ufffd"


class Undecodable(ValueError):
    """Bytes that are not text in the encoding that applies to them."""

    def __init__(self, line: int, encoding: str) -> None:
        super().__init__(f"line {line} is not {encoding} text")


def decode_text(data: bytes, label: str | None = None, media_type: str = "") -> str:
    """Decode by the byte-order mark, else the label, else what HTML or XML declares, else as UTF-8.

    Raises Undecodable, or LookupError for a label that neither the web nor Python knows.
    """
    marked, mark = read_bom(data)
    is_markup = "html" in media_type or "xml" in media_type
    encoding = marked or label or (is_markup and html_body_declared_encoding(data)) or "utf-8"
    text = to_unicode(data[len(mark or b"") :], encoding)
    if _REPLACEMENT in text:
        # The character may be in the source, where an earlier program left it.
        written = _REPLACEMENT.encode(resolve_encoding(encoding) or encoding, "ignore")
        if text.count(_REPLACEMENT) > (data.count(written) if written else 0):
            raise Undecodable(text.count("\n", 0, text.index(_REPLACEMENT)) + 1, encoding)
    return text


def known_label(charset: str | None) -> str | None:
    """The label that a server or a sender gave. As in a browser, an unknown one is ignored."""
    with suppress(LookupError, ValueError):
        to_unicode(b"a", charset or "")
        return charset
    return None


def decode_sent(data: bytes, charset: str | None, media_type: str) -> str:
    return decode_text(data, known_label(charset), media_type)
